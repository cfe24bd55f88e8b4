"""A column whose rows are lists of sentences, gathered into (rows, sentences, words) arrays."""

from dataclasses import replace

import numpy as np

from lit_batching.arrays import Array, Ints, chunks, offsets_of, ranges
from lit_batching.loading.tokens import Tokens
from lit_batching.store.ragged import Ragged, padding_mask
from lit_batching.text.vocab import Vocab

ROWS_A_BLOCK = 1 << 12


def spans(tokens: Tokens, rows: Ints, first: Ints, counts: Ints) -> Tokens:
    """A view whose row i is `counts[i]` sentences of row `rows[i]`, from sentence `first[i]` on."""
    assert tokens.sentences is not None
    starts, lengths = tokens.rows.starts[rows], np.empty(len(rows), np.int32)
    for part in chunks(len(rows), ROWS_A_BLOCK):
        distinct, which = np.unique(rows[part], return_inverse=True)
        ends = offsets_of(tokens.sentences.flat(distinct))
        opening = offsets_of(tokens.sentences.lengths[distinct])[which]
        begin = opening + first[part]
        starts[part] += ends[begin] - ends[opening]
        lengths[part] = ends[begin + counts[part]] - ends[begin]
    sentences = Ragged(tokens.sentences.values, tokens.sentences.starts[rows] + first, counts)
    return replace(tokens, rows=Ragged(tokens.rows.values, starts, lengths), sentences=sentences)


class Sentences:
    """
    `counts` and `widths` are each row's sentences and its longest one, markers included, as
    `Sizes` takes them. A row keeps its first `max_sentences`, each cut to `max_length`, and no
    more of them than fit in `max_cells`. An empty row has one empty sentence, and an empty
    sentence with no marker has one unknown token, so that attention has something to look at.
    """

    def __init__(
        self,
        tokens: Tokens,
        *,
        start: bool = False,
        end: bool = False,
        max_sentences: int | None = None,
        max_length: int | None = None,
        max_cells: int | None = None,
    ) -> None:
        assert tokens.sentences is not None
        self.tokens, self.start, self.end = tokens, start, end
        self._sentences, self._markers = tokens.sentences, start + end
        longest = min(filter(None, (max_length, max_cells, np.iinfo(np.int32).max)))
        self._bounds = max(self._markers, 1), max(self._markers, longest)
        self.counts: Ints = self._sentences.lengths.clip(1, max_sentences).astype(np.int32)
        self.widths: Ints = np.empty_like(self.counts)
        self.totals: Ints = np.empty_like(self.counts)
        """Each row's tokens, markers included."""
        for part in chunks(len(tokens), ROWS_A_BLOCK):
            self._measure(part, max_cells)

    def gather(self, rows: Ints, vocab: Vocab) -> tuple[Array, Array, Array]:
        """Ids (B, N, S), sentence lengths (B, N), which are 0 for filler, and counts (B,)."""
        counts = self.counts.take(rows).astype(np.int64)
        most = int(counts[counts.argmax()])
        words = self._sentences.windows(self._sentences.starts.take(rows), most).astype(np.int64)
        np.putmask(words, padding_mask(self._sentences.lengths.take(rows).clip(max=most), most), 0)
        starts = words.cumsum(axis=1) - words + self.tokens.rows.starts.take(rows)[:, None]
        filler = padding_mask(counts, most)
        lengths = self._marked(words)
        np.putmask(lengths, filler, 0)

        column = self.tokens.encoded(vocab)
        column = replace(column, rows=Ragged(column.rows.values, starts.ravel(), words.ravel()))
        cells = np.arange(words.size)
        ids = column.padded(cells, lengths.ravel(), start=self.start, end=self.end)
        ids = ids.reshape(len(rows), most, -1)
        if self._markers:
            ids[filler] = vocab.pad_id
        else:
            np.putmask(ids[..., 0], lengths > words, vocab.unk_id)
        return ids, lengths, counts

    def _marked(self, words: Ints) -> Array:
        return np.minimum(np.maximum(words + self._markers, self._bounds[0]), self._bounds[1])

    def _measure(self, part: slice, max_cells: int | None) -> None:
        counts = self.counts[part]
        offsets, places = offsets_of(counts), ranges(0, counts)
        words = self._sentences.at(self._sentences.starts[part].repeat(counts) + places)
        words[offsets[:-1][self._sentences.lengths[part] == 0]] = 0
        lengths = self._marked(words.astype(np.int64))
        # Lifting each row above the ones before it restarts the running maximum.
        lift = np.arange(len(counts)).repeat(counts) << 32
        widest = np.maximum.accumulate(lengths + lift) - lift
        if max_cells:
            fitting = np.add.reduceat(widest * (places + 1) <= max_cells, offsets[:-1])
            counts[:] = fitting.clip(min=1)
        self.widths[part] = widest[offsets[:-1] + counts - 1]
        sums = offsets_of(lengths)
        self.totals[part] = sums[offsets[:-1] + counts] - sums[offsets[:-1]]
