"""What a task tells the feed about a split."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from lit_batching.arrays import Array, Bools, Ints
from lit_batching.fields.batch import Batch
from lit_batching.plan.shapes import Shape
from lit_batching.plan.sizes import Sizes

B_co = TypeVar("B_co", bound=Batch, covariant=True)

Limits = Mapping[str, int]
"""The sizes to truncate to, by dimension or tensor. Empty when nothing may be cut."""


@dataclass(frozen=True, kw_only=True)
class Examples(Generic[B_co]):
    sizes: Sizes
    targets: Array
    """How many loss-bearing targets each example has, or the sum of their weights."""
    collate: Callable[[Ints], B_co]
    """Makes the batch of these examples, with a few array operations."""
    unpacked: Sizes | None = None
    """The dimensions that `max_length` limits, if packing has left some out of `sizes`."""
    fill: Callable[[Batch, Shape], None] | None = None
    """Holds a batch to a fixed shape."""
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
