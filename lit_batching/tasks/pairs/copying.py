"""
Extended ids for copy models. An example's k-th distinct source word that the target vocabulary
lacks has id `len(vocab) + k`, in that example alone.
"""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.arrays import Array, Ints, chunks, offsets_of, ranges
from lit_batching.loading.collating.encoded import Encoded
from lit_batching.loading.reading.corpus import Corpus
from lit_batching.loading.reading.tokens import Tokens
from lit_batching.store.cache import digest
from lit_batching.store.entry import Blocks
from lit_batching.store.ragged import Ragged
from lit_batching.text.vocab import Vocab

TOKENS_A_BLOCK = 1 << 20


class ExtraWords:
    """Each row's words beyond the vocabulary, kept flat until someone asks."""

    def __init__(self, words: Array, counts: Ints) -> None:
        self.words, self.counts = words, counts

    def tolist(self) -> list[list[str]]:
        return [row.tolist() for row in np.split(self.words, offsets_of(self.counts)[1:-1])]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ExtraWords) and self.tolist() == other.tolist()

    def __reduce__(self) -> tuple[Any, ...]:
        return ExtraWords, (self.words, self.counts)


class _Unspelt(ExtraWords):
    """Training never asks for the words, and finding them would take a third of its batch time."""

    def __init__(self, lexicon: pa.Array, extras: Ragged, rows: Ints, counts: Ints) -> None:
        self._lexicon, self._extras, self._rows, self.counts = lexicon, extras, rows, counts

    @cached_property
    def words(self) -> Array:  # type: ignore[override]
        chosen = self._extras.at(ranges(self._extras.starts.take(self._rows), self.counts))
        return np.asarray(self._lexicon.take(chosen))


class CopyIds:
    """Both sides in extended ids, cached. `recipe` tells views of one corpus apart."""

    def __init__(
        self, corpus: Corpus, source: Tokens, target: Tokens | None, vocab: Vocab, recipe: object
    ) -> None:
        key = "copy", recipe, digest(vocab.state())
        entry = corpus.derived(key, lambda: _extend(source, target, vocab))
        extras, sources, targets = (entry.ragged(name) for name in ("extras", "source", "target"))
        assert extras is not None and sources is not None
        ids = np.arange(len(vocab) + extras.lengths.max(initial=0))
        self.vocab, self.source = vocab, Encoded(sources, ids, vocab)
        self.target = None if targets is None else Encoded(targets, ids, vocab)
        self._extras, self._words = extras, source.words

    def extra_words(self, rows: Ints, source_ids: Array) -> ExtraWords:
        """Ids follow first appearance, so truncation leaves a prefix of a row's extra words."""
        last = len(self.vocab) - 1
        counts = np.maximum.reduce(source_ids, axis=1, initial=last) - last
        return _Unspelt(self._words, self._extras, rows, counts)


def _extend(source: Tokens, target: Tokens | None, vocab: Vocab) -> Blocks:
    source_ids, radix = source.encoded(vocab).table, len(source.words) + 1
    spelt = pc.not_equal(source.words, vocab.tokens[vocab.unk_id]).fill_null(False)
    copyable = (source_ids[:-1] == vocab.unk_id) & spelt.to_numpy(False)
    if target is not None:
        target_ids = target.encoded(vocab).table
        in_source = pc.index_in(target.words, source.words, skip_nulls=True)
        as_source_word = in_source.fill_null(radix - 1).to_numpy()
    for part in list(chunks(len(source), _rows_a_block(source))) or [slice(0, 0)]:
        lengths, words = source.rows.lengths[part], source.rows.flat(part)
        unknown = np.flatnonzero(copyable[words])
        keys = _rows_of(unknown, lengths) * radix + words[unknown]
        keys, first, which = np.unique(keys, return_index=True, return_inverse=True)
        counts, by_first = np.bincount(keys // radix, minlength=len(lengths)), np.argsort(first)
        extended = np.empty(len(keys), np.int32)
        extended[by_first] = ranges(len(vocab), counts)
        ids = source_ids[words].astype(np.int32)
        ids[unknown] = extended[which]
        yield {
            "source": Ragged.from_lengths(ids, lengths),
            "extras": Ragged.from_lengths((keys[by_first] % radix).astype(np.int32), counts),
        }
        if target is not None:
            lengths, words = target.rows.lengths[part], target.rows.flat(part)
            ids = target_ids[words].astype(np.int32)
            unknown = np.flatnonzero(ids == vocab.unk_id)
            wanted = _rows_of(unknown, lengths) * radix + as_source_word[words[unknown]]
            found = np.isin(wanted, keys)
            ids[unknown[found]] = extended[np.searchsorted(keys, wanted[found])]
            yield {"target": Ragged.from_lengths(ids, lengths)}


def _rows_of(positions: Ints, lengths: Ints) -> Ints:
    return np.searchsorted(offsets_of(lengths), positions, "right") - 1


def _rows_a_block(tokens: Tokens) -> int:
    return max(1, len(tokens) * TOKENS_A_BLOCK // max(int(tokens.rows.lengths.sum()), 1))
