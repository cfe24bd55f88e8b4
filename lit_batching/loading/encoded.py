"""A column in one vocabulary's ids, gathered into padded or packed arrays."""

from dataclasses import dataclass

import numpy as np

from lit_batching.arrays import Array, Ints, offsets_of, ranges
from lit_batching.store.ragged import Ragged, padding_mask
from lit_batching.text.vocab import Vocab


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
        start: bool = False,
        end: bool = False,
        left: bool = False,
    ) -> Array:
        """(rows, longest)"""
        width = int(lengths[lengths.argmax()])
        first = width - lengths + start if left else int(start)
        ids = self.table.take(self.rows.windows(self.rows.starts.take(rows) - first, width))
        np.putmask(ids, padding_mask(lengths, width, left), self.vocab.pad_id)
        if start:
            _set_first(ids, lengths, self.vocab.start_id, left)
        if end:
            _set_first(ids[:, ::-1], lengths, self.vocab.end_id, not left)
        return ids

    def packed(self, rows: Ints, lengths: Ints, *, start: bool = False, end: bool = False) -> Array:
        """The rows one after another, with no padding."""
        ids = self.table.take(self.rows.at(ranges(self.rows.starts.take(rows) - start, lengths)))
        offsets = offsets_of(lengths)
        if start:
            ids[offsets[:-1]] = self.vocab.start_id
        if end:
            ids[offsets[1:] - 1] = self.vocab.end_id
        return ids


def shifted(ids: Array, lengths: Ints, first: int, pad: int, left: bool = False) -> Array:
    """A decoder's input, padded or packed like `ids`: `first`, then each row less its last id."""
    moved = np.empty_like(ids)
    moved.ravel()[1:] = ids.ravel()[:-1]
    if ids.ndim == 1:
        moved[offsets_of(lengths)[:-1]] = first
    else:
        np.putmask(moved, padding_mask(lengths, ids.shape[1], left), pad)
        _set_first(moved, lengths, first, left)
    return moved


def _set_first(ids: Array, lengths: Ints, marker: int, left: bool) -> None:
    if left:
        ids[np.arange(len(ids)), -lengths] = marker
    else:
        ids[:, 0] = marker
