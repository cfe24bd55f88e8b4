"""Settling the training budget, and checking that the training examples can be held to it."""

import logging
import math
from typing import TYPE_CHECKING, Any

from lit_batching.errors import DataError, check_choice
from lit_batching.loading.probe import find_max_tokens
from lit_batching.loading.split import Split, limit_of

if TYPE_CHECKING:
    from lit_batching.loading.datamodule import BudgetDataModule

log = logging.getLogger("lit_batching")


def settle_budget(data: "BudgetDataModule[Any, Any]") -> None:
    """Before anything is planned: find `auto`, and from the budget the accumulation."""
    trainer = data.running_trainer()
    if trainer is None or trainer.state.fn != "fit":
        return
    ranks = data.placement().ranks
    if data.max_tokens == "auto" and data.found_budget is None:
        found = find_max_tokens(trainer.lightning_module, data)
        if data.tokens_per_update:
            found = _even_share(found, data.tokens_per_update / ranks, data.split("train"))
        data.found_budget = found
        log.info("max_tokens=auto came to %d", found)
    if data.tokens_per_update:
        trainer.accumulate_grad_batches = data.accumulation(ranks)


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
    if data.max_attention and sizes.flat:
        raise DataError("max_attention bounds padded batches, and these are not. Leave it out.")
    for name in sizes.tensors if resumed else ():
        limit, longest = limit_of(name, data.cell_limits), split.longest(name)
        if limit and longest > limit:
            raise DataError(
                f"The checkpoint's length limit admits examples of {longest} tokens, and a "
                f"budget of {limit} would drop them. Resume with max_tokens={longest} or more."
            )
