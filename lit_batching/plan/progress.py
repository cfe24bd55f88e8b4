"""How far an epoch has come, and its remaining batches under the same or another recipe."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from lit_batching.arrays import Bools, offsets_of
from lit_batching.plan.batches import Batches
from lit_batching.plan.deal import largest_first, split_to_multiple
from lit_batching.plan.mixed import MixedPlanner
from lit_batching.plan.planner import Planner
from lit_batching.plan.recipe import Recipe
from lit_batching.plan.sizes import Sizes

Plan = Planner | MixedPlanner


@dataclass(frozen=True)
class Leg:
    """A stretch of an epoch under one recipe: `done` batches, counted over all `ranks`."""

    recipe: Recipe
    ranks: int
    done: int = 0
    flat: tuple[str, ...] | None = None
    """The dimensions that were packed. A state without it is taken to have the present ones."""

    def sizes(self, present: Sizes) -> Sizes:
        return present if self.flat is None else replace(present, flat=tuple(self.flat))


@dataclass(frozen=True)
class Progress:
    """Enough to replay which examples an epoch has served, however large the corpus."""

    epoch: int = 0
    legs: tuple[Leg, ...] = ()
    finished: bool = False

    def after(self, done: int, finished: bool) -> "Progress":
        *earlier, last = self.legs
        return Progress(self.epoch, (*earlier, replace(last, done=done)), finished)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_dict(state: dict[str, Any]) -> "Progress":
        legs = (Leg(**leg | {"recipe": Recipe(**leg["recipe"])}) for leg in state["legs"])
        return Progress(state["epoch"], tuple(legs), state["finished"])


def resume(progress: Progress, plan: Plan, ranks: int) -> tuple[Progress, Batches]:
    """The progress with a last leg that suits this plan, and all of that leg's batches."""
    if isinstance(plan, Planner):
        return _resume(
            progress, plan, lambda leg: Planner(leg.sizes(plan.sizes), plan.keep, leg.recipe), ranks
        )
    # A mixture finishes the draws that its epoch began with, whatever the seed is now.
    epoch = progress.epoch
    seed = next((leg.recipe for leg in progress.legs if leg.done), plan.recipe).seed

    def replan(leg: Leg) -> Planner:
        return MixedPlanner(leg.sizes(plan.sizes), plan.mix, leg.recipe).of_epoch(epoch, seed)

    planner = plan.of_epoch(epoch, seed)
    progress, batches = _resume(progress, planner, replan, ranks)
    return progress, planner.as_examples(batches)


def _resume(
    progress: Progress, planner: Planner, replan: Callable[[Leg], Planner], ranks: int
) -> tuple[Progress, Batches]:
    legs = [leg for leg in progress.legs if leg.done]
    # An epoch's first leg depends on the recipe alone, so 4 ranks x 1 can go on as 2 x 2.
    same = (
        legs
        and legs[-1].recipe == planner.recipe
        and legs[-1].sizes(planner.sizes).flat == planner.sizes.flat
        and (len(legs) == 1 or legs[-1].ranks == ranks)
    )
    done = legs.pop().done if same and legs[-1].done % ranks == 0 else 0
    legs.append(Leg(planner.recipe, ranks, done, planner.sizes.flat))

    unseen: Bools | None = None
    for leg in legs[:-1]:
        earlier = replan(leg)
        served = _deal_leg(earlier, progress.epoch, unseen, leg.ranks).examples(slice(leg.done))
        unseen = planner.keep.copy() if unseen is None else unseen
        unseen[served] = False
    return Progress(progress.epoch, tuple(legs)), _deal_leg(planner, progress.epoch, unseen, ranks)


def _deal_leg(planner: Planner, epoch: int, unseen: Bools | None, ranks: int) -> Batches:
    """Never more batches than a whole epoch has, since Lightning has fixed that length."""
    if unseen is None:
        return planner.epoch(epoch)
    if unseen.sum() < ranks:
        return Batches.none()
    rest = planner.restricted(unseen, ranks)
    if len(rest) <= len(planner):
        return rest.epoch(epoch)
    return _thinned(planner.epoch(epoch), unseen, ranks)


def _thinned(whole: Batches, unseen: Bools, ranks: int) -> Batches:
    """A whole epoch's batches less their seen examples, for when few have been seen."""
    rows = whole.examples(slice(None))
    cuts = np.unique(offsets_of(whole.sums(unseen.view(np.int8))))
    cuts = split_to_multiple(cuts, group=ranks, priority=largest_first)
    return Batches(rows[unseen[rows]], cuts, np.arange((len(cuts) - 1) // ranks * ranks))
