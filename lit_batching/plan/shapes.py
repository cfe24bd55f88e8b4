"""Choosing the few shapes that waste least, for compilers that need shapes to repeat."""

import itertools
from dataclasses import dataclass

import numpy as np

from lit_batching.arrays import Ints
from lit_batching.errors import DataError
from lit_batching.plan.budget import Budget
from lit_batching.plan.histogram import Histogram

GRID = {1: 24, 2: 24, 3: 7, 4: 4}  # by dimensions: candidate widths for each, of each of two kinds
SWAP_ROUNDS = 4


@dataclass(frozen=True)
class Shape:
    """One batch's fixed shape. A packed tensor's width is its whole length."""

    rows: int
    widths: dict[str, int]
    longest: dict[str, int]


@dataclass(frozen=True)
class Shapes:
    """`widths` (dimensions, shapes) and `rows`, cheapest shape first."""

    widths: Ints
    rows: Ints

    def cheapest(self, sizes: Ints) -> Ints:
        first: Ints = (sizes[:, None, :] <= self.widths[..., None]).all(axis=0).argmax(axis=0)
        return first


def choose_shapes(histogram: Histogram, budget: Budget, most: int) -> Shapes:
    """Adds the shape that saves most while one does, then tries to better each in turn."""
    sizes, counts = histogram.sizes, histogram.counts
    grids = [_grid(lengths, counts, GRID.get(len(sizes), 2)) for lengths in sizes]
    rounded = np.stack([g[np.searchsorted(g, s)] for g, s in zip(grids, sizes, strict=True)])
    cells, cell_of = np.unique(rounded, axis=1, return_inverse=True)
    weights = np.bincount(cell_of, counts)
    candidates = np.array(list(itertools.product(*grids))).T
    row_costs = budget.cells(candidates, 1).sum(axis=0)
    # The longest sentence and the most sentences may not fit the budget together.
    row_costs <<= 20 * (budget.cells(candidates, 1) > budget.limits).any(axis=0)
    fits = (cells[:, None, :] <= candidates[:, :, None]).all(axis=0)
    costs = np.where(fits, row_costs[:, None], np.inf)
    # Each shape's last batch is half filler, on average.
    tails = row_costs * budget.preferred(budget.capacity(candidates)) / 2

    def best_addition(chosen: list[int]) -> tuple[float, int]:
        current = costs[chosen].min(axis=0, initial=np.inf)
        totals = np.minimum(costs, current) @ weights + tails + tails[chosen].sum()
        return float(totals.min()), int(totals.argmin())

    total, chosen = np.inf, list[int]()
    while len(chosen) < most and (added := best_addition(chosen))[0] < total:
        total, chosen = added[0], [*chosen, added[1]]
    for _ in range(SWAP_ROUNDS * len(chosen)):
        chosen = [*chosen[1:], best_addition(chosen[1:])[1]]
    used, shape_of = np.unique(costs[chosen].argmin(axis=0)[cell_of], return_inverse=True)
    widths = np.zeros((len(sizes), len(used)), np.int64)
    for width, lengths in zip(widths, sizes, strict=True):  # no wider than their examples need
        np.maximum.at(width, shape_of, lengths)
    widths = widths[:, widths.sum(axis=0).argsort(kind="stable")]
    if (budget.cells(widths, 1) > budget.limits).any():
        raise DataError(
            f"max_shapes={most} needs rows of {budget.cells(widths, 1).max():,} cells, "
            "which is over the budget. Raise max_shapes or max_tokens, or set max_length."
        )
    return Shapes(widths, budget.preferred(budget.capacity(widths)))


def _grid(lengths: Ints, counts: Ints, size: int) -> Ints:
    """Widths spaced by examples, for the crowd, and by ratio, for the long tail."""
    crowd = np.quantile(lengths, np.linspace(0, 1, size), weights=counts, method="inverted_cdf")
    tail = np.geomspace(max(crowd[size // 2], 1), max(lengths.max(), 1), size).round()
    return np.unique(np.append(crowd, tail).astype(np.int64))
