"""Finding the largest budget that fits in memory, by trying a plan's worst batches."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.plugins import Precision
from lightning.pytorch.utilities.seed import isolate_rng

from lit_batching.arrays import Ints
from lit_batching.errors import DataError
from lit_batching.loading.batch import Batch
from lit_batching.loading.ranks import gather
from lit_batching.loading.serving import make_batch
from lit_batching.plan.planner import Planner

if TYPE_CHECKING:
    from lit_batching.loading.datamodule import BudgetDataModule

FIRST_TRY = 256
PRECISION = 1.05  # the search ends when a budget that fits is this close to one that does not
CPU_CEILING = 1 << 15  # a process that outgrows its memory there is killed, not told
RESERVED_COPIES = 3  # of the weights: accumulated gradients, and Adam's two moments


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

    def fits(budget: int) -> bool:
        planner = Planner(sizes, split.keep, replace(recipe, max_tokens=budget))
        return all(gather(all(survives(planner, rows) for rows in planner.heaviest())))

    def survives(planner: Planner, rows: Ints) -> bool:
        tokens = int(split.examples.targets[rows].sum())
        return _survives(module, data, make_batch(data, split, planner, rows, tokens))

    with _untouched(module):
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


def _survives(module: LightningModule, data: "BudgetDataModule[Any, Any]", batch: Batch) -> bool:
    trainer = data.running_trainer()
    precision = trainer.precision_plugin if trainer else Precision()
    weights = [weight for weight in module.parameters() if weight.requires_grad]
    try:
        _reserved = [torch.empty_like(weight) for weight in weights * RESERVED_COPIES]
        with precision.train_step_context():
            output: Any = module.training_step(precision.convert_input(batch).to(module.device), 0)
        loss = output["loss"] if isinstance(output, dict) else output
        torch.autograd.grad(loss, weights, allow_unused=True)  # unlike backward, sets no `.grad`
    except torch.OutOfMemoryError:
        return False
    return True


@contextmanager
def _untouched(module: LightningModule) -> Iterator[None]:
    """Whatever is tried inside logs nothing, and leaves buffers and random state as they were."""
    buffers = [buffer.clone() for buffer in module.buffers()]
    vars(module)["log"] = lambda *_, **__: None
    try:
        with isolate_rng(), torch.enable_grad():
            yield
    finally:
        del vars(module)["log"]
        for buffer, saved in zip(module.buffers(), buffers, strict=True):
            buffer.data.copy_(saved)
        gc.collect()
        torch.cuda.empty_cache()
