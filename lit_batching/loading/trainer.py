"""All use of the Trainer's private state: where it is in an epoch, and putting it back there."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from lightning.pytorch import LightningModule, Trainer

from lit_batching.loading.namespaces import Callback
from lit_batching.loading.ranks import Placement

if TYPE_CHECKING:
    from lit_batching.loading.datamodule import BudgetDataModule
    from lit_batching.loading.loader import TrainLoader

CHECKPOINT_KEY = "lit_batching"


@dataclass(frozen=True)
class Position:
    epoch: int
    step: int
    stop: int


def placement_in(trainer: Trainer) -> Placement:
    shard = trainer.distributed_sampler_kwargs or {"rank": 0, "num_replicas": 1}
    return Placement(
        rank=shard["rank"],
        ranks=shard["num_replicas"],
        accumulation=trainer.accumulate_grad_batches,
        loss_divisor=trainer.accumulate_grad_batches,
        device=trainer.strategy.root_device,
    )


def position_in(trainer: Trainer) -> Position:
    """Read at the first `next`, this is right whenever Lightning called `iter` and `set_epoch`."""
    step = trainer.fit_loop.batch_idx + 1
    return Position(trainer.current_epoch, step, int(trainer.num_training_batches))


def attach(callback: Callback, trainer: Trainer) -> None:
    """In place of any of its kind, and first, so that it runs before a checkpoint is saved."""
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    callbacks[:] = [callback, *(other for other in callbacks if type(other) is not type(callback))]


class ExactResume(Callback):
    """
    Saves the loader's state as of the last whole update. On loading, it rewrites the loops'
    progress to match, so that resuming does not depend on which hook saved the checkpoint.
    """

    def __init__(self, data: "BudgetDataModule[Any, Any]") -> None:
        self._data = data
        self._latest: dict[str, Any] | None = None
        self._resuming: dict[str, Any] | None = None
        self._mid_epoch = False

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        loader = self._loader(trainer)
        if loader is not None and loader.record(batch_idx + 1):
            self._remember(trainer, loader)

    def on_save_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        if self._latest:
            checkpoint[CHECKPOINT_KEY] = self._latest

    def on_load_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        saved = checkpoint.get(CHECKPOINT_KEY)
        if not saved or trainer.state.fn != "fit" or trainer.datamodule is not self._data:  # type: ignore[attr-defined]
            return
        self._latest = self._resuming = saved
        self._mid_epoch = self._data.continues_epoch(saved["loader"])
        epoch = saved["loader"]["epoch"]
        ended = epoch if self._mid_epoch else epoch + 1
        loop = checkpoint["loops"]["fit_loop"]
        epochs = {"ready": epoch + 1, "started": epoch + 1, "processed": ended, "completed": ended}
        loop["epoch_progress"] = {"total": epochs, "current": epochs}
        loop["epoch_loop.batch_progress"] = {
            "total": dict.fromkeys(epochs, saved["batches"]),
            "current": dict.fromkeys(epochs, 0),
            "is_last_batch": False,
        }

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        loader, loop = self._loader(trainer), trainer.fit_loop.epoch_loop
        if loader is None:
            return
        if self._resuming and self._mid_epoch:
            step = loader.restore(self._resuming["loader"], int(trainer.num_training_batches))
            loop.batch_progress.current.increment_by(step)
        elif self._resuming:
            loop.restarting = False  # which `max_steps` forces on, even between epochs
        elif not trainer.global_step:
            self._remember(trainer, loader, stepped=0)

    def on_train_batch_start(
        self, trainer: Trainer, module: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        if self._resuming:  # only now, since the loop may have counted an empty step on restart
            trainer.fit_loop.epoch_loop._batches_that_stepped = self._resuming["logged_steps"]
            self._resuming = None

    def _loader(self, trainer: Trainer) -> "TrainLoader[Any] | None":
        loader = trainer.train_dataloader
        return loader if getattr(loader, "data", None) is self._data else None

    def _remember(self, trainer: Trainer, loader: "TrainLoader[Any]", stepped: int = 1) -> None:
        loop = trainer.fit_loop.epoch_loop
        self._latest = {
            "loader": loader.state_dict(),
            "batches": loop.total_batch_idx + 1,
            "logged_steps": loop._batches_that_stepped + stepped,
        }
