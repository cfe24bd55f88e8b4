"""How long an output may grow."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from lit_batching.feed.split import Split

SLACK = 10


@dataclass(frozen=True)
class TargetLengths:
    """Of the training data. The defaults are for a model that has not been trained here."""

    ratio: float = 1.0
    """Target tokens for each source token."""
    longest: int = 256
    """But for one in a thousand, since a misaligned row should not let every output run on."""
    median: int = 256

    @staticmethod
    def of(split: Split[Any]) -> "TargetLengths":
        sizes, targets = split.examples.sizes, split.examples.targets[split.keep]
        source = next(
            (name for name in sizes.tensors if "source" in name), next(iter(sizes.lengths))
        )
        sources = sizes.cells(source).sum(where=split.keep)
        median, longest = np.quantile(targets, [0.5, 0.999], method="higher")
        return TargetLengths(float(targets.sum() / max(sources, 1)), int(longest), int(median))

    def limits(self, source_lengths: Tensor) -> Tensor:
        return (2 * self.ratio * source_lengths).clamp(min=self.longest) + SLACK
