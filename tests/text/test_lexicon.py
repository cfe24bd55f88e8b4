"""The lexicon against a dict."""

from collections import Counter
from unittest.mock import patch

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from lit_batching.text import lexicon
from lit_batching.text.tokenizers import Pieces


@settings(max_examples=60)
@given(st.lists(st.lists(st.text("abé\0", max_size=4), max_size=40), max_size=6), st.booleans())
def test_words_are_numbered_by_first_appearance_even_if_hashes_collide(blocks, colliding):
    hashes, known, words = lexicon._hashes, {}, lexicon.Lexicon()
    with patch.object(lexicon, "_hashes", lambda w: hashes(w) % 3 if colliding else hashes(w)):
        for block in blocks:
            ids = np.arange(len(block)).repeat(2)
            numbers = words.add(Pieces(ids, np.array([len(ids)]), pa.array(block, pa.string())))
            assert numbers.tolist() == [known.setdefault(block[i], len(known)) for i in ids]
    counts = Counter(word for block in blocks for word in block * 2)
    assert list(zip(words.words.to_pylist(), words.counts, strict=True)) == list(counts.items())
