"""
The plan: a sequence of slots, each of a size class, cut into batches once. Every epoch puts other
examples into the slots and deals the batches anew, so the number of batches never changes.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from lit_batching.arrays import Bools, Ints
from lit_batching.plan import arrange
from lit_batching.plan.batches import Batches
from lit_batching.plan.budget import Budget
from lit_batching.plan.deal import deal
from lit_batching.plan.histogram import Histogram
from lit_batching.plan.recipe import Recipe
from lit_batching.plan.redraw import trade
from lit_batching.plan.shapes import Shape, Shapes, choose_shapes
from lit_batching.plan.sizes import Sizes


class Planner:
    """Plans the examples that `keep` marks, of which there must be one at least."""

    def __init__(
        self, sizes: Sizes, keep: Bools, recipe: Recipe, draw: int = 0, shapes: Shapes | None = None
    ) -> None:
        self.sizes, self.keep, self.recipe, self.shapes = sizes, keep, recipe, shapes
        self.budget = budget = Budget(sizes, recipe)
        rng = np.random.default_rng([recipe.seed, draw, 0])
        # With a fixed number of rows and nothing else, any draw has the same number of batches.
        self._replans = budget.rows_only and not recipe.max_shapes
        if recipe.drop_last and self._replans:
            keep = self._without_remainder(rng)
        self._histogram = histogram = Histogram(sizes, keep)
        if recipe.max_shapes and not budget.packs:
            self.shapes = shapes or choose_shapes(histogram, budget, recipe.max_shapes)
            self._plan = arrange.by_shape(histogram, self.shapes, recipe)
        # Evaluation sorts packs too, since a decoder pads their rows to the longest.
        elif recipe.order in ("tight", "fairseq") and not (budget.packs and recipe.training):
            self._plan = arrange.by_size(histogram, budget, recipe)
        else:
            self._plan = arrange.in_sequence(histogram, budget, recipe, rng)
        self.cuts = self._plan.cuts
        self._peaks = self._plan.runs.peaks(self.cuts)
        self._costs = self._plan.runs.costs(self.cuts, budget)

    def __len__(self) -> int:
        """Batches an epoch, over all ranks."""
        return len(self._costs) - self.left_out

    @property
    def left_out(self) -> int:
        """Batches that no whole update has room for."""
        return len(self._costs) % self.recipe.group if self.recipe.training else 0

    def epoch(self, epoch: int) -> Batches:
        if self._replans and epoch:
            return Planner(self.sizes, self.keep, self.recipe, draw=epoch)._draw(epoch)
        return self._draw(epoch)

    def restricted(self, keep: Bools, group: int) -> "Planner":
        """A plan of some of these examples, in the same fixed shapes."""
        recipe = replace(self.recipe, group=group)
        if recipe.max_shapes and self.budget.packs:
            recipe = replace(recipe, batch_size=self._most_rows)
        return Planner(self.sizes, keep, recipe, shapes=self.shapes)

    def shape(self, rows: Ints) -> Shape:
        """With `max_shapes`: the shape that the batch of these examples is held to."""
        if self.shapes:
            chosen = self.shapes.cheapest(self.sizes.of(rows[:1]))[0]
            count, widths = self.shapes.rows[chosen], self.shapes.widths[:, chosen]
            longest, widths = widths, widths.copy()
            widths[self.budget.flat] *= count
        else:
            count, widths = self._most_rows, self.budget.limits[:, 0]
            longest = self._histogram.sizes.max(axis=1)
        named = (dict(zip(self.sizes.lengths, n.tolist(), strict=True)) for n in (widths, longest))
        return Shape(int(count), *named)

    def heaviest(self) -> list[Ints]:
        """
        The batches with the most cells (of each tensor, and in all), attention and rows. Their
        examples repeat until they are full, as a batch of another plan with this budget may be.
        """
        rows, drawn = np.diff(self.cuts), self.epoch(0).rows
        cells = self.budget.cells(self._peaks, rows, self._plan.runs.totals(self.cuts))
        measures = [*cells, self._costs, rows * self._peaks.max(axis=0) ** 2.0, rows]
        batches = sorted({int(measure.argmax()) for measure in measures})
        return [self._topped_up(drawn[self.cuts[i] : self.cuts[i + 1]]) for i in batches]

    def _topped_up(self, rows: Ints) -> Ints:
        if self.recipe.max_shapes:
            return rows  # filler does it
        repeated = np.resize(rows, self.budget.capacity(self.sizes.of(rows)).max())
        return repeated[: self.budget.fit(self.sizes.of(repeated))[0]]

    @cached_property
    def _most_rows(self) -> int:
        return int(np.diff(self.cuts).max())

    def _without_remainder(self, rng: np.random.Generator) -> Bools:
        kept = np.flatnonzero(self.keep)
        update = self.budget.full_rows * self.recipe.group
        remainder = len(kept) % update if len(kept) > update else 0
        if self.recipe.order != "file":
            kept = rng.permutation(kept)
        keep = self.keep.copy()
        keep[kept[len(kept) - remainder :]] = False
        return keep

    def _draw(self, epoch: int) -> Batches:
        recipe, rng = self.recipe, np.random.default_rng([self.recipe.seed, epoch, 1])
        if recipe.order == "file":
            order = np.arange(len(self)) if recipe.drop_last else self._whole_updates(rng)
            return Batches(np.flatnonzero(self._histogram.kept), self.cuts, order)
        rows = self._histogram.shuffled_within(self._plan.ranks, rng)
        if self._plan.slots is not None:
            rows[self._plan.slots] = rows.copy()
        if epoch and not self.sizes.flat and not self.shapes:
            trade(rows, self.cuts, self._peaks, self.sizes, rng)
        dealt = self._whole_updates(rng)
        # Packs are alike but for the last update's, which stay last.
        mixed = dealt[: -recipe.group] if self.budget.packs and recipe.training else dealt
        mixed[:] = mixed[deal(self._costs[mixed], recipe.group, rng)]
        return Batches(rows, self.cuts, dealt)

    def _whole_updates(self, rng: np.random.Generator) -> Ints:
        """The batches to deal: all, less a random few if they cannot fill the last update."""
        batches = np.arange(len(self._costs))
        if not self.left_out:
            return batches
        spare = batches if self.recipe.drop_last else np.flatnonzero(np.diff(self.cuts) == 1)
        return np.delete(batches, rng.choice(spare, self.left_out, replace=False))
