"""What an epoch's batches cost: padding, the use of each limit, and the ranks' shares."""

from typing import Any

import numpy as np

from lit_batching.arrays import Array, Ints
from lit_batching.feed.ranks import Placement
from lit_batching.feed.split import Split
from lit_batching.report.epoch import Epoch, Tensors


def batching(split: Split[Any], epoch: Epoch, ranks: int) -> dict[str, Any]:
    tensors, uses = epoch.tensors, _uses(epoch)
    budgets = [use for limit, use in uses.items() if limit.startswith("max_tokens")]
    nearest = np.max(list(uses.values()), axis=0)
    shapes = np.vstack([epoch.rows, *(tensor.shapes for tensor in tensors.values())])
    tokens = sum(int(tensor.tokens.sum()) for tensor in tensors.values())
    return {
        "served": len(epoch.examples),
        "unserved": split.count - int(np.count_nonzero(np.bincount(epoch.examples))),
        "batches": len(epoch.batches),
        "steps": -(-len(epoch.batches) // ranks),
        "shapes": np.unique(shapes, axis=1).shape[1],
        "rows": _spread(epoch.rows),
        "num_tokens": epoch.targets.sum().item(),
        "padding": _wasted(tokens, epoch.cells.sum()),
        "fill": float(np.max(budgets, axis=0).mean()) if budgets else None,
        "binds": {limit: int(np.count_nonzero(use == nearest)) for limit, use in uses.items()},
        "tensors": {name: _tensor(tensor) for name, tensor in tensors.items()},
        "heaviest": _heaviest(split, epoch, ranks),
    }


def updates(epoch: Epoch, place: Placement) -> dict[str, Any]:
    """Ranks meet once an update, so each waits for the one with the most cells in it."""
    step, rank = np.divmod(np.arange(len(epoch.batches)), place.ranks)
    update = step // place.accumulation
    work = np.zeros((update[-1] + 1, place.ranks), np.int64)
    np.add.at(work, (update, rank), epoch.cells)
    return {
        "updates": len(work),
        "tokens_per_update": _spread(np.bincount(update, epoch.targets)),
        "cells_by_rank": work.sum(axis=0).tolist(),
        "waiting": _wasted(work.sum(), work.max(axis=1).sum() * place.ranks),
    }


def _uses(epoch: Epoch) -> dict[str, Array]:
    """The share that each batch takes of each limit."""
    recipe, uses = epoch.recipe, {}
    if recipe.batch_size:
        uses["batch_size"] = epoch.rows / recipe.batch_size
    for name, tensor in epoch.tensors.items():
        if limit := tensor.budget:
            # A pack's filler only makes up the budget, and says nothing of what ended the pack.
            uses[f"max_tokens ({name})"] = (tensor.tokens if tensor.flat else tensor.cells) / limit
    if recipe.max_attention:
        largest = np.max([tensor.cells for tensor in epoch.tensors.values()], axis=0)
        uses["max_attention"] = largest**2 // epoch.rows / recipe.max_attention
    return uses


def _tensor(tensor: Tensors) -> dict[str, Any]:
    tokens, cells = int(tensor.tokens.sum()), int(tensor.cells.sum())
    median, high = np.quantile(tensor.lengths, [0.5, 0.99], method="inverted_cdf").tolist()
    lengths = {**_spread(tensor.lengths), "median": median, "p99": high}
    return {"tokens": tokens, "cells": cells, "padding": _wasted(tokens, cells), "lengths": lengths}


def _heaviest(split: Split[Any], epoch: Epoch, ranks: int) -> dict[str, Any]:
    batch = int(epoch.cells.argmax())
    return {
        "step": batch // ranks,
        "rank": batch % ranks,
        "cells": int(epoch.cells[batch]),
        "shapes": {name: t.shapes[:, batch].tolist() for name, t in epoch.tensors.items()},
        "index": split.index(epoch.batches[batch]).tolist(),
    }


def _spread(values: Ints) -> dict[str, float]:
    return {"min": int(values.min()), "mean": float(values.mean()), "max": int(values.max())}


def _wasted(used: int, paid: int) -> float:
    return float(1 - used / paid) if paid else 0.0
