"""Settling the training budget, and checking that the training examples can be held to it."""

import logging
import math
from typing import TYPE_CHECKING, Any

from lightning.pytorch import Trainer

from lit_batching.errors import DataError, IdleOption, check_choice
from lit_batching.loading.probe import find_max_tokens
from lit_batching.loading.split import Split, limit_of
from lit_batching.loading.trainer import is_a, is_sharded, set_accumulation

if TYPE_CHECKING:
    from lit_batching.loading.datamodule import BudgetDataModule

log = logging.getLogger("lit_batching")


def check_trainer(data: "BudgetDataModule[Any, Any]", trainer: Trainer) -> None:
    """Refuses what this Trainer would ignore, or get wrong."""
    if is_a(trainer.strategy, "DeepSpeedStrategy"):
        raise DataError(
            "DeepSpeed scales and accumulates losses by rules of its own, so loss_scale would be "
            "wrong. Shard the model with ModelParallelStrategy (FSDP2) instead."
        )
    place = data.placement()
    if data.num_replicas and (data.rank, data.num_replicas) != (place.rank, place.ranks):
        raise DataError("A Trainer knows its own ranks. Leave `rank` and `num_replicas` out.")
    if trainer.state.fn != "fit":
        return
    if data.tokens_per_update and not trainer.lightning_module.automatic_optimization:
        raise DataError(
            "With manual optimisation your step decides when to update, so tokens_per_update "
            "cannot. Tell the DataModule how often that is, with accumulate_grad_batches."
        )
    if data.max_tokens == "auto" and is_sharded(trainer):
        raise DataError("max_tokens=auto cannot try a sharded model's memory. Give a number.")


def settle_accumulation(data: "BudgetDataModule[Any, Any]", trainer: Trainer) -> None:
    """Gives the Trainer any accumulation that the DataModule asks for, once the budget is known."""
    undecided = data.max_tokens == "auto" and data.found_budget is None and data.tokens_per_update
    given = "accumulate_grad_batches" if data.accumulate_grad_batches > 1 else None
    option = "tokens_per_update" if data.tokens_per_update else given
    acts = trainer.lightning_module.automatic_optimization and not undecided
    set_accumulation(trainer, data.accumulation(data.placement().ranks), option if acts else None)


def settle_budget(data: "BudgetDataModule[Any, Any]") -> None:
    """Before anything is planned: find `auto`, and from the budget the accumulation."""
    trainer = data.running_trainer()
    if trainer is None or trainer.state.fn != "fit" or data.max_tokens != "auto":
        return
    if data.found_budget is None:
        found = find_max_tokens(trainer.lightning_module, data)
        if data.tokens_per_update:
            share = data.tokens_per_update / data.placement().ranks
            found = _even_share(found, share, data.split("train"))
        data.found_budget = found
        log.info("max_tokens=auto came to %d", found)
    if data.tokens_per_update:
        settle_accumulation(data, trainer)


def _even_share(budget: int, share: float, split: Split[Any]) -> int:
    """The largest budget up to this one that divides a rank's share evenly and drops nothing."""
    longest = max(map(split.longest, split.examples.sizes.tensors))
    return max(longest, int(share / math.ceil(share / budget)))


def check_training(data: "BudgetDataModule[Any, Any]", split: Split[Any], resumed: bool) -> None:
    sizes = split.examples.sizes
    for name in data.tensor_budgets:
        check_choice("a key of max_tokens", name, sizes.tensors)
    packed = len(sizes.flat) == len(sizes.lengths) and data.budget
    if data.max_shapes and (sizes.nested or (sizes.flat and not packed) or not data.can_fill()):
        raise DataError(f"These batches of {data} have no fixed shape. Leave max_shapes out.")
    if packed and data.order in ("fairseq", "pool"):
        raise IdleOption("order", f"order={data.order} sorts, and packs are random mixes.")
    if packed and data.batch_size_multiple > 1:
        raise IdleOption("batch_size_multiple", "A pack has as many examples as fill it.")
    if data.max_attention and sizes.flat:
        raise DataError("max_attention bounds padded batches, and these are not. Leave it out.")
    for name in sizes.tensors if resumed else ():
        limit, longest = limit_of(name, data.cell_limits), split.longest(name)
        if limit and longest > limit:
            raise DataError(
                f"The checkpoint's length limit admits examples of {longest} tokens, and a "
                f"budget of {limit} would drop them. Resume with max_tokens={longest} or more."
            )
