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
        np.putmask(ids, padding_mask(lengths, width, left), self.vocab.pad_id)
        for place, marker in enumerate(opening):
            _set(ids, place - lengths if left else place, marker)
        for place, marker in enumerate(closing, -len(closing)):
            _set(ids, place if left else lengths + place, marker)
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
    moved = np.empty_like(ids)
    moved.ravel()[1:] = ids.ravel()[:-1]
    if ids.ndim == 1:
        moved[offsets_of(lengths)[:-1]] = first
    else:
        np.putmask(moved, padding_mask(lengths, ids.shape[1], left), pad)
        _set(moved, -lengths if left else 0, first)
    return moved


def _set(ids: Array, columns: Ints | int, marker: int) -> None:
    """Write one cell of each row."""
    ids[slice(None) if isinstance(columns, int) else _row_numbers(len(ids)), columns] = marker


_row_numbers = lru_cache(maxsize=1024)(np.arange)
