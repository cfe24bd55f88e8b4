"""A split's text as its vocabularies see it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lit_batching.arrays import Ints, chunks
from lit_batching.corpus.corpora import Corpora
from lit_batching.corpus.tokens import Tokens
from lit_batching.text.tokenizers import SPELLINGS
from lit_batching.text.vocab import Vocab

COMMONEST = 5
ROWS_A_BLOCK = 1 << 12


def unknown(corpus: Corpora, rows: Ints, vocabs: Mapping[str, Vocab]) -> dict[str, Any]:
    """For each column with a vocabulary, the tokens of these distinct rows that it lacks."""
    columns = {name: tokens for name, tokens in corpus.tokens.items() if name in vocabs}
    return {name: _unknown(tokens, rows, vocabs[name]) for name, tokens in columns.items()}


def decoded(corpus: Corpora, row: int, vocabs: Mapping[str, Vocab]) -> dict[str, str]:
    """Each column of a row, to ids and back. With no vocabulary, its words as they are."""
    texts = {}
    for name, tokens in corpus.tokens.items():
        words = tokens.rows.flat(slice(row, row + 1))
        texts[name] = (
            vocabs[name].decode(tokens.encoded(vocabs[name]).table[words])
            if name in vocabs
            else " ".join(tokens.words.take(words).to_pylist())
        )
    return texts


def _unknown(tokens: Tokens, rows: Ints, vocab: Vocab) -> dict[str, Any]:
    counts = _counts(tokens, rows)
    lacking = np.flatnonzero((tokens.encoded(vocab).table[:-1] == vocab.unk_id) & (counts > 0))
    commonest = lacking[np.argsort(-counts[lacking], kind="stable")[:COMMONEST]]
    total, count = int(counts.sum()), int(counts[lacking].sum())
    return {
        "vocabulary": len(vocab),
        "tokens": total,
        "count": count,
        "rate": count / max(total, 1),
        "commonest": tokens.words.take(commonest).fill_null(SPELLINGS["unk"]).to_pylist(),
    }


def _counts(tokens: Tokens, rows: Ints) -> Ints:
    """How often each word occurs in these rows. A data-bin has no counts to start from."""
    if tokens.counts.any() and 2 * len(rows) > len(tokens):
        return tokens.counts_without(np.delete(np.arange(len(tokens)), rows))
    counts = np.zeros(len(tokens.words), np.int64)
    for part in chunks(len(rows), ROWS_A_BLOCK):
        np.add.at(counts, tokens.rows.flat(rows[part]), 1)
    return counts
