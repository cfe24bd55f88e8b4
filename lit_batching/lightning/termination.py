"""Stopping all ranks at one step when any of them gets SIGTERM."""

import signal
from types import FrameType

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.trainer import call

from lit_batching.lightning.namespaces import Callback
from lit_batching.lightning.trainer import is_a


class AgreedStop(Callback):
    """
    Lightning's handler broadcasts at whatever moment the signal comes, which hangs the ranks. This
    one only takes note, and the ranks compare notes in place of Lightning's check before a step.
    """

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        self._trainer, self._asked = trainer, False
        vars(trainer._signal_connector)["_sigterm_notifier_fn"] = self._take_note
        trainer.fit_loop.epoch_loop.__dict__["_broadcast_sigterm_tensor"] = self._stop_if_asked

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._stop_if_asked()

    def _take_note(self, number: int, frame: FrameType | None) -> None:
        self._asked = True

    def _stop_if_asked(self) -> None:
        trainer, loop = self._trainer, self._trainer.fit_loop.epoch_loop
        votes = torch.tensor(int(self._asked), device=trainer.strategy.root_device)
        if not trainer.strategy.reduce(votes, reduce_op="sum"):
            return
        trainer._signal_connector.received_sigterm = True
        try:
            type(loop)._broadcast_sigterm_tensor(loop)  # raises its namespace's SIGTERMException
        except SystemExit as stopping:
            # A spawned rank gets no `on_exception`, and its parent would wait for a result.
            if is_a(trainer.strategy.launcher, "_MultiProcessingLauncher"):
                stopping.code = 128 + signal.SIGTERM
                call._interrupt(trainer, stopping)
            raise
