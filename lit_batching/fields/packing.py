"""Where the examples of a packed tensor begin and end."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lit_batching.arrays import Ints, offsets_of, ranges
from lit_batching.fields.batch import mask_padding


@dataclass(kw_only=True)
class Packing:
    positions: Tensor
    """(N,) Each token's place in its example, plus the offset."""
    cu_seqlens: Tensor
    """(B + 1,) int32 cumulative lengths, as variable-length attention takes them."""
    max_length: int

    @staticmethod
    def of(lengths: Ints, offset: int = 0) -> "Packing":
        return Packing(
            positions=torch.from_numpy(ranges(offset, lengths)),
            cu_seqlens=torch.from_numpy(offsets_of(lengths).astype(np.int32)),
            max_length=int(lengths[lengths.argmax()]),
        )

    @property
    def owners(self) -> Tensor:
        """(N,) Each token's row. Filler past the last example has the row after the last."""
        places = torch.arange(len(self.positions), dtype=torch.int32, device=self.positions.device)
        return torch.searchsorted(self.cu_seqlens, places, right=True) - 1

    @property
    def filler(self) -> Tensor:
        """(N,) True past the last example. Only `max_shapes` makes such tokens."""
        places = torch.arange(len(self.positions), device=self.positions.device)
        return places >= self.cu_seqlens[-1]

    def attention_mask(self, keys: "Packing | None" = None, causal: bool = False) -> Tensor:
        """(N, keys) True where attention is forbidden, as `nn.Transformer` takes it."""
        allowed = self.owners[:, None] == (keys or self).owners
        return ~(allowed.tril() if causal else allowed | self.filler[:, None])


def unpacked(values: Tensor, lengths: Tensor) -> Tensor:
    """Packed values as rows of these `lengths`, which may have any shape. The padding is 0."""
    rows = values.new_zeros(*lengths.shape, max(1, int(lengths.max())))
    return rows.masked_scatter(~mask_padding(rows, lengths), values)
