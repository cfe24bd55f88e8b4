"""All that the planner knows of a split: how large each example is, and in which tensors."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from lit_batching.arrays import Ints


@dataclass(frozen=True)
class Sizes:
    """
    `lengths` gives each example's extent along named dimensions. By default each dimension is one
    padded tensor of `rows x longest` cells. `nested` names tensors with several dimensions, such
    as `{"source": ("sentences", "source")}`. `flat` names dimensions whose examples are
    concatenated with no padding, such as a tree's nodes.
    """

    lengths: Mapping[str, Ints]
    nested: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    flat: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(next(iter(self.lengths.values())))

    @property
    def tensors(self) -> dict[str, tuple[str, ...]]:
        """The dimensions of each tensor that the budget bounds."""
        inside = {dimension for dimensions in self.nested.values() for dimension in dimensions}
        return {**self.nested, **{name: (name,) for name in self.lengths if name not in inside}}

    def cells(self, tensor: str) -> Ints:
        """What each example takes of this tensor when it has a batch to itself."""
        first, *rest = (self.lengths[dimension] for dimension in self.tensors[tensor])
        return (
            math.prod((length.astype(np.int64) for length in rest), start=first) if rest else first
        )

    def of(self, rows: Ints) -> Ints:
        """(dimensions, rows)"""
        return np.stack([length[rows] for length in self.lengths.values()])
