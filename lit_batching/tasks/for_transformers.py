"""Batches as the keyword arguments of a Hugging Face model."""

from typing import Any

import torch
from torch import Tensor

from lit_batching.loading.collating.packing import Packing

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
    `shift_labels` gives the targets outright. Packed rows are told apart by their positions.
    """
    shifted = targets.masked_fill(mask, IGNORED)
    labels = inputs.masked_fill(mask, IGNORED)
    if packing is None:
        layout: dict[str, Any] = {"attention_mask": (~mask).long()}
    else:
        firsts = torch.diff(packing.positions, prepend=packing.positions[:1]) != 1
        inputs, shifted = inputs[None], shifted[None]
        labels = labels.masked_fill(firsts, IGNORED)[None]
        layout = {"position_ids": packing.positions[None], "use_cache": False}
    return {"input_ids": inputs, "labels": labels, "shift_labels": shifted, **layout}
