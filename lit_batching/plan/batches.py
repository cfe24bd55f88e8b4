"""An epoch's batches, as spans of one array of example numbers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from lit_batching.arrays import Array, Ints, chunks, ranges


@dataclass(frozen=True)
class Batches:
    """Batch i is `rows[cuts[j]:cuts[j + 1]]`, where j is `order[i]`."""

    rows: Ints
    cuts: Ints
    order: Ints

    @staticmethod
    def none() -> "Batches":
        return Batches(np.empty(0, np.int64), np.zeros(1, np.int64), np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.order)

    def __getitem__(self, batch: int) -> Ints:
        span = self.order[batch]
        return self.rows[self.cuts[span] : self.cuts[span + 1]]

    def __iter__(self) -> Iterator[Ints]:
        spans = map(slice, self.cuts[self.order].tolist(), self.cuts[self.order + 1].tolist())
        return map(self.rows.__getitem__, spans)

    def select(self, batches: slice) -> "Batches":
        return Batches(self.rows, self.cuts, self.order[batches])

    def examples(self, batches: slice) -> Ints:
        spans = self.order[batches]
        return self.rows[ranges(self.cuts[spans], np.diff(self.cuts)[spans])]

    def sums(self, values: Array) -> Array:
        """The sum over each batch of its examples' `values`."""
        sums = np.empty(len(self.cuts) - 1, np.float64 if values.dtype.kind == "f" else np.int64)
        for part in chunks(len(sums), 2048):
            starts = self.cuts[part]
            rows = self.rows[starts[0] : self.cuts[part.stop]]
            sums[part] = np.add.reduceat(values.take(rows), starts - starts[0], dtype=sums.dtype)
        return sums[self.order]
