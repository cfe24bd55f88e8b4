"""Labels for extraction: the article's sentence that best recalls each sentence of the summary."""

import sys
from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc
from rapidfuzz.distance import LCSseq
from rapidfuzz.process import cpdist

from lit_batching.arrays import Array, Ints, chunks, offsets_of, ranges
from lit_batching.loading.reading.tokens import Tokens
from lit_batching.store.ragged import Ragged

DOCUMENTS_A_BLOCK = 256
END, UNMATCHED, FIRST_WORD = 0, 1, 2  # the characters that sentences are spelt with


def greedy_labels(articles: Tokens, summaries: Tokens) -> Iterator[Ragged]:
    """
    Block by block. Each summary sentence in turn takes the free article sentence with which it has
    the longest common subsequence, the earliest of equals, until the article runs out.
    """
    assert articles.sentences is not None and summaries.sentences is not None
    found = pc.index_in(articles.words, summaries.words)
    as_summary_word = found.fill_null(len(summaries.words)).to_numpy()
    characters = np.full(len(summaries.words) + 1, UNMATCHED, "<u4")
    for part in chunks(len(articles), DOCUMENTS_A_BLOCK):
        # rapidfuzz is fastest on strings, so each word of these summaries becomes one character.
        wanted, offered = summaries.rows.flat(part), as_summary_word.take(articles.rows.flat(part))
        distinct = np.unique(wanted)
        characters[distinct] = FIRST_WORD + np.arange(len(distinct)) % (sys.maxunicode - 1)
        yield _choose(
            _strings(characters.take(offered), articles.sentences.flat(part)),
            articles.sentences.lengths[part],
            _strings(characters.take(wanted), summaries.sentences.flat(part)),
            summaries.sentences.lengths[part],
        )
        characters[distinct] = UNMATCHED


def _strings(characters: Array, lengths: Ints) -> Array:
    ended = np.insert(characters, lengths.cumsum(), END)
    return np.array(str(ended.data, "utf-32-le", "surrogatepass").split(chr(END)), object)


def _choose(offered: Array, offers: Ints, wanted: Array, wants: Ints) -> Ragged:
    """Step k labels the k-th summary sentence of all documents at once."""
    counts = np.minimum(offers, wants)
    first_offer, first_want, first_label = map(offsets_of, (offers, wants, counts))
    labels, free = np.empty(first_label[-1], np.int32), np.ones(len(offered), bool)
    for step in range(counts.max()):
        rows = np.flatnonzero(counts > step)
        sizes = offers[rows]
        candidates, starts = ranges(first_offer[rows], sizes), offsets_of(sizes)[:-1]
        queries = wanted[first_want[rows] + step].repeat(sizes)
        common = cpdist(queries, offered[candidates], scorer=LCSseq.similarity, dtype=np.int64)
        scores = np.where(free[candidates], common, -1)
        best = np.flatnonzero(scores == np.maximum.reduceat(scores, starts).repeat(sizes))
        chosen = candidates[best[np.searchsorted(best, starts)]]
        free[chosen] = False
        labels[first_label[rows] + step] = chosen - first_offer[rows]
    return Ragged.from_lengths(labels, counts)
