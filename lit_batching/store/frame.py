"""Where the rows of one batch lie in an array, padded or packed."""

from functools import lru_cache

import numpy as np

from lit_batching.arrays import Array, Ints, offsets_of, ranges
from lit_batching.store.ragged import Ragged, padding_mask


class Frame:
    """`firsts` and `lasts` are places in the flattened array, which index fastest."""

    __slots__ = ("firsts", "lasts", "left", "lengths", "shape")

    def __init__(self, lengths: Ints, pack: bool = False, left: bool = False, width: int = 0):
        self.lengths, self.left = lengths, left
        self.shape: tuple[int, ...]
        if pack:
            offsets = offsets_of(lengths)
            self.shape, self.firsts, self.lasts = (offsets.item(-1),), offsets[:-1], offsets[1:] - 1
            return
        longest = lengths.item(lengths.argmax())
        self.shape = len(lengths), (width := longest if longest > width else width)
        starts, before = _row_starts(len(lengths), width)
        if left:
            self.firsts, self.lasts = starts + (width - lengths), before + width
        else:
            self.firsts, self.lasts = starts, before + lengths

    def gather(self, rows: Ragged, starts: Ints) -> Array:
        """Each row's values from its start on. Padding holds anything."""
        if len(self.shape) == 1:
            return rows.at(ranges(starts, self.lengths))
        width = self.shape[1]
        return rows.windows(starts - (width - self.lengths) if self.left else starts, width)

    def pad(self, cells: Array, value: float) -> Array:
        if len(self.shape) == 2:
            cells[padding_mask(self.lengths, self.shape[1], self.left)] = value
        return cells

    def shifted(self, ids: Array, first: int | Ints, pad: int) -> Array:
        """A decoder's input: `first`, then each row less its last id."""
        moved = np.empty(ids.size + 1, ids.dtype)
        later = moved[1:]
        moved[0], later[:] = pad, ids.ravel()
        later[self.lasts] = pad
        moved[self.firsts] = first
        return moved[:-1].reshape(ids.shape)


@lru_cache(maxsize=4096)
def _row_starts(rows: int, width: int) -> tuple[Ints, Ints]:
    """And the places before them."""
    starts = np.arange(rows) * width
    return starts, starts - 1
