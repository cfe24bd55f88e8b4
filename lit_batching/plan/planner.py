"""
The plan: a sequence of slots, each of a size class, cut into batches once. Every epoch puts other
examples into the slots and deals the batches anew, so the number of batches never changes.
"""

import numpy as np

from lit_batching.arrays import Bools, Ints
from lit_batching.plan.batches import Batches
from lit_batching.plan.budget import Budget
from lit_batching.plan.cut import Runs
from lit_batching.plan.deal import cut_into_groups, deal, split_tail
from lit_batching.plan.histogram import Histogram
from lit_batching.plan.pack import pack
from lit_batching.plan.recipe import Recipe
from lit_batching.plan.redraw import trade
from lit_batching.plan.sizes import Sizes
from lit_batching.plan.tight import tight_walk


class Planner:
    """Plans the examples that `keep` marks, of which there must be one at least."""

    def __init__(self, sizes: Sizes, keep: Bools, recipe: Recipe, draw: int = 0) -> None:
        self.sizes, self.keep, self.recipe = sizes, keep, recipe
        self.budget = budget = Budget(sizes, recipe)
        rng = np.random.default_rng([recipe.seed, draw, 0])
        if recipe.drop_last and budget.rows_only:
            keep = self._without_remainder(rng)
        self._histogram = Histogram(sizes, keep)
        self._walk: Ints = np.arange(len(self._histogram.counts))  # by source, then target
        self._slots: Ints | None = None
        self._packs = budget.packs and recipe.order != "file"
        runs, self.cuts = self._pack(keep, rng) if self._packs else self._cut(keep, rng)
        self._peaks = runs.peaks(self.cuts)
        self._costs = runs.costs(self.cuts, budget)

    def __len__(self) -> int:
        """Batches an epoch, over all ranks."""
        return len(self._costs) - self.left_out

    @property
    def left_out(self) -> int:
        """Batches that no whole update has room for."""
        return len(self._costs) % self.recipe.group if self.recipe.training else 0

    def epoch(self, epoch: int) -> Batches:
        if self.budget.rows_only and epoch:
            # Without a token budget, any draw has the same number of batches.
            return Planner(self.sizes, self.keep, self.recipe, draw=epoch)._draw(epoch)
        return self._draw(epoch)

    def _without_remainder(self, rng: np.random.Generator) -> Bools:
        kept = np.flatnonzero(self.keep)
        update = self.budget.full_rows * self.recipe.group
        remainder = len(kept) % update if len(kept) > update else 0
        keep = self.keep.copy()
        if self.recipe.order != "file":
            kept = rng.permutation(kept)
        keep[kept[len(kept) - remainder :]] = False
        return keep

    def _cut(self, keep: Bools, rng: np.random.Generator) -> tuple[Runs, Ints]:
        histogram, order = self._histogram, self.recipe.order
        if order == "tight":
            self._walk = tight_walk(histogram.sizes, histogram.counts, self.budget)
        if order in ("tight", "fairseq"):
            runs = Runs(histogram.sizes[:, self._walk], histogram.counts[self._walk])
        else:
            rows = (
                np.flatnonzero(keep) if order == "file" else rng.permutation(np.flatnonzero(keep))
            )
            runs = self._lay_out(self._sort_pools(rows) if order == "pool" else rows)
        return runs, cut_into_groups(runs, self.budget, self.recipe)

    def _pack(self, keep: Bools, rng: np.random.Generator) -> tuple[Runs, Ints]:
        rows = rng.permutation(np.flatnonzero(keep))
        cuts = pack(rows, self.sizes.of(rows), self.budget)
        whole = self.recipe.drop_last and len(cuts) > self.recipe.group
        return self._lay_out(rows), cuts if whole else split_tail(cuts, self.recipe.group)

    def _lay_out(self, rows: Ints) -> Runs:
        """A slot for each of these examples. `_slots` lists them class by class, or as they are."""
        by_class = self.recipe.order != "file"
        self._slots = np.argsort(self._histogram.classes[rows], kind="stable") if by_class else rows
        return Runs(self.sizes.of(rows), np.ones(len(rows), np.int8))

    def _sort_pools(self, rows: Ints) -> Ints:
        histogram = self._histogram
        largest = self.budget.cells(histogram.sizes, 1).max(axis=0)
        rank = np.argsort(np.argsort(largest, kind="stable"))[histogram.classes[rows]]
        pool = np.arange(len(rows)) // self.recipe.pool_size
        # Alternating directions, so that a batch across two pools is still of one length.
        return rows[np.lexsort((np.where(pool % 2, -rank, rank), pool))]

    def _draw(self, epoch: int) -> Batches:
        rng = np.random.default_rng([self.recipe.seed, epoch, 1])
        if self.recipe.order == "file":
            assert self._slots is not None
            order = np.arange(len(self)) if self.recipe.drop_last else self._whole_updates(rng)
            return Batches(self._slots, self.cuts, order)
        rows = self._histogram.shuffled_within(self._walk, rng)
        if self._slots is not None:
            rows[self._slots] = rows.copy()
        if epoch and not self.sizes.flat:
            trade(rows, self.cuts, self._peaks, self.sizes, rng)
        dealt, group = self._whole_updates(rng), self.recipe.group
        # Packs are alike but for the last update's, which stay last.
        mixed = dealt[:-group] if self._packs and self.recipe.training else dealt
        mixed[:] = mixed[deal(self._costs[mixed], group, rng)]
        return Batches(rows, self.cuts, dealt)

    def _whole_updates(self, rng: np.random.Generator) -> Ints:
        """The batches to deal: all, less a random few if they cannot fill the last update."""
        batches = np.arange(len(self._costs))
        if not self.left_out:
            return batches
        spare = batches if self.recipe.drop_last else np.flatnonzero(np.diff(self.cuts) == 1)
        return np.delete(batches, rng.choice(spare, self.left_out, replace=False))
