"""Agreeing with a Trainer on the budget and the accumulation."""

import math
from typing import Any

from lightning.pytorch import LightningModule, Trainer

from lit_batching.errors import DataError
from lit_batching.feed.feed import Feed
from lit_batching.feed.options import BatchingOptions
from lit_batching.feed.probe import largest_budget
from lit_batching.feed.ranks import Placement
from lit_batching.lightning.trainer import is_a, is_sharded, running, set_accumulation
from lit_batching.lightning.trial import Trial


def find_max_tokens(module: LightningModule, data: Any, margin: float = 0.1) -> int:
    """
    The largest `max_tokens` at which `training_step` and its backward pass fit on the module's
    device, less `margin`, and never below the longest example. Call it on every rank.
    """
    trial, on_cpu = Trial(module, data, running(data.trainer)), module.device.type == "cpu"
    with trial.leaving_no_trace():
        return largest_budget(data.feed, data._placement(), trial.survives, on_cpu, margin)


def even_share(budget: int, feed: Feed[Any], ranks: int) -> int:
    """The largest budget up to this one that divides a rank's share evenly and drops nothing."""
    if not feed.options.tokens_per_update:
        return budget
    split, share = feed.split("train"), feed.options.tokens_per_update / ranks
    return max(split.longest(), int(share / math.ceil(share / budget)))


def check_trainer(options: BatchingOptions, place: Placement, trainer: Trainer) -> None:
    """Refuses what this Trainer would ignore, or get wrong."""
    if is_a(trainer.strategy, "DeepSpeedStrategy"):
        raise DataError(
            "DeepSpeed scales and accumulates losses by rules of its own, so loss_scale would be "
            "wrong. Shard the model with ModelParallelStrategy (FSDP2) instead."
        )
    if options.num_replicas and (options.rank, options.num_replicas) != (place.rank, place.ranks):
        raise DataError("A Trainer knows its own ranks. Leave `rank` and `num_replicas` out.")
    if trainer.state.fn != "fit":
        return
    if options.tokens_per_update and not trainer.lightning_module.automatic_optimization:
        raise DataError(
            "With manual optimisation your step decides when to update, so tokens_per_update "
            "cannot. Tell the DataModule how often that is, with accumulate_grad_batches."
        )
    if options.max_tokens == "auto" and is_sharded(trainer):
        raise DataError("max_tokens=auto cannot try a sharded model's memory. Give a number.")


def settle_accumulation(feed: Feed[Any], ranks: int, trainer: Trainer) -> None:
    """Gives the Trainer any accumulation that the DataModule asks for, once the budget is known."""
    options = feed.options
    given = "accumulate_grad_batches" if options.accumulate_grad_batches > 1 else None
    option = "tokens_per_update" if options.tokens_per_update else given
    waits = feed.is_undecided and options.tokens_per_update
    acts = trainer.lightning_module.automatic_optimization and not waits
    set_accumulation(trainer, feed.accumulation(ranks), option if acts else None)
