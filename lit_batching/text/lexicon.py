"""Numbering a column's distinct words as its blocks stream past."""

from collections import defaultdict
from itertools import count, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.arrays import Ints
from lit_batching.text.tokenizers import Pieces

EARLY_WORDS = 1 << 16


class Lexicon:
    """Every word seen so far, numbered in order of first appearance, with its count."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = defaultdict(count().__next__)
        self._first = pa.array([], pa.large_string())
        self.counts: Ints = np.zeros(0, np.int64)

    def add(self, pieces: Pieces) -> Ints:
        """The block's ids in the lexicon's numbering."""
        # Most words come early, and Arrow finds those without the GIL. It hashes them anew for
        # each block, so later words are left to the dict.
        words = pieces.words.cast(pa.large_string())
        known = pc.index_in(words, self._first)
        numbers: Ints = known.fill_null(0).to_numpy().astype(np.uint32)
        rest = known.is_null().to_numpy(zero_copy_only=False)
        others = words.filter(rest).to_numpy(zero_copy_only=False)
        numbers[rest] = np.fromiter(map(self._numbers.__getitem__, others), np.uint32, len(others))
        if len(self._first) < min(len(self._numbers) * 0.9, EARLY_WORDS):
            self._first = pa.array(islice(self._numbers, EARLY_WORDS), pa.large_string())
        self.counts = np.pad(self.counts, (0, len(self._numbers) - len(self.counts)))
        np.add.at(self.counts, numbers, np.bincount(pieces.ids, minlength=len(numbers)))
        return numbers.take(pieces.ids)

    @property
    def words(self) -> pa.Array:
        return pa.array(list(self._numbers), pa.large_string())
