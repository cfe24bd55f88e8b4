"""Rows of unequal length in one flat array, and the gather that turns them into rectangles."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import ClassVar

import numpy as np

from lit_batching.arrays import Array, Bools, Ints, offsets_of, ranges


@dataclass(frozen=True)
class Ragged:
    """Row i is `values[starts[i]:][:lengths[i]]`. Rows may overlap, or leave values out."""

    values: "Array | Shards"
    starts: Ints
    lengths: Ints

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
        if isinstance(self.values, Shards) or not len(self.values):
            return self.windows(positions, 1).ravel()
        return self.values.take(positions, mode="clip")

    def windows(self, starts: Ints, width: int) -> Array:
        """`width` values from each start. Whatever lies outside a row is the caller's to mask."""
        starts = np.asarray(starts, np.int64)
        if isinstance(self.values, Shards):
            return self.values.windows(starts, width)
        return _windows(self.values, starts, width)


@dataclass(frozen=True)
class Shards:
    """Several arrays addressed as one. Shard k begins at position `k * GAP`."""

    GAP: ClassVar[int] = 1 << 44

    arrays: Sequence[Array]

    def windows(self, starts: Ints, width: int) -> Array:
        out = np.empty((len(starts), width), np.result_type(*self.arrays))
        owners = (starts + self.GAP // 2) // self.GAP  # a window may begin before its shard
        for shard in np.unique(owners):
            rows = owners == shard
            out[rows] = _windows(self.arrays[shard], starts[rows] - shard * self.GAP, width)
        return out


def _windows(values: Array, starts: Ints, width: int) -> Array:
    last = len(values) - width
    # As unsigned, a negative start is beyond the last too.
    if width and len(starts) and 0 <= starts[starts.view(np.uint64).argmax()] <= last:
        # Seen as overlapping opaque records, each window is one memcpy.
        size = values.itemsize
        records = np.ndarray(last + 1, _record(width * size), values, 0, size)[starts]
        return np.ndarray((len(starts), width), values.dtype, records)
    if not len(values):
        return np.zeros((len(starts), width), values.dtype)
    return values.take(starts[:, None] + np.arange(width), mode="clip")


@lru_cache(maxsize=4096)
def _record(size: int) -> np.dtype[np.void]:
    return np.dtype((np.void, size))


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
