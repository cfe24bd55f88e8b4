"""Examples of equal size form a class. Plans are made of classes, which are far fewer."""

import numpy as np

from lit_batching.arrays import Bools, Ints, chunks
from lit_batching.plan.sizes import Sizes


class Histogram:
    """
    `sizes` (dimensions, classes) in ascending order, the `counts` of each class, and each
    example's class in `classes`. Examples that are not kept have the class after the last.
    """

    def __init__(self, sizes: Sizes, keep: Bools) -> None:
        self.kept = keep
        self.classes: Ints = np.zeros(len(keep), np.uint8)
        self.sizes: Ints = np.empty((0, 1), np.int64)
        for length in sizes.lengths.values():
            self._divide_by(length, keep)

    def _divide_by(self, length: Ints, keep: Bools) -> None:
        """Tell classes apart by one more dimension."""
        radix = int(length.max(where=keep, initial=0)) + 1
        absent = self.sizes.shape[1] * radix

        def codes(part: slice) -> Ints:
            code = self.classes[part].astype(np.int64)
            code *= radix
            code += length[part]
            code[~keep[part]] = absent
            return code

        if absent < max(len(keep), 1 << 19):
            tally = np.zeros(absent + 1, np.int64)
            for part in chunks(len(keep)):
                np.add.at(tally, codes(part), 1)
            distinct = np.flatnonzero(tally[:-1] > 0)
            self.counts: Ints = tally[distinct]
            lookup = np.full(absent + 1, len(distinct), np.min_scalar_type(len(distinct)))
            lookup[distinct] = np.arange(len(distinct))
            self.classes = np.concatenate([lookup.take(codes(part)) for part in chunks(len(keep))])
        else:  # a table of every possible size would outgrow the corpus
            found, self.classes, tally = np.unique(
                codes(slice(None)), return_inverse=True, return_counts=True
            )
            distinct, self.counts = found[found < absent], tally[found < absent]
        self.sizes = np.vstack([self.sizes[:, distinct // radix], distinct % radix])

    def shuffled_within(self, ranks: Ints, rng: np.random.Generator) -> Ints:
        """The kept examples, sorted by the `ranks` of their classes and shuffled among equals."""
        count = len(self.classes)
        row_bits, rank_bits = count.bit_length(), len(ranks).bit_length()
        rank = np.append(ranks, len(ranks)).astype(np.uint64) << np.uint64(64 - rank_bits)
        # Sorting keys of rank, random bits and row is several times faster than any argsort.
        keys = np.empty(count, np.uint64)
        for part in chunks(count):
            key = rng.bit_generator.random_raw(part.stop - part.start)
            key >>= np.uint64(rank_bits + row_bits)
            key <<= np.uint64(row_bits)
            key |= rank.take(self.classes[part])
            np.bitwise_or(key, np.arange(part.start, part.stop, dtype=np.uint64), out=keys[part])
        keys.sort()
        keys &= np.uint64((1 << row_bits) - 1)
        return keys.view(np.int64)[: self.counts.sum()]
