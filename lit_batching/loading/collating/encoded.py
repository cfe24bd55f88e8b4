"""A column in one vocabulary's ids, gathered into padded or packed arrays."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from lit_batching.arrays import Array, Ints, offsets_of, ranges
from lit_batching.store.ragged import Ragged, padding_mask
from lit_batching.text.vocab import Vocab

Markers = bool | tuple[int, ...]
"""Whether to add the vocabulary's marker, or the ids to add in its place."""


@dataclass(frozen=True)
class Encoded:
    """
    `table` turns the values of `rows` into int64 ids. Everywhere, `lengths` count the markers
    asked for, and a row with more words than they leave room for is cut.
    """

    rows: Ragged
    table: Ints
    vocab: Vocab

    def padded(
        self,
        rows: Ints,
        lengths: Ints,
        *,
        start: Markers = False,
        end: Markers = False,
        left: bool = False,
    ) -> Array:
        """(rows, longest)"""
        width = lengths.item(lengths.argmax())
        opening, closing = self._markers(start, end)
        starts = self.rows.starts.take(rows)
        if left or opening:
            starts = starts - (len(opening) + left * (width - lengths))
        ids = self.table.take(self.rows.windows(starts, width))
        ids[padding_mask(lengths, width, left)] = self.vocab.pad_id
        cells = ids.ravel()
        for place, marker in enumerate(opening):
            cells[_firsts(ids.shape, lengths, left) + place] = marker
        for place, marker in enumerate(closing, -len(closing)):
            cells[_column(ids.shape, place) + (width if left else lengths)] = marker
        return ids

    def packed(
        self, rows: Ints, lengths: Ints, *, start: Markers = False, end: Markers = False
    ) -> Array:
        """The rows one after another, with no padding."""
        opening, closing = self._markers(start, end)
        starts = self.rows.starts.take(rows) - len(opening)
        ids = self.table.take(self.rows.at(ranges(starts, lengths)))
        offsets = offsets_of(lengths)
        for place, marker in enumerate(opening):
            ids[offsets[:-1] + place] = marker
        for place, marker in enumerate(closing, -len(closing)):
            ids[offsets[1:] + place] = marker
        return ids

    def _markers(self, start: Markers, end: Markers) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return (
            (self.vocab.start_id,) if start is True else start or (),
            (self.vocab.end_id,) if end is True else end or (),
        )


def shifted(ids: Array, lengths: Ints, first: int, pad: int, left: bool = False) -> Array:
    """A decoder's input, padded or packed like `ids`: `first`, then each row less its last id."""
    moved = np.empty(ids.size + 1, ids.dtype)
    moved[1:] = ids.ravel()
    if ids.ndim == 1:
        moved[offsets_of(lengths)[:-1]] = first
    else:
        # Each row's last id has moved onto its padding, or onto the next row's first cell.
        moved[_column(ids.shape, 0) + (ids.shape[1] if left else lengths)] = pad
        if left:
            moved[0] = pad
        moved[_firsts(ids.shape, lengths, left)] = first
    return moved[:-1].reshape(ids.shape)


def _firsts(shape: tuple[int, ...], lengths: Ints, left: bool) -> Ints:
    return _column(shape, shape[1]) - lengths if left else _column(shape, 0)


@lru_cache(maxsize=4096)
def _column(shape: tuple[int, ...], column: int) -> Ints:
    """A column's places in the flattened array, which index twice as fast as pairs do."""
    return np.arange(shape[0]) * shape[1] + column
