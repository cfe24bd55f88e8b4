"""Stopping all ranks at one step when any of them gets SIGTERM."""

from types import FrameType

import torch
from lightning.pytorch import LightningModule, Trainer

from lit_batching.loading.namespaces import Callback


class AgreedStop(Callback):
    """
    Lightning's handler broadcasts at whatever moment the signal comes, which hangs the ranks. This
    one only takes note, and the ranks compare notes in place of Lightning's check before a step.
    """

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        self._trainer, self._asked = trainer, False
        vars(trainer._signal_connector)["_sigterm_notifier_fn"] = self._take_note
        vars(trainer.fit_loop.epoch_loop)["_broadcast_sigterm_tensor"] = self._stop_if_asked

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._compare_notes()  # on which Lightning acts once the epoch's hooks have run

    def _take_note(self, number: int, frame: FrameType | None) -> None:
        self._asked = True

    def _compare_notes(self) -> bool:
        strategy = self._trainer.strategy
        votes = torch.tensor(int(self._asked), device=strategy.root_device)
        asked = bool(strategy.reduce(votes, reduce_op="sum"))
        self._trainer._signal_connector.received_sigterm = asked
        return asked

    def _stop_if_asked(self) -> None:
        if self._compare_notes():
            loop = self._trainer.fit_loop.epoch_loop
            type(loop)._broadcast_sigterm_tensor(loop)  # raises its namespace's SIGTERMException
