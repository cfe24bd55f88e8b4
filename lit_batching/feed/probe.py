"""Finding the largest budget that fits in memory, by trying a plan's worst batches."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from lit_batching.arrays import Ints
from lit_batching.errors import DataError
from lit_batching.feed.feed import Feed
from lit_batching.feed.ranks import Placement, gather
from lit_batching.feed.serving import make_batch
from lit_batching.fields.batch import Batch
from lit_batching.plan.planner import Planner

FIRST_TRY = 256
PRECISION = 1.05  # the search ends when a budget that fits is this close to one that does not
CPU_CEILING = 1 << 15  # a process that outgrows its memory there is killed, not told


def largest_budget(
    feed: Feed[Any],
    place: Placement,
    survives: Callable[[Batch], bool],
    on_cpu: bool,
    margin: float,
) -> int:
    split = feed.split("train")
    recipe = replace(feed.recipe("train", place), tensor_tokens={})
    sizes = split.examples.sizes
    floor = split.longest()
    ceiling = floor * -(-split.count // recipe.group)  # one update would hold every example
    ceiling = max(floor, min(ceiling, CPU_CEILING) if on_cpu else ceiling)
    # A mixture may draw the longest examples many times, and pack them together.
    longest = np.zeros_like(split.keep)
    longest[[(sizes.cells(name) * split.keep).argmax() for name in sizes.tensors]] = True

    def fits(budget: int) -> bool:
        planner = Planner(sizes, split.keep, replace(recipe, max_tokens=budget))
        batches = planner.heaviest()
        if sizes.flat:
            batches += planner.restricted(longest & split.keep, group=1).heaviest()
        return all(gather(all(survives(batch_of(planner, rows)) for rows in batches)))

    def batch_of(planner: Planner, rows: Ints) -> Any:
        tokens = split.examples.targets[rows].sum().item()
        return make_batch(split, planner, rows, tokens)

    if not fits(floor):
        raise DataError(
            f"Even the longest example, of {floor} tokens, does not fit in memory alone. "
            "Set max_length, or use a smaller model."
        )
    good, bad = floor, None
    while good < ceiling and (bad is None or bad > good * PRECISION + 1):
        budget = min(max(2 * good, FIRST_TRY), ceiling) if bad is None else (good + bad) // 2
        good, bad = (budget, bad) if fits(budget) else (good, budget)
    return good if bad is None else max(floor, int(good * (1 - margin)))
