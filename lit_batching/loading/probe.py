"""Finding the largest budget that fits in memory, by trying a plan's worst batches."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from lightning.pytorch import LightningModule

from lit_batching.arrays import Ints
from lit_batching.errors import DataError
from lit_batching.loading.ranks import gather
from lit_batching.loading.serving import make_batch
from lit_batching.loading.trial import Trial
from lit_batching.plan.planner import Planner

if TYPE_CHECKING:
    from lit_batching.loading.datamodule import BudgetDataModule

FIRST_TRY = 256
PRECISION = 1.05  # the search ends when a budget that fits is this close to one that does not
CPU_CEILING = 1 << 15  # a process that outgrows its memory there is killed, not told


def find_max_tokens(
    module: LightningModule, data: "BudgetDataModule[Any, Any]", margin: float = 0.1
) -> int:
    """
    The largest `max_tokens` at which `training_step` and its backward pass fit on the module's
    device, less `margin`, and never below the longest example. Call it on every rank.
    """
    split = data.split("train")
    recipe = replace(data.recipe("train", data.placement()), tensor_tokens={})
    sizes = split.examples.sizes
    floor = max(split.longest(name) for name in sizes.tensors)
    ceiling = floor * -(-split.count // recipe.group)  # one update would hold every example
    ceiling = max(floor, ceiling if module.device.type != "cpu" else min(ceiling, CPU_CEILING))
    # A mixture may draw the longest examples many times, and pack them together.
    longest = np.zeros_like(split.keep)
    longest[[(sizes.cells(name) * split.keep).argmax() for name in sizes.tensors]] = True
    trial = Trial(module, data, data.running_trainer())

    def fits(budget: int) -> bool:
        planner = Planner(sizes, split.keep, replace(recipe, max_tokens=budget))
        batches = planner.heaviest()
        if sizes.flat:
            batches += planner.restricted(longest & split.keep, group=1).heaviest()
        return all(gather(all(survives(planner, rows) for rows in batches)))

    def survives(planner: Planner, rows: Ints) -> bool:
        tokens = int(split.examples.targets[rows].sum())
        return trial.survives(make_batch(data, split, planner, rows, tokens))

    with trial.leaving_no_trace():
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
