"""Base classes that both `lightning.Trainer` and `pytorch_lightning.Trainer` accept."""

from typing import TYPE_CHECKING

import lightning.pytorch as unified
from lightning_utilities.core import rank_zero

# Importing either namespace sends the messages of both to its own logger.
_logger = rank_zero.log
import pytorch_lightning as standalone  # noqa: E402

rank_zero.log = _logger

# Lightning detects an overridden hook by comparing code, which matches only at equal versions.
if TYPE_CHECKING or unified.__version__ != standalone.__version__:
    DataModule = unified.LightningDataModule
    Callback = unified.Callback
else:

    class DataModule(unified.LightningDataModule, standalone.LightningDataModule):
        pass

    class Callback(unified.Callback, standalone.Callback):
        pass
