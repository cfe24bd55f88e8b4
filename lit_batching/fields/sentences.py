"""A column whose rows are lists of sentences, gathered into (rows, sentences, words) arrays."""

import numpy as np

from lit_batching.arrays import Array, Ints, chunks, offsets_of, ranges
from lit_batching.corpus.tokens import Encoded, Tokens
from lit_batching.store.ragged import padding_mask
from lit_batching.text.vocab import Vocab

ROWS_A_BLOCK = 1 << 12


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
        packed: bool = False,
    ) -> None:
        self.tokens, self.start, self.end, self._packed = tokens, start, end, packed
        self._sentences, self._markers = tokens.lists, start + end
        longest = min(filter(None, (max_length, max_cells, np.iinfo(np.int32).max)))
        self._longest, self._blanks = max(self._markers, longest), False
        self.counts: Ints = self._sentences.lengths.clip(1, max_sentences).astype(np.int64)
        self.widths: Ints = np.empty(len(tokens), np.int32)
        self.totals: Ints = np.empty(len(tokens), np.int32)
        """Each row's tokens, markers included."""
        for part in chunks(len(tokens), ROWS_A_BLOCK):
            self._measure(part, max_cells)

    def gather(self, rows: Ints, vocab: Vocab) -> tuple[Array, Array, Array]:
        """Ids (B, N, S), sentence lengths (B, N), which are 0 for filler, and counts (B,)."""
        return self.gather_from(self.tokens.encoded(vocab), rows)

    def gather_from(self, column: Encoded, rows: Ints) -> tuple[Array, Array, Array]:
        vocab, counts = column.vocab, self.counts.take(rows)
        most = int(counts[counts.argmax()])
        words = self._sentences.windows(self._sentences.starts.take(rows), most).astype(np.int64)
        if self._blanks:
            words[self._sentences.lengths.take(rows) == 0] = 0
        starts = np.empty_like(words)
        starts[:, 0], starts[:, 1:] = column.rows.starts.take(rows) - self.start, words[:, :-1]
        lengths, filler = self._marked(words), padding_mask(counts, most)
        lengths[filler] = 0

        width = lengths.item(lengths.argmax())
        ids = column.table.take(column.rows.windows(np.add.accumulate(starts, 1).ravel(), width))
        ids = ids.reshape(len(rows), most, width)
        if self.start:
            ids[..., 0] = vocab.start_id
        if self.end:
            np.put_along_axis(ids, lengths[..., None] - 1, vocab.end_id, -1)
        if self._blanks and not self._markers:
            ids[words == 0, 0] = vocab.unk_id
        ids[padding_mask(lengths, width)] = vocab.pad_id
        return ids, lengths, counts

    def _marked(self, words: Ints) -> Array:
        return np.minimum(
            words + self._markers if self._markers else np.maximum(words, 1), self._longest
        )

    def _measure(self, part: slice, max_cells: int | None) -> None:
        counts = self.counts[part]
        offsets, places = offsets_of(counts), ranges(0, counts)
        words = self._sentences.at(self._sentences.starts[part].repeat(counts) + places)
        words[offsets[:-1][self._sentences.lengths[part] == 0]] = 0
        self._blanks |= not words.all()
        lengths = self._marked(words.astype(np.int64))
        # Lifting each row above the ones before it restarts the running maximum.
        lift = np.arange(len(counts)).repeat(counts) << 32
        widest = np.maximum.accumulate(lengths + lift) - lift
        sums = offsets_of(lengths)
        if max_cells:
            so_far = sums[1:] - sums[offsets[:-1]].repeat(counts)
            cells = so_far if self._packed else widest * (places + 1)
            fitting = np.add.reduceat(cells <= max_cells, offsets[:-1])
            counts[:] = fitting.clip(min=1)
        self.widths[part] = widest[offsets[:-1] + counts - 1]
        self.totals[part] = sums[offsets[:-1] + counts] - sums[offsets[:-1]]
