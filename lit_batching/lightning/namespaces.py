"""Base classes that both `lightning.Trainer` and `pytorch_lightning.Trainer` accept."""

import sys
from typing import TYPE_CHECKING, Any

import lightning.pytorch as unified
from lightning.pytorch.core.mixins import hparams_mixin
from lightning.pytorch.utilities import parsing
from lightning_utilities.core import rank_zero

# Importing either namespace sends the messages of both to its own logger.
_logger = rank_zero.log
import pytorch_lightning as standalone  # noqa: E402

rank_zero.log = _logger

# Lightning detects an overridden hook by comparing code, which matches only at equal versions.
if TYPE_CHECKING or unified.__version__ != standalone.__version__:
    EitherDataModule = unified.LightningDataModule
    Callback = unified.Callback
else:

    class EitherDataModule(unified.LightningDataModule, standalone.LightningDataModule):
        pass

    class Callback(unified.Callback, standalone.Callback):
        pass


class DataModule(EitherDataModule):
    def save_hyperparameters(self, *args: Any, frame: Any = None, **options: Any) -> None:
        """Of a subclass's own `__init__`. Of any dataclass, Lightning would save the fields."""
        frame = frame or sys._getframe(1)
        given = hparams_mixin._given_hyperparameters.get()  # by LightningCLI
        if given is None and frame.f_code.co_name == "__init__":
            calls = parsing.collect_init_args(frame, [], classes=(DataModule,))
            given = {name: value for call in calls for name, value in call.items()}
        self._log_hyperparams = options.pop("logger", True)
        parsing.save_hyperparameters(self, *args, frame=frame, given_hparams=given, **options)
