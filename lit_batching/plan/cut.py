"""Cutting a sequence of examples into batches that fit the budget."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lit_batching.arrays import Ints, offsets_of
from lit_batching.plan.budget import Budget


@dataclass(frozen=True)
class Runs:
    """A sequence of examples as runs of equal size: `counts[i]` examples of `sizes[:, i]`."""

    sizes: Ints
    counts: Ints

    @cached_property
    def offsets(self) -> Ints:
        return offsets_of(self.counts)

    def peaks(self, cuts: Ints) -> Ints:
        """(dimensions, batches): the longest sizes between consecutive cuts."""
        first = np.searchsorted(self.offsets, cuts[:-1], "right") - 1
        last = np.searchsorted(self.offsets, cuts[1:], "left") - 1
        # reduceat covers the runs before the next batch's first, which the two may share.
        before = np.maximum.reduceat(self.sizes, first, axis=1)
        peaks: Ints = np.maximum(before, self.sizes[:, last])
        return peaks

    def totals(self, cuts: Ints) -> Ints:
        """(dimensions, batches): the summed sizes between consecutive cuts."""
        run = np.searchsorted(self.offsets, cuts, "right").clip(max=len(self.counts)) - 1
        through = np.cumsum(self.sizes * self.counts, axis=1, dtype=np.int64)[:, run]
        totals: Ints = np.diff(through - self.sizes[:, run] * (self.offsets[run + 1] - cuts))
        return totals

    def costs(self, cuts: Ints, budget: Budget) -> Ints:
        """The cells of each batch, padding included."""
        totals = self.totals(cuts) if budget.flat else None
        costs: Ints = budget.cells(self.peaks(cuts), np.diff(cuts), totals).sum(axis=0)
        return costs


def cut(runs: Runs, budget: Budget, step_cost: float = 0) -> Ints:
    """
    The offsets of consecutive batches. Each is as large as fits or, given a `step_cost`, ends
    early where that saves more padding than this share of the budget.
    """
    if budget.rows_only:
        count = int(runs.offsets[-1])
        return np.append(np.arange(0, count, budget.full_rows), count)
    # A long run yields identical batches. Set them aside, so that the loop is short on any corpus.
    capacity = budget.capacity(runs.sizes)
    full = budget.preferred(capacity)
    spare = np.maximum(runs.counts - capacity - budget.multiple, 0) // full
    rest = Runs(runs.sizes, runs.counts - spare * full)
    rows = _batch_rows(rest, budget, step_cost)
    places = np.searchsorted(offsets_of(rows), rest.offsets[:-1])
    return offsets_of(np.insert(rows, np.repeat(places, spare), np.repeat(full, spare)))


def _batch_rows(runs: Runs, budget: Budget, step_cost: float) -> Ints:
    """One turn of the loop for each batch."""
    # No batch has more rows than its first example allows, if that had the least of flat sizes.
    lightest = runs.sizes.copy()
    lightest[budget.flat] = lightest[budget.flat].min(axis=1, keepdims=True)
    reach = np.repeat(budget.capacity(lightest), runs.counts)
    sizes, count = np.repeat(runs.sizes, runs.counts, axis=1), len(reach)
    if step_cost:
        real = offsets_of(np.repeat(budget.cells(runs.sizes, 1).sum(axis=0), runs.counts)).astype(
            float
        )
    overhead = step_cost * budget.max_tokens
    batches, at = [], 0
    while at < count:
        rows, cells = budget.fit(sizes[:, at : at + reach.item(at)])
        if step_cost and rows > 1:
            efficiency = (real[at + 1 : at + rows + 1] - real.item(at)) / (cells[:rows] + overhead)
            best = int(efficiency.argmax()) + 1
            # The very last examples would need a batch of their own, which must pay off too.
            if efficiency[best - 1] and (at + rows < count or _saves(cells, best, rows) > overhead):
                rows = best
        if rows > budget.multiple > 1 and at + rows < count:
            rows -= rows % budget.multiple
        batches.append(rows)
        at += rows
    return np.array(batches)


def _saves(cells: Ints, early: int, rows: int) -> float:
    """The padding that the first `early` rows avoid in a batch of their own."""
    return float(cells[rows - 1] * early / rows - cells[early - 1])
