"""Attention within the examples of a packed batch, at a cost that follows their lengths."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention.varlen import varlen_attn

from lit_batching.arrays import Ints, ranges
from lit_batching.fields.packing import Packing
from lit_batching.models.attention import Attend, padded


def packed(queries: Packing, keys: Packing, causal: bool) -> Attend:
    offsets = queries.cu_seqlens, keys.cu_seqlens
    regroupings: list[Regrouping] = []  # made once, for all layers

    def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        if flash_takes(q.device, q.dtype, q.shape[-1]):
            return _flash(q, k, v, queries, keys, causal)
        if torch.compiler.is_compiling():
            opaque: Tensor = _regrouped(q, k, v, *offsets, causal)
            return opaque
        if not regroupings:
            regroupings.append(Regrouping(*offsets, causal))
        return regroupings[0](q, k, v)

    return attend


def flash_takes(device: torch.device, dtype: torch.dtype, head_width: int) -> bool:
    """Whether `varlen_attn` can run. Some GPUs have no backward pass for heads over 192 wide."""
    half = dtype in (torch.float16, torch.bfloat16)
    return half and head_width % 8 == 0 and head_width <= 192 and _has_flash(device)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _has_flash(device: torch.device) -> bool:
    built = device.type == "cuda" and torch.backends.cuda.is_flash_attention_available()
    return built and torch.cuda.get_device_capability(device) >= (8, 0)


def _flash(
    q: Tensor, k: Tensor, v: Tensor, queries: Packing, keys: Packing, causal: bool
) -> Tensor:
    """The kernel leaves the filler's outputs and gradients unwritten, so both are masked."""
    no_query, no_key = queries.filler[:, None, None], keys.filler[:, None, None]
    q, k, v = q.masked_fill(no_query, 0), k.masked_fill(no_key, 0), v.masked_fill(no_key, 0)
    bounds = queries.cu_seqlens, keys.cu_seqlens, queries.max_length, keys.max_length
    mixed = varlen_attn(q, k, v, *bounds, window_size=(-1, 0 if causal else -1))
    assert isinstance(mixed, Tensor)
    return mixed.masked_fill(no_query, 0)


@dataclass(frozen=True)
class Group:
    """Examples of a similar length, as (rows, width) places in the packed tensors."""

    queries: Tensor
    keys: Tensor
    attend: Attend


class Regrouping:
    """Pads examples in a few groups of similar length, attends, and packs the result again."""

    def __init__(self, query_offsets: Tensor, key_offsets: Tensor, causal: bool) -> None:
        device = query_offsets.device
        q_offsets, k_offsets = query_offsets.cpu().numpy(), key_offsets.cpu().numpy()
        q_lengths, k_lengths = np.diff(q_offsets), np.diff(k_offsets)
        octaves = np.log2(np.maximum(q_lengths, k_lengths).clip(min=8)).round()
        self.groups = []
        places, cells = np.zeros(q_offsets[-1], np.int64), 0
        for octave in np.unique(octaves[q_lengths > 0]):
            rows = np.flatnonzero((octaves == octave) & (q_lengths > 0))
            q, _ = _rectangle(q_offsets[rows], q_lengths[rows], device)
            k, padding = _rectangle(k_offsets[rows], k_lengths[rows], device)
            self.groups.append(Group(q, k, padded(None if causal else padding, causal)))
            starts = cells + np.arange(len(rows)) * q.shape[1]
            places[ranges(q_offsets[rows], q_lengths[rows])] = ranges(starts, q_lengths[rows])
            cells += q.numel()
        self.places = torch.from_numpy(places).to(device)

    def __call__(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        queries, keys = [g.queries for g in self.groups], [g.keys for g in self.groups]
        inputs = zip(_regroup(q, queries), _regroup(k, keys), _regroup(v, keys), strict=True)
        mixed = [g.attend(*qkv).flatten(0, 1) for g, qkv in zip(self.groups, inputs, strict=True)]
        filler = (0, len(q) - len(self.places))
        return torch.cat(mixed).index_select(0, torch.nn.functional.pad(self.places, filler))


def _rectangle(starts: Ints, lengths: Ints, device: torch.device) -> tuple[Tensor, Tensor]:
    columns = np.arange(lengths.max())
    places = starts[:, None] + np.minimum(columns, lengths[:, None] - 1)
    padding = columns >= lengths[:, None]
    return torch.from_numpy(places).to(device), torch.from_numpy(padding).to(device)


def _regroup(states: Tensor, groups: list[Tensor]) -> list[Tensor]:
    """One gather for all groups, since the gradient of each gather is as large as `states`."""
    parts = states.index_select(0, torch.cat([group.flatten() for group in groups]))
    sizes = [group.numel() for group in groups]
    return [
        p.view(*g.shape, *p.shape[1:])
        for p, g in zip(torch.split(parts, sizes), groups, strict=True)
    ]


# Regrouping makes other shapes for every batch. As operators, it is hidden from a compiler.


@torch.library.custom_op("lit_batching::regrouped", mutates_args=())
def _regrouped(
    q: Tensor, k: Tensor, v: Tensor, query_offsets: Tensor, key_offsets: Tensor, causal: bool
) -> Tensor:
    return Regrouping(query_offsets, key_offsets, causal)(q, k, v)


@torch.library.custom_op("lit_batching::regrouped_backward", mutates_args=())
def _regrouped_backward(
    gradient: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    query_offsets: Tensor,
    key_offsets: Tensor,
    causal: bool,
) -> list[Tensor]:
    pull_back = torch.func.vjp(Regrouping(query_offsets, key_offsets, causal), q, k, v)[1]
    return [tensor.contiguous() for tensor in pull_back(gradient)]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *tensors, ctx.causal = inputs
    ctx.save_for_backward(*tensors)


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    return *_regrouped_backward(gradient, *ctx.saved_tensors, ctx.causal), None, None, None


_regrouped.register_fake(lambda q, *_: q.new_empty(q.shape))
_regrouped_backward.register_fake(lambda _, *inputs: [x.new_empty(x.shape) for x in inputs[:3]])
_regrouped.register_autograd(_backward, setup_context=_save)
