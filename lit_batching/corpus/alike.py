"""Knowing a text in another column, file or place, and the rows that it ties together."""

from collections.abc import Iterator

import numpy as np

from lit_batching.arrays import Array, Ints, chunks, ranges, span_hashes
from lit_batching.corpus.corpora import Corpora
from lit_batching.corpus.tokens import Tokens
from lit_batching.formats.strings import to_bytes

MOST_TOKENS = 256  # of a longer text, so many are read, evenly spaced
ROWS_A_BLOCK = 1 << 12
COMMON = 8  # a text in more rows a corpus is a label or a stock phrase, and ties nothing


def text_hashes(tokens: Tokens, rows: Ints) -> Array:
    """By spelling, so equal in any column; 0 for no text. Checkpoints hold these."""
    words = np.zeros(len(tokens.words) + 1, np.int64)
    for part in chunks(len(tokens.words), 1 << 16):
        data, offsets = to_bytes(tokens.words[part].fill_null(""))
        words[part] = span_hashes(data, np.diff(offsets)) >> np.uint64(32)
    hashes = np.empty(len(rows), np.uint64)
    for part in chunks(len(rows), ROWS_A_BLOCK):
        starts, lengths = tokens.rows.starts[rows[part]], tokens.rows.lengths[rows[part]]
        read = lengths.astype(np.int64).clip(max=MOST_TOKENS)
        places = ranges(starts, read)
        if (lengths > read).any():
            places += ranges(0, read) * (lengths - read).repeat(read) // read.repeat(read)
        hashes[part] = span_hashes(words.take(tokens.rows.at(places)), read)
        hashes[part] += lengths.astype(np.uint64)
    return hashes


def example_hashes(corpus: Corpora, rows: Ints) -> Array:
    """A sum over the columns, so that a pair and its reverse are one example."""
    hashes: Array = np.add.reduce([text_hashes(tokens, rows) for tokens in corpus.tokens.values()])
    return hashes


def all_example_hashes(corpus: Corpora) -> Array:
    def build() -> Iterator[dict[str, Array]]:
        yield {"hashes": example_hashes(corpus, np.arange(len(corpus)))}

    return corpus.derived("examples", build).arrays.get("hashes", np.empty(0, np.uint64))


def ties(corpus: Corpora) -> Ints:
    """
    (N, 2) Rows that are one example, in either direction. Also rows with a text that two corpora
    share, on either side.
    """
    ends = corpus.ends

    def build() -> Iterator[dict[str, Array]]:
        rows = np.arange(len(corpus))
        texts = [text_hashes(tokens, rows) for tokens in corpus.tokens.values()]
        found = [equal_hashes(np.add.reduce(texts))]
        if len(ends) > 1:
            found.append(_shared(np.concatenate(texts), len(rows), ends))
        yield {"ties": np.concatenate(found).ravel()}

    entry = corpus.derived(("ties", ends.tolist()), build)
    return entry.arrays.get("ties", np.empty(0, np.int64)).reshape(-1, 2)


def merged(groups: Array, ties: Ints) -> Array:
    """`groups`, with those that a chain of ties connects made one."""
    ties = ties[groups[ties[:, 0]] != groups[ties[:, 1]]]
    if not len(ties):
        return groups
    distinct, numbers = np.unique(groups, return_inverse=True)
    roots, pairs = np.arange(len(distinct)), numbers[ties]
    while len(pairs := pairs[pairs[:, 0] != pairs[:, 1]]):
        np.minimum.at(roots, pairs.max(axis=1), pairs.min(axis=1))
        while (roots[roots] != roots).any():
            roots = roots[roots]
        pairs = roots[pairs]
    return roots[numbers]


def equal_hashes(hashes: Array) -> Ints:
    """(N, 2) Places with one hash, each with the next in a chain. Blanks are not alike."""
    order = np.argsort(hashes)
    ranked = hashes[order]
    same = (ranked[1:] == ranked[:-1]) & (ranked[1:] != 0)
    return np.stack([order[:-1][same], order[1:][same]], axis=1)


def _shared(texts: Array, count: int, ends: Ints) -> Ints:
    """`texts` has the hashes of `count` rows, one column after another."""
    places = equal_hashes(texts)
    rows = places % count
    corpora = ends.searchsorted(rows, "right")
    _, text, repeats = np.unique(texts[places[:, 0]], return_inverse=True, return_counts=True)
    crosses = np.bincount(text, corpora[:, 0] != corpora[:, 1]) > 0
    tied: Ints = rows[(crosses & (repeats < COMMON * len(ends)))[text]]
    return tied
