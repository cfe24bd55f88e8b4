"""
Numbering a column's distinct words as its blocks stream past. Arrow's hash tables do not outlive
a call, and a dict takes a Python step for each word, so this is a hash table in NumPy.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.arrays import Array, Ints, span_hashes
from lit_batching.formats.strings import from_offsets, to_bytes
from lit_batching.text.tokenizers import Pieces

FREE = -1


class Lexicon:
    """Every word seen so far, numbered in order of first appearance, with its count."""

    def __init__(self) -> None:
        self._text, self._offsets = Growing(np.empty(0, np.uint8)), Growing(np.zeros(1, np.int64))
        self._hashes, self._counts = Growing(np.empty(0, np.int64)), Growing(np.empty(0, np.int64))
        self._slots: Ints = np.full(1, FREE, np.int32)

    @property
    def words(self) -> pa.Array:
        return from_offsets(self._text.values, self._offsets.values)

    @property
    def counts(self) -> Ints:
        return self._counts.values

    def add(self, pieces: Pieces) -> Ints:
        """The block's ids in the lexicon's numbering."""
        words = pieces.words.cast(pa.large_string())
        numbers = self._find(words)
        unseen = numbers == FREE
        new = words.filter(unseen).dictionary_encode()
        numbers[unseen] = len(self.counts) + new.indices.to_numpy()
        self._append(new.dictionary)
        np.add.at(self.counts, numbers, np.bincount(pieces.ids, minlength=len(numbers)))
        return numbers.view(np.uint32).take(pieces.ids)

    def _find(self, words: pa.Array) -> Ints:
        """All words probe at once, each until it meets itself or a free slot."""
        numbers, hashes = np.full(len(words), FREE, np.int32), _hashes(words)
        pending, slots = np.arange(len(words)), hashes.copy()
        while len(pending):
            met = self._slots.take(slots & (len(self._slots) - 1))
            taken = np.flatnonzero(met != FREE)
            pending, slots, met = pending.take(taken), slots.take(taken), met.take(taken)
            alike = np.flatnonzero(self._hashes.values.take(met) == hashes.take(pending))
            same = alike[
                np.asarray(pc.equal(self.words.take(met[alike]), words.take(pending[alike])))
            ]
            numbers[pending[same]] = met[same]
            pending, slots = np.delete(pending, same), np.delete(slots, same) + 1
        return numbers

    def _append(self, words: pa.Array) -> None:
        first, (text, offsets) = len(self.counts), to_bytes(words)
        self._offsets.extend(offsets[1:] + len(self._text.values))
        self._text.extend(text)
        self._hashes.extend(_hashes(words))
        self._counts.extend(np.zeros(len(words), np.int64))
        if 3 * len(self.counts) > len(self._slots):
            first, self._slots = 0, np.full(4 << len(self.counts).bit_length(), FREE, np.int32)
        numbers, slots = np.arange(first, len(self.counts)), self._hashes.values[first:]
        while len(numbers):
            slots = slots & (len(self._slots) - 1)
            free = self._slots.take(slots) == FREE
            self._slots[slots[free]] = numbers[free]
            lost = self._slots.take(slots) != numbers  # to an earlier word, or to another of these
            numbers, slots = numbers[lost], slots[lost] + 1


class Growing:
    """An array that is appended to in amortised constant time."""

    def __init__(self, values: Array) -> None:
        self.values = self._room = values

    def extend(self, more: Array) -> None:
        start, stop = len(self.values), len(self.values) + len(more)
        if stop > len(self._room):
            self._room = np.empty(2 * stop, self.values.dtype)
            self._room[:start] = self.values
        self._room[start:stop] = more
        self.values = self._room[:stop]


def _hashes(words: pa.Array) -> Ints:
    text, offsets = to_bytes(words)
    return span_hashes(text, np.diff(offsets)).view(np.int64)
