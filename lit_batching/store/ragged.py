"""Rows of unequal length in one flat array, and the gather that turns them into rectangles."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import as_strided

from lit_batching.arrays import Array, Bools, Ints, offsets_of, ranges

MOST_COPIED = 1 << 24  # values that `joined` may hold in memory


@dataclass(frozen=True)
class Ragged:
    """Row i is `values[starts[i]:][:lengths[i]]`. Rows may overlap, or leave values out."""

    values: "Array | Scattered"
    starts: Ints
    lengths: Ints
    _records: dict[int, Array] = field(default_factory=dict, init=False, repr=False, compare=False)

    @staticmethod
    def from_lengths(values: Array, lengths: Ints) -> "Ragged":
        return Ragged(values, offsets_of(lengths)[:-1], lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    def select(self, rows: Ints | slice) -> "Ragged":
        return Ragged(self.values, self.starts[rows], self.lengths[rows])

    def flat(self, rows: Ints | slice) -> Array:
        """The values of these rows, concatenated."""
        return self.at(ranges(self.starts[rows], self.lengths[rows]))

    def at(self, positions: Ints) -> Array:
        """The values here. A position outside them gives one that is the caller's to replace."""
        if isinstance(self.values, Scattered) or not len(self.values):
            return self.windows(positions, 1).ravel()
        return self.values.take(positions, mode="clip")

    def windows(self, starts: Ints, width: int) -> Array:
        """`width` values from each start. Whatever lies outside a row is the caller's to mask."""
        values, starts = self.values, starts.astype(np.int64, copy=False)
        if isinstance(values, Scattered):
            return values.windows(starts, width)
        if (records := self._records.get(width)) is None:
            records = self._records[width] = _as_records(values, width)
        # As unsigned, a negative start is beyond the last too.
        if len(starts) and 0 <= starts.item(starts.view(np.uint64).argmax()) < len(records):
            return np.ndarray((len(starts), width), values.dtype, records[starts])
        if not len(values):
            return np.zeros((len(starts), width), values.dtype)
        return values.take(starts[:, None] + np.arange(width), mode="clip")


class Scattered:
    """
    Arrays that stay where they are mapped, addressed as one: array k begins at `k * GAP`. With
    `numbers`, its value v reads as `numbers[k][v]`.
    """

    GAP = 1 << 44

    def __init__(self, arrays: Sequence[Array], numbers: Sequence[Ints] | None = None) -> None:
        kind = np.result_type(*{array.dtype for array in arrays})
        self._arrays = [np.ascontiguousarray(a if len(a) else np.zeros(1), kind) for a in arrays]
        addresses = np.array([array.ctypes.data for array in self._arrays]) // kind.itemsize
        self._firsts = addresses - addresses.min()
        self._lasts = self._firsts + [len(array) - 1 for array in self._arrays]
        # One view from the lowest array to the highest makes one `take` of any number of them.
        # What lies between them is not ours, so `windows` clips every place to its own array.
        lowest = self._arrays[addresses.argmin()]
        self._memory = as_strided(lowest, (self._lasts.max() + 1,), (kind.itemsize,), False, False)
        self._numbers = numbers and np.concatenate([*numbers, np.zeros(1, numbers[0].dtype)])
        self._shifts = offsets_of(np.array([len(own) for own in numbers or ()], np.int64))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """By default, a copy would read all of `_memory`."""
        numbers = None if self._numbers is None else np.split(self._numbers, self._shifts[1:-1])
        return Scattered, (self._arrays, numbers)

    def windows(self, starts: Ints, width: int) -> Array:
        owners = (starts + self.GAP // 2) // self.GAP  # a window may begin before its array
        firsts, lasts = self._firsts.take(owners)[:, None], self._lasts.take(owners)[:, None]
        places = (starts - owners * self.GAP)[:, None] + firsts + np.arange(width)
        values: Array = self._memory.take(np.minimum(np.maximum(places, firsts), lasts))
        if self._numbers is None:
            return values
        return np.take(self._numbers, values + self._shifts.take(owners)[:, None])


def joined(parts: Sequence[Ragged], numbers: Sequence[Ints] | None = None) -> Ragged:
    """
    The rows of all parts. With `numbers`, part k's value v becomes `numbers[k][v]`, which
    for the first part is v.
    """
    if len(parts) == 1:
        return parts[0]
    arrays = [np.asarray(part.values) for part in parts]
    sizes = np.array(list(map(len, arrays)))
    values: Array | Scattered
    firsts: Ints
    if sizes.sum() > MOST_COPIED:
        values, firsts = Scattered(arrays, numbers), np.arange(len(parts)) * Scattered.GAP
    else:  # which gathers twice as fast
        if numbers:
            arrays[1:] = (
                own.take(array, mode="clip")
                for own, array in zip(numbers[1:], arrays[1:], strict=True)
            )
        values = np.concatenate(arrays)
        firsts = offsets_of(sizes)[:-1]
    starts = np.concatenate(
        [part.starts + first for part, first in zip(parts, firsts, strict=True)]
    )
    return Ragged(values, starts, np.concatenate([part.lengths for part in parts]))


def _as_records(values: Array, width: int) -> Array:
    """Every window, as overlapping opaque records, of which each is copied by one memcpy."""
    count, size = len(values) - width + 1, values.itemsize
    if count < 1 or not width:
        return values[:0]
    return np.ndarray(count, np.dtype((np.void, width * size)), values, 0, size)


def padding_mask(lengths: Ints, width: int, left: bool = False) -> Bools:
    """True at the cells that rows of these lengths leave empty."""
    if width > 256:
        return _compare(lengths.astype(np.int32), width, left)
    return _masks(width, left).take(lengths, axis=0)


def _compare(lengths: Ints, width: int, left: bool) -> Bools:
    columns = np.arange(width, dtype=np.int32)
    return (columns[::-1] if left else columns) >= lengths[..., None]


@lru_cache(maxsize=512)
def _masks(width: int, left: bool) -> Bools:
    """Every mask row of this width. For narrow batches a look-up is 8x faster than comparing."""
    return _compare(np.arange(width + 1), width, left)
