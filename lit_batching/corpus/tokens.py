"""A tokenised column: before any vocabulary, and in one vocabulary's ids."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from lit_batching.arrays import Array, Ints, chunks, offsets_of
from lit_batching.store.frame import Frame
from lit_batching.store.ragged import Ragged, joined
from lit_batching.text.vocab import Vocab

ROWS_A_BLOCK = 1 << 12

Markers = bool | tuple[int, ...]
"""Whether to add the vocabulary's marker, or the ids to add in its place."""


@dataclass(frozen=True)
class Encoded:
    """`table` turns the values of `rows` into int64 ids."""

    rows: Ragged
    table: Ints
    vocab: Vocab

    def padded(self, rows: Ints, lengths: Ints, *, start: bool = False, end: bool = False) -> Array:
        """(rows, longest). `lengths` count the markers."""
        return self.framed(rows, Frame(lengths), start, end)

    def framed(
        self, rows: Ints, frame: Frame, start: Markers, end: Markers, gaps: Ints | None = None
    ) -> Array:
        """A row with too many words is cut. Its first `gaps` cells are the caller's to fill."""
        vocab = self.vocab
        opening = (vocab.start_id,) if start is True else start or ()
        starts, firsts = self.rows.starts.take(rows), frame.firsts
        if gaps is not None:
            starts, firsts = starts - gaps, firsts + gaps
        words = frame.gather(self.rows, starts - len(opening) if opening else starts)
        ids = frame.pad(self.table.take(words), vocab.pad_id)
        if opening:
            ids.put(
                np.add.outer(firsts, np.arange(len(opening))) if opening[1:] else firsts, opening
            )
        if end is True:
            ids.put(frame.lasts, vocab.end_id)
        elif end:
            ids.put(np.add.outer(frame.lasts, np.arange(1 - len(end), 1)), end)
        return ids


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

    @staticmethod
    def joined(shards: Sequence["Tokens"]) -> "Tokens":
        """Each shard has numbered its words for itself."""
        first, rows = shards[0], [shard.rows for shard in shards]
        sentences = None if first.sentences is None else joined([s.lists for s in shards])
        if all(shard.words is first.words or shard.words.equals(first.words) for shard in shards):
            counts = sum((shard.counts for shard in shards[1:]), first.counts)
            return Tokens(joined(rows), first.words, counts, sentences)
        words, counts, numbers = merged_words([s.words for s in shards], [s.counts for s in shards])
        return Tokens(joined(rows, numbers), words, counts, sentences)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def lists(self) -> Ragged:
        assert self.sentences is not None
        return self.sentences

    def select(self, rows: Ints | slice) -> "Tokens":
        sentences = None if self.sentences is None else self.sentences.select(rows)
        return replace(self, rows=self.rows.select(rows), sentences=sentences)

    def spans(self, rows: Ints, first: Ints, counts: Ints) -> "Tokens":
        """A view whose row i is `counts[i]` sentences of row `rows[i]`, from `first[i]` on."""
        starts, lengths, lists = self.rows.starts[rows], np.empty(len(rows), np.int32), self.lists
        for part in chunks(len(rows), ROWS_A_BLOCK):
            distinct, which = np.unique(rows[part], return_inverse=True)
            ends = offsets_of(lists.flat(distinct))
            opening = offsets_of(lists.lengths[distinct])[which]
            begin = opening + first[part]
            starts[part] += ends[begin] - ends[opening]
            lengths[part] = ends[begin + counts[part]] - ends[begin]
        sentences = Ragged(lists.values, lists.starts[rows] + first, counts)
        return replace(self, rows=Ragged(self.rows.values, starts, lengths), sentences=sentences)

    def item(self, rows: Ints, places: Ints) -> "Tokens":
        """One sentence of each of these rows, as plain text: empty if the row has none there."""
        present = (places < self.lists.lengths[rows]).astype(np.int32)
        return replace(self.spans(rows, places * present, present), sentences=None)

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


def merged_words(
    words: Sequence[pa.Array], counts: Sequence[Ints]
) -> tuple[pa.Array, Ints, list[Ints]]:
    """The distinct words of these lists, their summed counts, and each list's places among them."""
    merged = pa.concat_arrays(words).dictionary_encode(null_encoding="encode")
    places = merged.indices.to_numpy().view(np.uint32)
    totals = np.bincount(places, np.concatenate(counts), len(merged.dictionary)).astype(np.int64)
    return merged.dictionary, totals, np.split(places, np.cumsum(list(map(len, words[:-1]))))
