"""Numbering a column's distinct words as its blocks stream past."""

from collections import defaultdict
from itertools import count

import numpy as np
import pyarrow as pa

from lit_batching.arrays import Ints
from lit_batching.text.tokenizers import Pieces


class Lexicon:
    """Every word seen so far, numbered in order of first appearance, with its count."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = defaultdict(count().__next__)
        self.counts: Ints = np.zeros(0, np.int64)

    def add(self, pieces: Pieces) -> Ints:
        """The block's ids in the lexicon's numbering."""
        words = pieces.words.to_numpy(zero_copy_only=False)
        numbers = np.fromiter(map(self._numbers.__getitem__, words), np.uint32, len(words))
        self.counts = np.pad(self.counts, (0, len(self._numbers) - len(self.counts)))
        np.add.at(self.counts, numbers, np.bincount(pieces.ids, minlength=len(numbers)))
        return numbers.take(pieces.ids)

    @property
    def words(self) -> pa.Array:
        return pa.array(list(self._numbers), pa.large_string())
