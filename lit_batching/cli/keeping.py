"""When `last.ckpt` and `best.ckpt` are saved."""

import signal
import time
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.utilities.exceptions import SIGTERMException

from lit_batching.cli.best import Best
from lit_batching.cli.checkpoints import KEY
from lit_batching.cli.signals import stop
from lit_batching.errors import DataError
from lit_batching.feed.ranks import from_rank_0, gather
from lit_batching.lightning.trainer import validation_is_scheduled

SECONDS_UNSAVED = 900
STEPS_BETWEEN_LOOKS = 50  # at the clock, on which the ranks must agree


def metrics_of(trainer: Trainer) -> dict[str, float]:
    return {name: float(value) for name, value in trainer.callback_metrics.items()}


class AddRecord(Callback):
    """Puts the run's record and metrics in every checkpoint, whoever saves it."""

    def __init__(self, record: dict[str, Any]) -> None:
        self.record = record

    def on_save_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint[KEY] = {**self.record, "metrics": metrics_of(trainer)}


class SameStart(Callback):
    """A rank that cannot see the run's folder would start over while the others resume."""

    def __init__(self, step: int | None) -> None:
        self.step = step

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        if len(set(gather(self.step))) > 1:
            raise DataError(
                "The ranks found different checkpoints. Put hydra.run.dir on a file system that "
                "all nodes share."
            )


class KeepCheckpoints(Checkpoint):
    """
    `last.ckpt` is saved before a validation, which a resumed run then repeats. So however long
    that takes, a signal need not wait for it. `stopping` is what may end the run early.
    """

    def __init__(self, best: Best, stopping: str) -> None:
        self.best, self.stopping = best, stopping
        self._validated_step = -1
        self._scheduled = self._cut_short = False

    def on_save_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint[KEY]["validated"] = self._validated_step == trainer.global_step
        checkpoint[KEY]["stopped_by"] = self.stopping if trainer.should_stop else None

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._saved_at = time.monotonic()

    def on_train_batch_start(self, *_: Any, **__: Any) -> None:
        stop.unsaved = True

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        stops = trainer.should_stop and trainer.fit_loop._can_stop_early
        ends = stops or trainer.global_step == trainer.max_steps
        # Lightning will end this epoch as if it were whole, which costs early stopping a chance.
        self._cut_short = ends and not trainer.is_last_batch
        looks = (batch_idx + 1) % STEPS_BETWEEN_LOOKS == 0
        if self._cut_short or (looks and from_rank_0(self._is_overdue)):
            self._save_last(trainer)

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        fitting = trainer.state.fn == "fit" and not trainer.sanity_checking
        self._scheduled = fitting and validation_is_scheduled(trainer)
        if stop.unsaved:
            self._save_last(trainer)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self._scheduled:
            self._validated_step = trainer.global_step
            if not self.best.monitor.is_of_training:
                self._save_if_best(trainer)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        step = trainer.global_step
        if self.best.monitor.is_of_training and self._validated_step == step:
            self._save_if_best(trainer)
        out_of_epochs = trainer.current_epoch + 1 == trainer.max_epochs
        # Not at the run's end, by when a callback may have put averages in place of the weights.
        ends = trainer.should_stop or out_of_epochs or step == trainer.max_steps
        if stop.unsaved or (ends and not self._cut_short):
            self._save_last(trainer)

    def on_exception(self, trainer: Trainer, module: LightningModule, error: BaseException) -> None:
        # Saving needs every rank, and other errors may have reached only this one.
        if isinstance(error, SIGTERMException):
            stop.received = stop.received or signal.SIGTERM  # another rank's
            self._save_last(trainer) if stop.unsaved else stop.exit_if_asked()

    def _is_overdue(self) -> bool:
        return time.monotonic() - self._saved_at > SECONDS_UNSAVED

    def _save_last(self, trainer: Trainer) -> None:
        trainer.save_checkpoint(self.best.folder.last, weights_only=False)
        self._saved_at = time.monotonic()
        stop.saved()

    def _save_if_best(self, trainer: Trainer) -> None:
        metrics = metrics_of(trainer)
        self.best.monitor.check(metrics)
        if from_rank_0(lambda: self.best.challenge(metrics)):
            trainer.save_checkpoint(self.best.folder.best, weights_only=False)
