"""What every field declares, and so how any of them is held to a fixed shape."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from torch import Tensor
from torch.nn.functional import pad

from lit_batching.arrays import Array, Bools, Ints
from lit_batching.corpus.task import Task
from lit_batching.corpus.view import View
from lit_batching.fields.examples import Limits
from lit_batching.fields.packing import Packing
from lit_batching.plan.shapes import Shape

ROWS = "rows"


@dataclass(frozen=True)
class Axes:
    """One of a batch's attributes. Each axis is `ROWS`, a dimension's name, or a fixed size."""

    names: tuple[str | int, ...]
    filler: Any = 0
    left: bool = False
    """Whether the last axis is padded at its start."""

    def filled(self, value: Any, shape: Shape) -> Any:
        named = {ROWS: shape.rows, **shape.widths}
        sizes = [name if isinstance(name, int) else named[name] for name in self.names]
        if isinstance(value, list):
            return value + [self.filler] * (sizes[0] - len(value))
        if isinstance(value, Packing):
            bounds, end = value.cu_seqlens, int(value.cu_seqlens[-1])
            return replace(
                value,
                positions=pad(value.positions, (0, sizes[0] - end)),
                cu_seqlens=pad(bounds, (0, shape.rows + 1 - len(bounds)), value=end),
                max_length=shape.longest[str(self.names[0])],
            )
        assert isinstance(value, Tensor)
        *first, last = (size - has for size, has in zip(sizes, value.shape, strict=True))
        sides = [
            *((last, 0) if self.left else (0, last)),
            *(n for m in first[::-1] for n in (0, m)),
        ]
        return pad(value, sides, value=self.filler)


class Field(ABC):
    """
    Some of a batch's attributes, from a column. It is measured once, for all of a split's examples,
    and then gathered for each batch.
    """

    READS: ClassVar[tuple[str, ...]] = ()
    """Its attributes that name a column."""

    lengths: Mapping[str, Ints] = {}
    """With `nested` and `flat`, as `Sizes` takes them when examples are not packed."""
    nested: Mapping[str, tuple[str, ...]] = {}
    flat: tuple[str, ...] = ()
    totals: Mapping[str, Ints] = {}
    """What each example takes of each tensor, when they are."""
    terms: Array | None = None
    """Each example's loss-bearing targets, or the sum of their weights."""
    unusable: Mapping[str, Bools] = {}

    @abstractmethod
    def measure(self, task: Task, view: View, limits: Limits) -> bool:
        """Sets the above. False if this split lacks the field's column."""

    @abstractmethod
    def gather(self, rows: Ints, batch: dict[str, Any]) -> None:
        """Adds its attributes for these examples. NumPy's arrays become tensors."""

    @abstractmethod
    def axes(self) -> Mapping[str, Axes]:
        """Of each tensor, list and `Packing` that it adds."""

    def prepare(self) -> object:
        """Builds what the first `gather` would. Only from here on are there vocabularies."""
        return None

    def fill(self, batch: Any, shape: Shape) -> None:  # noqa: B027
        """Whatever a fixed shape needs beyond what `axes` says."""
