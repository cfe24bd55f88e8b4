"""A column in one vocabulary's ids, gathered into padded or packed arrays."""

from dataclasses import dataclass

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
        width = int(lengths[lengths.argmax()])
        opening, closing = self._markers(start, end)
        first = width - lengths + len(opening) if left else len(opening)
        ids = self.table.take(self.rows.windows(self.rows.starts.take(rows) - first, width))
        np.putmask(ids, padding_mask(lengths, width, left), self.vocab.pad_id)
        for place, marker in enumerate(opening):
            _set(ids, lengths, marker, left, place)
        for place, marker in enumerate(closing[::-1]):
            _set(ids[:, ::-1], lengths, marker, not left, place)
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
        _set(moved, lengths, first, left)
    return moved


def _set(ids: Array, lengths: Ints, marker: int, left: bool, place: int = 0) -> None:
    """Write each row's token number `place`."""
    if left:
        ids[np.arange(len(ids)), place - lengths] = marker
    else:
        ids[:, place] = marker
