"""Evaluation rows that also occur in training. By words, which ids would confuse."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.arrays import Array, Ints, chunks
from lit_batching.corpus.corpora import Corpora
from lit_batching.corpus.drawing import row_hashes
from lit_batching.corpus.tokens import Tokens
from lit_batching.store.ragged import Ragged

ROWS_A_BLOCK = 1 << 14
ODD = np.uint64(0x9E3779B97F4A7C15)


def overlap(corpus: Corpora, rows: Ints, train: Corpora, train_rows: Ints) -> dict[str, Ints]:
    """Those of `rows` with a training row's `source`, and with all of its `example`."""
    shared = [name for name in corpus.tokens if name in train.tokens]
    sources = [name for name in shared if name != "target"]
    words = {name: train.tokens[name].words for name in shared}
    ours, theirs = (
        {name: _Column.of(side.tokens[name], words[name]) for name in shared}
        for side in (corpus, train)
    )
    wanted = {"source": sources, "example": shared if "target" in shared else []}
    found = {}
    for kind, names in wanted.items():
        if names:
            left, right = ([columns[name] for name in names] for columns in (ours, theirs))
            # A few words of each row rule out nearly all, so that little of a corpus is read.
            alike = np.isin(_keys(right, train_rows, sketch=True), _keys(left, rows, sketch=True))
            train_rows = train_rows[alike]
            found[kind] = rows = rows[np.isin(_keys(left, rows), _keys(right, train_rows))]
    return found


@dataclass(frozen=True)
class _Column:
    """`table` turns the values of `rows` into numbers that both splits share."""

    rows: Ragged
    table: Ints

    @staticmethod
    def of(tokens: Tokens, words: pa.Array) -> "_Column":
        places = pc.index_in(tokens.words, value_set=words).fill_null(len(words))
        return _Column(tokens.rows, np.append(np.asarray(places, np.int64), 0))  # never empty

    def hashes(self, rows: Ints) -> Array:
        words = Ragged.from_lengths(self.table[self.rows.flat(rows)], self.rows.lengths[rows])
        return np.concatenate(list(row_hashes(words)))

    def sketches(self, rows: Ints) -> Array:
        """A hash of each row's length and of three of its words."""
        starts, lengths = self.rows.starts[rows], self.rows.lengths[rows]
        keys: Array = lengths.astype(np.uint64)
        for place in (0, lengths // 3, lengths // 2):
            words = self.table[self.rows.at(starts + place)] * (lengths > 0)
            keys = keys * ODD + words.astype(np.uint64)
        return keys


def _keys(columns: Sequence[_Column], rows: Ints, sketch: bool = False) -> Array:
    keys = np.zeros(len(rows), np.uint64)
    for part in chunks(len(rows), ROWS_A_BLOCK):
        for column in columns:
            keys[part] = keys[part] * ODD + (column.sketches if sketch else column.hashes)(
                rows[part]
            )
    return keys
