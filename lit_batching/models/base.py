"""What the reference models share: the optimiser, seeded dropout, and exact losses."""

from typing import Any

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor

from lit_batching.corpus.trained import ON_MODEL, history_in
from lit_batching.lightning.results import log_mean
from lit_batching.lightning.scoring import log_by_corpus


class ReferenceModel(LightningModule):
    """A subclass implements `summed_loss`."""

    def __init__(self, learning_rate: float, warmup_steps: int) -> None:
        super().__init__()
        self.learning_rate, self.warmup_steps = learning_rate, warmup_steps
        self._seed = 0

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """So that after `load_from_checkpoint`, no split is carved from what this trained on."""
        states = (one for one in checkpoint.values() if isinstance(one, dict) and "carving" in one)
        setattr(self, ON_MODEL, [training for state in states for training in history_in(state)])

    def on_train_start(self) -> None:
        self._seed = getattr(self.data, "seed", 0)

    @property
    def data(self) -> Any:
        return self.trainer.datamodule  # type: ignore[attr-defined]

    def summed_loss(self, batch: Any) -> Tensor:
        """In nats, over the batch's `num_tokens`."""
        raise NotImplementedError

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        # Seeded by place rather than by history, so that a resumed run draws the same dropout.
        place = self._seed, self.current_epoch, batch_idx, self.global_rank
        torch.manual_seed(hash(place) % 2**63)
        loss = self.summed_loss(batch)
        self.log("train/loss", loss.detach() / batch.num_tokens, prog_bar=True, batch_size=1)
        scaled: Tensor = loss * batch.loss_scale
        return scaled

    def validation_step(self, batch: Any, batch_idx: int) -> Any:
        self._log_loss("val/loss", batch)

    def test_step(self, batch: Any, batch_idx: int) -> Any:
        self._log_loss("test/loss", batch)

    def _log_loss(self, name: str, batch: Any) -> None:
        loss = self.summed_loss(batch)
        log_mean(self, name, loss, batch.num_tokens, prog_bar=True)
        log_by_corpus(self, name, loss, batch)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        adam = torch.optim.Adam(self.parameters(), self.learning_rate, (0.9, 0.98), fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(adam, _inverse_sqrt(self.warmup_steps))
        return {"optimizer": adam, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


def _inverse_sqrt(warmup: int) -> Any:
    return lambda step: min((step + 1) / max(warmup, 1), (max(warmup, 1) / (step + 1)) ** 0.5)
