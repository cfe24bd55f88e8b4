"""Dealing batches into updates, so that every rank has as many steps and about as much work."""

from collections.abc import Callable
from functools import partial

import numpy as np

from lit_batching.arrays import Ints
from lit_batching.plan.budget import Budget
from lit_batching.plan.cut import Runs, cut
from lit_batching.plan.recipe import Recipe

# What one more batch is worth in padding, as a share of the budget. Where few examples share a
# size, an early cut is the only way to avoid padding, so it comes cheaper.
STEP_COST, SPARSE_STEP_COST, SPARSE_BELOW = 0.15, 0.08, 16
FULLER_STEP_COSTS = (0.12, 0.25, 0.5, 1.0)
FEW_BATCHES = 400  # below this, a handful of light batches makes ranks wait noticeably
JITTER = 0.02  # how far costs may differ and still count as alike


def cut_into_groups(runs: Runs, budget: Budget, recipe: Recipe) -> Ints:
    """Cuts whose batches fill whole updates. Of a few ways to get there, the quickest to train."""
    tight, group = recipe.order == "tight", recipe.group
    step_cost = SPARSE_STEP_COST if runs.counts.mean() < SPARSE_BELOW else STEP_COST
    cuts = cut(runs, budget, step_cost if tight else 0)
    if group == 1 or (recipe.drop_last and len(cuts) > group):
        return cuts
    costs = partial(runs.costs, budget=budget)
    split = partial(split_to_multiple, group=group, multiple=budget.multiple)
    if budget.rows_only or len(cuts) > FEW_BATCHES:
        return split(cuts, priority=costs)

    def duration(cuts: Ints) -> float:
        heaviest = np.sort(costs(cuts))[::-group]
        return float(heaviest.sum() + STEP_COST * budget.max_tokens * len(heaviest))

    fuller = [cut(runs, budget, cost) for cost in FULLER_STEP_COSTS if tight]
    priorities: list[Callable[[Ints], Ints]] = [costs, lambda cuts: -costs(cuts)]
    return min(
        (split(way, priority=p) for way in [cuts, *fuller] for p in priorities), key=duration
    )


def split_to_multiple(
    cuts: Ints, *, group: int, priority: Callable[[Ints], Ints], multiple: int = 1
) -> Ints:
    """Halve batches, lowest `priority` first, until they fill whole groups, if they can."""
    missing = -(len(cuts) - 1) % group
    if len(cuts) - 1 + missing > cuts[-1]:
        return cuts
    while missing:
        rows = np.diff(cuts)
        queue = np.argsort(priority(cuts), kind="stable")
        chosen = queue[rows[queue] > 1][:missing]
        half = rows[chosen] // 2
        half = np.where(rows[chosen] > multiple, np.maximum(half - half % multiple, multiple), half)
        cuts = np.sort(np.append(cuts, cuts[chosen] + half))
        missing -= len(chosen)
    return cuts


def split_tail(cuts: Ints, group: int) -> Ints:
    """Fill whole groups by splitting the last packs alone, unless they have too few examples."""
    for first in ((len(cuts) - 1) // group * group, 0):
        tail = split_to_multiple(cuts[first:] - cuts[first], group=group, priority=largest_first)
        if (len(tail) - 1) % group == 0:
            return np.append(cuts[:first], tail + cuts[first])
    return cuts


def largest_first(cuts: Ints) -> Ints:
    return -np.diff(cuts)


def deal(costs: Ints, group: int, rng: np.random.Generator) -> Ints:
    """
    A random order of batches in which each `group` have about the same cost. Cost says little
    about length, so an update mixes lengths; the jitter parts batches of identical shape.
    """
    alike = np.argsort(costs * (1 + JITTER * rng.random(len(costs))), kind="stable")
    whole = len(costs) - len(costs) % group
    updates = rng.permuted(rng.permutation(alike[:whole].reshape(-1, group)), axis=1)
    return np.append(updates, alike[whole:])
