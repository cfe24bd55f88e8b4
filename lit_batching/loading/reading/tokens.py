"""A tokenised column, before any vocabulary."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from lit_batching.arrays import Array, Ints, chunks
from lit_batching.loading.collating.encoded import Encoded
from lit_batching.store.ragged import Ragged
from lit_batching.text.vocab import Vocab


@dataclass(frozen=True)
class Tokens:
    """
    Rows of positions in `words`, the column's own distinct tokens. They become a vocabulary's ids
    only in the batch, by one table look-up, so no vocabulary ever rebuilds the cache.
    """

    rows: Ragged
    words: pa.Array
    counts: Ints
    """How often each word occurs in the whole column."""
    sentences: Ragged | None = None
    """If rows are lists of sentences: the sentences' lengths."""
    _tables: dict[int, tuple[Vocab, Ints]] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.rows)

    def select(self, rows: Ints | slice) -> "Tokens":
        sentences = None if self.sentences is None else self.sentences.select(rows)
        return replace(self, rows=self.rows.select(rows), sentences=sentences)

    def counts_without(self, rows: Ints) -> Ints:
        counts = self.counts.copy()
        for part in chunks(len(rows), 1 << 14):
            np.subtract.at(counts, self.rows.flat(rows[part]), 1)
        return counts

    def sizes(self, markers: int = 0, limit: int | None = None) -> Ints:
        """Each row's length with its markers, cut to `limit`, in the narrowest type."""
        longest = int(self.rows.lengths.max(initial=0)) + markers
        sizes: Array = self.rows.lengths.astype(np.int16 if longest < 1 << 15 else np.int32)
        sizes += markers
        return sizes if limit is None else sizes.clip(max=min(longest, max(limit, markers)))

    def encoded(self, vocab: Vocab) -> Encoded:
        if id(vocab) not in self._tables:
            ids = np.append(vocab.lookup(self.words), vocab.unk_id)  # never empty
            self._tables[id(vocab)] = vocab, ids
        return Encoded(self.rows, self._tables[id(vocab)][1], vocab)
