"""Compiling a network for batches of fixed or of changing shapes."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from lit_batching.errors import check_choice

MODES = ("default", "reduce-overhead", "max-autotune")


def compiled(network: nn.Module, mode: str, shapes: int | None) -> Callable[..., Tensor]:
    """With `shapes`, a graph for each. `reduce-overhead` replays them as CUDA graphs."""
    check_choice("model.compile", mode, MODES)
    forward = torch.compile(network.forward, mode=mode, dynamic=not shapes, fullgraph=True)
    limit = max(shapes or 0, torch._dynamo.config.recompile_limit)

    def run(*inputs: Any) -> Tensor:
        # A replay overwrites the last one's outputs, which the caller may still hold.
        torch.compiler.cudagraph_mark_step_begin()  # type: ignore[no-untyped-call]
        with torch._dynamo.config.patch(recompile_limit=limit):
            loss: Tensor = forward(*inputs)
        return loss.clone()

    return run
