"""Whether a Hugging Face model keeps a pack's documents apart. Many silently do not."""

import logging
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import numpy as np
import torch
from lightning.pytorch import LightningModule, Trainer
from lightning_utilities import apply_to_collection
from torch import Tensor, nn

from lit_batching.errors import DataError
from lit_batching.fields.for_transformers import boundaries
from lit_batching.fields.packing import Packing
from lit_batching.lightning.namespaces import Callback

log = logging.getLogger("lit_batching")

LENGTH = 8  # of each document in the trial

_verdicts: WeakKeyDictionary[nn.Module, dict[torch.device, bool]] = WeakKeyDictionary()
_guarded: WeakSet[nn.Module] = WeakSet()


def keeps_documents_apart(model: Any) -> bool:
    """Tried once on each device, since a model's kernels differ in this."""
    verdicts, device = _verdicts.setdefault(model, {}), model.device
    if device not in verdicts:
        verdicts[device] = True  # for a guard that the trial itself meets
        modes = {part: part.training for part in model.modules()}
        try:
            verdicts[device] = _passes_trial(model.eval())
        except (TypeError, ValueError, RuntimeError):  # it refuses a pack's arguments
            verdicts[device] = False
        for part, training in modes.items():
            part.training = training
    return verdicts[device]


def check_packs(model: nn.Module | None) -> None:
    """Refuse a model that leaks. With no model to try and none guarded, say so."""
    if model is None and not _guarded:
        _warn_once()
    elif model is not None and not keeps_documents_apart(model):
        raise DataError(
            f"{type(model).__name__} lets the documents of a pack see each other. Set pack=False."
        )


class PackGuard(Callback):
    """Has each Hugging Face model in a LightningModule checked when it is given a pack."""

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        for part in pl_module.modules():
            if getattr(part, "can_generate", bool)() and part not in _guarded:
                part.register_forward_pre_hook(_guard, prepend=True, with_kwargs=True)
                _guarded.add(part)

    on_validation_start = on_test_start = on_predict_start = on_fit_start


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _guard(model: nn.Module, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    if "seq_idx" in keywords:
        check_packs(model)


@cache
def _warn_once() -> None:
    log.warning(
        "Some models let the documents of a pack see each other. Outside a Trainer, call "
        "batch.as_transformers(model) to have yours checked."
    )


@torch.no_grad()
def _passes_trial(model: Any) -> bool:
    """A document's logits must be those that it has alone, whatever comes before it."""
    ids = torch.linspace(0, len(model.get_input_embeddings().weight) - 1, 3 * LENGTH + 2)
    one, another, document = ids[1:-1].long().to(model.device).view(3, 1, LENGTH)
    pack = boundaries(Packing.of(np.array([LENGTH, LENGTH])))
    pack = apply_to_collection(pack, Tensor, Tensor.to, model.device)
    after_one, after_another = (
        model(input_ids=torch.cat([first, document], 1), **pack).logits[:, LENGTH:].float()
        for first in (one, another)
    )
    alone = model(input_ids=document, use_cache=False).logits.float()
    leak, shift = ((after_one - x).abs().max() / alone.abs().max() for x in (after_another, alone))
    # Equal shapes round alike in any precision. Other shapes do not.
    return bool(leak < 1e-6 and shift < 0.1)
