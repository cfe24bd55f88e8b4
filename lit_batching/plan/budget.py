"""What a batch costs, and how many rows it may have."""

from functools import lru_cache

import numpy as np

from lit_batching.arrays import Ints
from lit_batching.plan.recipe import Recipe
from lit_batching.plan.sizes import Sizes

UNLIMITED = 1 << 60


class Budget:
    """Works on arrays of shape (dimensions, n), with dimensions in the order of `sizes.lengths`."""

    def __init__(self, sizes: Sizes, recipe: Recipe) -> None:
        names = list(sizes.lengths)
        self.tensors = [[names.index(name) for name in dims] for dims in sizes.tensors.values()]
        self.flat = [names.index(name) for name in sizes.flat]
        self.max_tokens = recipe.max_tokens or UNLIMITED
        self.max_rows = recipe.batch_size or self.max_tokens
        self.multiple = recipe.batch_size_multiple
        self.full_rows = int(self.preferred(self.max_rows))
        own = recipe.tensor_tokens
        self.limits = np.array([[own.get(name, self.max_tokens)] for name in sizes.tensors])
        self.max_attention = recipe.max_attention
        self._limits = list(self.limits[:, 0])
        self.packs = len(self.flat) == len(names) and recipe.max_tokens is not None
        self.rows_only = recipe.max_tokens is None and recipe.max_attention is None
        self._plain = not sizes.nested and not sizes.flat

    def cells(self, peaks: Ints, rows: Ints | int, totals: Ints | None = None) -> Ints:
        """(tensors, n): the cells of batches with these longest sizes, rows and summed sizes."""
        if self._plain:
            return np.multiply(peaks, rows, dtype=np.int64)
        return np.stack(
            [
                totals[dims[0]]
                if totals is not None and dims[0] in self.flat
                else peaks[dims].prod(axis=0, dtype=np.int64) * rows
                for dims in self.tensors
            ]
        )

    def fit(self, sizes: Ints) -> tuple[int, Ints]:
        """How many of these examples fit, at least one, and the cells of a batch of 1, 2, ..."""
        rows = _one_to(sizes.shape[1])
        totals = sizes.cumsum(axis=1) if self.flat else None
        cells = self.cells(np.maximum.accumulate(sizes, axis=1), rows, totals)
        total, fitting = cells[0], cells[0].searchsorted(self._limits[0], "right")
        for i in range(1, len(cells)):
            total = total + cells[i]
            fitting = min(fitting, cells[i].searchsorted(self._limits[i], "right"))
        if self.max_attention:
            attention = cells.max(axis=0) ** 2 // rows
            fitting = min(fitting, attention.searchsorted(self.max_attention, "right"))
        return int(fitting) or 1, total

    def capacity(self, sizes: Ints) -> Ints:
        """How many examples of each size fill a batch. One over the budget gets its own."""
        cells = np.maximum(self.cells(sizes, 1), 1)
        rows: Ints = (self.limits // cells).min(axis=0)
        if self.max_attention:
            rows = np.minimum(rows, self.max_attention // cells.max(axis=0) ** 2)
        return rows.clip(1, self.max_rows)

    def preferred(self, rows: Ints | int) -> Ints:
        """Rounded down to the preferred multiple, unless that would leave no row."""
        return rows - rows % self.multiple * (rows > self.multiple)  # type: ignore[return-value]


@lru_cache(maxsize=256)
def _one_to(count: int) -> Ints:
    return np.arange(1, count + 1)
