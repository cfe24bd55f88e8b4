"""Averaging recent weights, as translation recipes average their last checkpoints."""

import torch
from lightning.pytorch.callbacks import WeightAveraging
from torch import Tensor


class RecentAverage(WeightAveraging):
    """Validates and saves the mean of about the last `share` of the run so far, however short."""

    def __init__(self, share: float = 0.07, every: int = 10) -> None:
        super().__init__(multi_avg_fn=self._blend)
        self.share, self.every = share, every

    def should_update(self, step_idx: int | None = None, epoch_idx: int | None = None) -> bool:
        return step_idx is not None and step_idx % self.every == 0

    @torch.no_grad()
    def _blend(self, averages: list[Tensor], weights: list[Tensor], count: Tensor) -> None:
        torch._foreach_lerp_(averages, weights, 1 / (1 + self.share * int(count)))
