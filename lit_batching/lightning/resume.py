"""Putting a Trainer back exactly where it was, whichever hook saved its checkpoint."""

from functools import partial
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer

from lit_batching.feed.loader import Owner, TrainLoader, continues_epoch
from lit_batching.lightning.namespaces import Callback
from lit_batching.lightning.trainer import accumulation_schedules

CHECKPOINT_KEY = "lit_batching"

# What Lightning does after an update, in order. A checkpoint lists those that it came before.
VALIDATION, STEP_END, EPOCH_HOOKS, EPOCH_END = "validation", "step end", "epoch hooks", "epoch end"


class ExactResume(Callback):
    """
    Saves the loader's state as of the last whole update, and what the loops still owed that
    update. On loading, it rewrites the loops' progress to match, and has them do what they owe.
    """

    def __init__(self, data: Owner[Any], trainer: Trainer) -> None:
        self._data = data
        self._latest: dict[str, Any] | None = None
        self._resuming: dict[str, Any] | None = None
        self._mid_epoch = self._validated = False
        for earlier in trainer.callbacks:  # type: ignore[attr-defined]
            if isinstance(earlier, ExactResume) and trainer.global_step:
                self._latest, self._validated = earlier._latest, earlier._validated

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        """A second `fit` finishes the epoch in which the first one stopped."""
        if not self._latest or self._resuming or trainer.ckpt_path:
            return
        loader = self._latest["loader"]
        if not loader["finished"] and loader["data"] == self._data.feed.split("train").fingerprint:
            loops = trainer.fit_loop.state_dict()
            self._rewind(loops, self._state(trainer))
            trainer.fit_loop.load_state_dict(loops)

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        loader, saved, self._resuming = self._loader(trainer), self._resuming, None
        if loader is None:
            return
        if saved:
            metrics = saved.get("metrics", {})  # which schedulers and callbacks may monitor
            for name, value in metrics.items():
                trainer.callback_metrics[name] = torch.tensor(value, dtype=torch.float64)
        if saved and self._mid_epoch:
            trainer.fit_loop.epoch_loop.__dict__["advance"] = partial(self._rejoin, trainer, saved)
        elif saved:
            self._end_epoch(trainer, saved)
        elif not trainer.global_step:
            self._remember(trainer, loader, stepped=0)

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        loader, fetcher = self._loader(trainer), trainer.fit_loop._data_fetcher
        if loader is not None and fetcher is not None and loader.record(fetcher.fetched):
            self._remember(trainer, loader)

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._validated |= trainer.state.fn == "fit" and not trainer.sanity_checking

    def on_save_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        if self._latest:
            checkpoint[CHECKPOINT_KEY] = self._state(trainer)

    def on_load_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        saved = checkpoint.get(CHECKPOINT_KEY)
        if trainer.state.fn == "fit" and trainer.datamodule is self._data:  # type: ignore[attr-defined]
            self._latest = None
            if saved:
                self._rewind(checkpoint["loops"]["fit_loop"], saved)

    def _loader(self, trainer: Trainer) -> TrainLoader[Any] | None:
        loader = trainer.train_dataloader
        return loader if getattr(loader, "owner", None) is self._data else None

    def _remember(self, trainer: Trainer, loader: TrainLoader[Any], stepped: int = 1) -> None:
        loop, self._validated = trainer.fit_loop.epoch_loop, False
        self._latest = {
            "loader": loader.state_dict(),
            "batches": loop.total_batch_idx + 1,
            "logged_steps": loop._batches_that_stepped + stepped,
        }

    def _state(self, trainer: Trainer) -> dict[str, Any]:
        assert self._latest is not None
        if "owed" in self._latest:  # nothing has happened since it was loaded
            return self._latest
        loader, epochs = self._latest["loader"], trainer.fit_loop.epoch_progress.current
        in_step = trainer.fit_loop.epoch_loop._batches_that_stepped < self._latest["logged_steps"]
        owed = {
            VALIDATION: in_step and not self._validated,
            STEP_END: in_step,
            EPOCH_HOOKS: loader["finished"] and epochs.processed <= loader["epoch"],  # type: ignore[attr-defined]
            EPOCH_END: loader["finished"] and epochs.completed <= loader["epoch"],
        }
        metrics = trainer.callback_metrics
        return self._latest | {
            "owed": [name for name in owed if owed[name]],
            "metrics": {name: float(v) for name, v in metrics.items() if v.numel() == 1},
        }

    def _rewind(self, loops: dict[str, Any], saved: dict[str, Any]) -> None:
        self._latest = self._resuming = saved = {"owed": []} | saved
        self._mid_epoch = (
            continues_epoch(saved["loader"], self._data.feed) or EPOCH_HOOKS in saved["owed"]
        )
        epoch = saved["loader"]["epoch"]
        ended = epoch if self._mid_epoch else epoch + 1
        epochs = {"ready": epoch + 1, "started": epoch + 1, "processed": ended, "completed": ended}
        loops["epoch_progress"] = {"total": epochs, "current": epochs}
        for name, total in (("epoch_loop", saved["batches"]), ("epoch_loop.val_loop", 0)):
            loops[f"{name}.batch_progress"] = {
                "total": dict.fromkeys(epochs, total),
                "current": dict.fromkeys(epochs, 0),
                "is_last_batch": False,
            }

    def _rejoin(self, trainer: Trainer, saved: dict[str, Any], fetcher: Any) -> None:
        """The epoch loop's first turn. Returning with no batch leads to the end of a step."""
        loop, loader, owed = trainer.fit_loop.epoch_loop, self._loader(trainer), saved["owed"]
        assert loader is not None
        del loop.__dict__["advance"]
        for schedule in accumulation_schedules(trainer):  # which Lightning forgets in mid-epoch
            schedule.on_train_epoch_start(trainer)
        fetcher.fetched = step = loader.restore(saved["loader"], int(trainer.num_training_batches))
        fetcher.done = loop.batch_progress.is_last_batch = step >= trainer.num_training_batches
        loop.batch_progress.current.increment_by(step)
        loop._batches_that_stepped = saved["logged_steps"] - (STEP_END in owed)
        trainer.fit_loop._restarting = loop.restarting = False  # or no plateau would be noticed
        self._validated = VALIDATION not in owed
        self._latest = {key: saved[key] for key in ("loader", "batches", "logged_steps")}
        if STEP_END in owed:
            loop._skip_next_val = self._validated or not step
        elif fetcher.done:
            raise StopIteration
        else:
            loop.advance(fetcher)

    def _end_epoch(self, trainer: Trainer, saved: dict[str, Any]) -> None:
        """Lightning steps a plateau scheduler only after the hook that saves at an epoch's end."""
        loop, epochs = trainer.fit_loop.epoch_loop, trainer.fit_loop.epoch_progress.current
        loop.restarting = trainer.fit_loop._restarting = False  # which `max_steps` forces on
        loop._batches_that_stepped = saved["logged_steps"]
        if EPOCH_END in saved["owed"]:
            epochs.completed -= 1
            loop.update_lr_schedulers("epoch", update_plateau_schedulers=True)
            epochs.completed += 1
        self._latest = saved | {"owed": []}
