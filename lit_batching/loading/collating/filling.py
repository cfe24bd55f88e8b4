"""Holding a batch to a fixed shape, with filler that bears no loss."""

from collections.abc import Mapping
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn.functional import pad

from lit_batching.loading.batch import Batch
from lit_batching.loading.collating.packing import Packing
from lit_batching.plan.shapes import Shape

B = TypeVar("B", bound=Batch)


def filled(batch: B, shape: Shape, pad_ids: Mapping[str, int]) -> B:
    """Goes by names: a field `target_in` lies along the dimension `target`."""
    extra_rows = shape.rows - len(batch.index)
    for name, value in vars(batch).items():
        side = name.partition("_")[0]
        width = shape.widths.get(side)
        if isinstance(value, Packing):
            value = _filled_packing(value, extra_rows, shape.widths[side], shape.longest[side])
        elif isinstance(value, list):
            value = value + [""] * extra_rows
        elif not isinstance(value, Tensor):
            continue
        elif width is None or name.endswith("_lengths"):
            rows = (0, 0) * (value.ndim - 1) + (0, extra_rows)
            value = pad(value, rows, value=-1 if name == "index" else 0)
        else:
            columns = width - value.shape[-1]
            sides = (columns, 0) if getattr(batch, f"left_pad_{side}", False) else (0, columns)
            value = pad(value, sides + (0, extra_rows) * (value.ndim - 1), value=pad_ids[side])
        setattr(batch, name, value)
    return batch


def _filled_packing(packing: Packing, extra_rows: int, width: int, longest: int) -> Packing:
    return Packing(
        positions=pad(packing.positions, (0, width - len(packing.positions))),
        cu_seqlens=torch.cat([packing.cu_seqlens, packing.cu_seqlens[-1:].expand(extra_rows)]),
        max_length=longest,
    )
