"""Multi-head attention, apart from the question of who may look at whom."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from lit_batching.errors import DataError

# Not cuDNN's, which takes 0.4 s to prepare for each new shape.
KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Mixes values by queries and keys, all of shape (..., positions, heads, head width)."""


def padded(padding: Tensor | None = None, causal: bool = False) -> Attend:
    """Attention within the rows of a padded batch. `padding` (B, S) hides keys."""
    visible = None if padding is None else ~padding[:, None, None, :]
    if causal and visible is not None:
        visible = visible.expand(-1, -1, visible.shape[-1], -1).tril()

    def attend(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        q, k, v = (tensor.transpose(1, 2) for tensor in (queries, keys, values))
        is_causal = causal and visible is None
        with sdpa_kernel(KERNELS):
            mixed = scaled_dot_product_attention(q, k, v, attn_mask=visible, is_causal=is_causal)
        return mixed.transpose(1, 2)

    return attend


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        if width % heads:
            raise DataError(f"model.width={width} must be a multiple of model.heads={heads}.")
        self.heads = heads
        self.query, self.key_value = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.output = nn.Linear(width, width)

    def memorise(self, states: Tensor) -> Tensor:
        """(..., positions, 2, heads, head width): the keys and values of `states`."""
        return torch.unflatten(self.key_value(states), -1, (2, self.heads, -1))

    def forward(self, states: Tensor, memory: Tensor, attend: Attend) -> Tensor:
        queries = torch.unflatten(self.query(states), -1, (self.heads, -1))
        mixed: Tensor = self.output(attend(queries, *memory.unbind(-3)).flatten(-2))
        return mixed
