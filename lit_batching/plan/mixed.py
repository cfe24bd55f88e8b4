"""Plans for several corpora: mixed in training, and a corpus a batch in evaluation."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from lit_batching.arrays import Ints, offsets_of
from lit_batching.plan.batches import Batches
from lit_batching.plan.cut import cut
from lit_batching.plan.deal import largest_first, split_to_multiple
from lit_batching.plan.mix import Mix
from lit_batching.plan.planner import Planner
from lit_batching.plan.recipe import Recipe
from lit_batching.plan.shapes import Shape
from lit_batching.plan.sizes import Sizes

log = logging.getLogger("lit_batching")

TRIAL_EPOCHS = 3
SPARE_DEVIATIONS = 4
SPARE_SHARE = 0.005


class MixedPlanner:
    """
    Other draws need another number of batches, and Lightning needs one length. So an epoch has
    a few more batches than its draws should need, and halves its heaviest to fill them.
    """

    def __init__(self, sizes: Sizes, mix: Mix, recipe: Recipe) -> None:
        self.sizes, self.mix, self.recipe = sizes, mix, recipe
        first = DrawPlanner(self, mix.draws(recipe.seed, 0))
        stretches = mix.stretches(recipe.seed, 0)
        self._constant = None if len(stretches) else first
        self._length: int | None = None
        self._usual_length, self.left_out = len(first), first.left_out
        if len(stretches) and (recipe.max_shapes or not first.budget.rows_only):
            self._length = self._ample_length(first, stretches)

    def __len__(self) -> int:
        return self._length or self._usual_length

    def epoch(self, epoch: int) -> Batches:
        planner = self.of_epoch(epoch, self.recipe.seed)
        return planner.as_examples(planner.epoch(epoch))

    def of_epoch(self, epoch: int, seed: int) -> "DrawPlanner":
        """The plan of what this epoch draws under this seed."""
        if self._constant is not None:
            return self._constant
        draws = self.mix.draws(seed, epoch)
        planner = DrawPlanner(self, draws, epoch, self._length)
        if self._length and planner.left_out and self.recipe.order != "tight":
            return DrawPlanner(self, draws, epoch, self._length, "tight")  # rather than lose any
        return planner

    def shape(self, rows: Ints) -> Shape:
        return self.whole.shape(rows)

    @cached_property
    def whole(self) -> Planner:
        """A plan of every example, whose fixed shapes suit any epoch."""
        keep = np.zeros(len(self.sizes), bool)
        keep[np.concatenate(self.mix.members)] = True
        return Planner(self.sizes, keep, self.recipe)

    def _ample_length(self, first: "DrawPlanner", stretches: Ints) -> int:
        seed, group = self.recipe.seed, self.recipe.group
        trials = (DrawPlanner(self, self.mix.draws(seed, e), e) for e in range(1, TRIAL_EPOCHS))
        needed = max(first.needed, *(trial.needed for trial in trials))
        fills = 1 / first.budget.capacity(self.sizes.of(stretches))  # each draw's part of a batch
        deviation = fills.std() * math.sqrt(len(fills))
        ample = needed * (1 + SPARE_SHARE) + SPARE_DEVIATIONS * deviation + 1
        if self.recipe.order in ("random", "file"):  # where chance decides the padding too
            ample += math.sqrt(needed)
        return min(math.ceil(ample / group), len(self.mix) // group) * group


class DrawPlanner(Planner):
    """Plans one epoch's `draws` as if each were an example, in `length` batches if given."""

    def __init__(
        self,
        mixed: MixedPlanner,
        draws: Ints,
        epoch: int = 0,
        length: int | None = None,
        order: str | None = None,
    ) -> None:
        recipe, shapes = mixed.recipe, None
        lengths = {name: sizes[draws] for name, sizes in mixed.sizes.lengths.items()}
        if recipe.max_shapes and (shapes := mixed.whole.shapes) is None:
            recipe = replace(recipe, batch_size=mixed.shape(draws).rows)  # of packs
        if length:
            recipe = replace(recipe, group=1, order=order or recipe.order)
        sizes = replace(mixed.sizes, lengths=lengths)
        super().__init__(sizes, np.ones(len(draws), bool), recipe, epoch, shapes)
        self.draws, self.recipe, self._length = draws, mixed.recipe, length
        self.needed = len(self.cuts) - 1
        if length:
            self._recut(length)

    @property
    def left_out(self) -> int:
        return len(self.cuts) - 1 - self._length if self._length else super().left_out

    def as_examples(self, batches: Batches) -> Batches:
        return replace(batches, rows=self.draws[batches.rows])

    def _recut(self, length: int) -> None:
        runs, budget, cuts = self._plan.runs, self.budget, self.cuts
        if self.needed > length and not (self.shapes or budget.packs):
            cuts = cut(runs, budget)  # as full as they go, whatever the padding
        if len(cuts) - 1 < length:
            cuts = split_to_multiple(
                cuts,
                group=length,
                priority=lambda cuts: -runs.costs(cuts, budget),
                multiple=budget.multiple,
            )
        self.cuts, self._peaks, self._costs = cuts, runs.peaks(cuts), runs.costs(cuts, budget)

    def _whole_updates(self, rng: np.random.Generator) -> Ints:
        if not self._length or not self.left_out:
            return super()._whole_updates(rng)
        rows = np.diff(self.cuts)
        smallest = np.argsort(rows + rng.random(len(rows)))[: self.left_out]
        log.warning(
            "%d of this epoch's %d draws are left out: they do not fit its %d batches.",
            *(rows[smallest].sum(), len(self.draws), self._length),
        )
        return np.delete(np.arange(len(rows)), smallest)


class SeparatePlanner(Planner):
    """Evaluation batches that each hold one corpus's `members`, in one fixed order."""

    def __init__(self, sizes: Sizes, members: Sequence[Ints], recipe: Recipe) -> None:
        keep, rows, counts = np.zeros(len(sizes), bool), [], []
        for own in filter(len, members):
            keep[own] = True
            own_sizes = replace(sizes, lengths={k: v[own] for k, v in sizes.lengths.items()})
            batches = Planner(own_sizes, keep[own], replace(recipe, group=1)).epoch(0)
            rows.append(own[batches.rows])
            counts.append(np.diff(batches.cuts))
        super().__init__(sizes, keep, recipe)
        cuts = offsets_of(np.concatenate(counts))
        cuts = split_to_multiple(cuts, group=recipe.group, priority=largest_first)
        order: Ints = np.arange(len(cuts) - 1)
        if recipe.order != "file":
            order = np.random.default_rng(recipe.seed).permutation(order)
        self._batches = Batches(np.concatenate(rows), cuts, order)

    def __len__(self) -> int:
        return len(self._batches)

    def epoch(self, epoch: int) -> Batches:
        return self._batches
