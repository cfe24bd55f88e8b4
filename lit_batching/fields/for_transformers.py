"""Batches as the keyword arguments of a Hugging Face model."""

from typing import Any

import torch
from torch import Tensor

from lit_batching.fields.packing import Packing

IGNORED = -100  # the label that transformers leaves out of a loss


def encoder_decoder_inputs(
    source: Tensor, source_mask: Tensor, target: Tensor | None, target_mask: Tensor | None
) -> dict[str, Any]:
    """The model makes its decoder's input from the labels, with its own start token."""
    inputs = {"input_ids": source, "attention_mask": (~source_mask).long()}
    if target is not None and target_mask is not None:
        inputs["labels"] = target.masked_fill(target_mask, IGNORED)
    return inputs


def causal_inputs(
    inputs: Tensor, targets: Tensor, mask: Tensor, packing: Packing | None = None
) -> dict[str, Any]:
    """
    A causal model shifts `labels` itself, which would lose each row's last target, so
    `shift_labels` gives the targets outright.
    """
    shifted = targets.masked_fill(mask, IGNORED)
    labels = inputs.masked_fill(mask, IGNORED)
    if packing is None:
        layout: dict[str, Any] = {"attention_mask": (~mask).long()}
    else:
        firsts = torch.diff(packing.positions, prepend=packing.positions[:1]) != 1
        inputs, shifted = inputs[None], shifted[None]
        labels = labels.masked_fill(firsts, IGNORED)[None]
        layout = boundaries(packing)
    return {"input_ids": inputs, "labels": labels, "shift_labels": shifted, **layout}


def boundaries(packing: Packing) -> dict[str, Any]:
    """Where documents begin, in each of the forms that attention and recurrent layers read."""
    bounds, longest, size = packing.cu_seqlens, packing.max_length, len(packing.positions)
    if bounds[-1] < size:  # kernels leave what no row covers unwritten, so the last takes filler
        bounds, longest = torch.nn.functional.pad(bounds[:-1], (0, 1), value=size), size
    return {
        "position_ids": packing.positions[None],
        "seq_idx": packing.owners[None].int(),
        **dict.fromkeys(("cu_seq_lens_q", "cu_seq_lens_k"), bounds),
        **dict.fromkeys(("max_length_q", "max_length_k"), longest),
        "use_cache": False,
    }
