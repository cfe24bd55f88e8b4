"""NumPy types and idioms that every layer shares."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

CHUNK = 1 << 18


def chunks(count: int, size: int = CHUNK) -> Iterator[slice]:
    """Slices over `count` items, small enough that temporaries stay in the processor's cache."""
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def offsets_of(lengths: Ints | Bools) -> Ints:
    """Where each of these consecutive spans starts, then where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def ranges(starts: Ints | int, lengths: Ints) -> Ints:
    """`arange(start, start + length)` for every span, concatenated."""
    places: Ints = (starts - offsets_of(lengths)[:-1]).repeat(lengths)
    places += np.arange(len(places))
    return places


def spread(counts: Ints) -> tuple[Ints, Ints]:
    """The row of each of the rows' items, and its place there. A row with none gets one."""
    counts = counts.clip(min=1)
    return np.arange(len(counts)).repeat(counts), ranges(0, counts)


def span_sums(values: Ints | Bools, lengths: Ints) -> Ints:
    """The sum over each of these consecutive spans. Unlike in `reduceat`, one may be empty."""
    return np.diff(offsets_of(values)[offsets_of(lengths)])


def span_hashes(values: Ints, lengths: Ints) -> Array:
    """A 64-bit hash of each of these consecutive spans of 32-bit values."""
    mixed = ranges(1, lengths)
    mixed <<= 32
    mixed |= values
    bits = mixed.view(np.uint64)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        bits ^= bits >> np.uint64(30)
        bits *= np.uint64(multiplier)
    bits ^= bits >> np.uint64(31)
    return span_sums(mixed, lengths).view(np.uint64)
