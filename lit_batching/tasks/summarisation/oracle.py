"""Labels for extraction: the article's sentence that best recalls each sentence of the summary."""

import sys
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from rapidfuzz.distance import LCSseq
from rapidfuzz.process import cpdist

from lit_batching.arrays import Array, Ints, chunks, offsets_of, ranges
from lit_batching.corpus.tokens import Tokens
from lit_batching.store.ragged import Ragged
from lit_batching.text.scripts import UNSPACED
from lit_batching.text.tokenizers import Pieces, Whitespace, expanded

DOCUMENTS_A_BLOCK = 256
LONGEST_MEAN_WORD = 3.5  # characters, in an unspaced script that has been segmented
END, UNMATCHED, FIRST_WORD = 0, 1, 2  # the characters that sentences are spelt with


def greedy_labels(articles: Tokens, summaries: Tokens) -> Iterator[Ragged]:
    """
    Block by block. Each summary sentence in turn takes the free article sentence with which it has
    the longest common subsequence, the earliest of equals, until the article runs out.
    """
    assert articles.sentences is not None and summaries.sentences is not None
    unspaced = _is_unspaced(articles)
    article_units, summary_units = (
        _in_characters(side.words) if unspaced else None for side in (articles, summaries)
    )
    words = summary_units.words if summary_units else summaries.words
    found = pc.index_in(article_units.words if article_units else articles.words, words)
    as_summary_word = found.fill_null(len(words)).to_numpy()
    characters = np.full(len(words) + 1, UNMATCHED, "<u4")
    for part in chunks(len(articles), DOCUMENTS_A_BLOCK):
        # rapidfuzz is fastest on strings, so each word of these summaries becomes one character.
        offered = _sentences(articles, part, article_units)
        wanted = _sentences(summaries, part, summary_units)
        distinct = np.unique(wanted.ids)
        characters[distinct] = FIRST_WORD + np.arange(len(distinct)) % (sys.maxunicode - 1)
        yield _choose(
            _strings(characters.take(as_summary_word.take(offered.ids)), offered.lengths),
            articles.sentences.lengths[part],
            _strings(characters.take(wanted.ids), wanted.lengths),
            summaries.sentences.lengths[part],
        )
        characters[distinct] = UNMATCHED


def _is_unspaced(column: Tokens) -> bool:
    """Whether much of the text has phrases between its spaces, which would hardly ever match."""
    which = pc.match_substring_regex(column.words, UNSPACED).fill_null(False)
    counts = column.counts[which.to_numpy(zero_copy_only=False)]
    units = counts @ _in_characters(column.words.filter(which)).lengths if len(counts) else 0
    return bool(units > max(LONGEST_MEAN_WORD * counts.sum(), column.counts.sum() / 10))


def _in_characters(words: pa.Array) -> Pieces:
    """Row i is word i, with each character of an unspaced script set apart."""
    return Whitespace().split(pc.replace_substring_regex(words, UNSPACED, r" \0 "))


def _sentences(column: Tokens, part: slice, units: Pieces | None) -> Pieces:
    assert column.sentences is not None
    words = Pieces(column.rows.flat(part), column.sentences.flat(part), column.words)
    return expanded(words, units) if units else words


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
