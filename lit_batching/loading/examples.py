"""What a task tells the core about a split."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from lit_batching.arrays import Bools, Ints
from lit_batching.loading.batch import Batch
from lit_batching.plan.sizes import Sizes

B_co = TypeVar("B_co", bound=Batch, covariant=True)

Limits = Mapping[str, int]
"""The sizes to truncate to, by dimension or tensor. Empty when nothing may be cut."""


class Input(Protocol):
    """A split as the user gave it: rows that `Batch.index` counts."""

    split: str
    content: str
    """Changes whenever the rows do."""
    members: Bools | None
    """The rows that belong to this split, if not all do."""

    def __len__(self) -> int: ...

    def locate(self, row: int, column: str | None = None) -> str: ...


@dataclass(frozen=True, kw_only=True)
class Examples(Generic[B_co]):
    sizes: Sizes
    targets: Ints
    """How many loss-bearing targets each example has."""
    collate: Callable[[Ints], B_co]
    """Makes the batch of these examples, with a few array operations."""
    stream: Callable[[Sequence[Ints], int], Iterator[B_co]] | None = None
    """Makes these batches of this epoch, where `collate` may not run on a background thread."""
    prepare: Callable[[], object] = lambda: None
    """Builds at `setup` what `collate` would otherwise cache at the first training batch."""
    unusable: Mapping[str, Bools] = field(default_factory=dict)
    """Examples that training leaves out, by reason."""
    unreadable: Mapping[str, Bools] = field(default_factory=dict)
    """Examples that every split leaves out, by reason, because no batch could hold them."""
    rows: Ints | None = None
    """Each example's row of the input, where a row does not make exactly one."""
