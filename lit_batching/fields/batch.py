"""What every batch has, and how it moves to a device."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self, runtime_checkable

import torch
from lightning_utilities import apply_to_collection
from torch import Tensor

NO_ROWS = torch.empty(0, dtype=torch.int64)


@runtime_checkable
class Movable(Protocol):
    def to(self, *args: Any, **kwargs: Any) -> Any: ...


# Not frozen, because Lightning's precision plugins assign to the fields.
@dataclass(kw_only=True)
class Batch:
    """The feed fills in these fields. Fields named `*_lengths` stay on the CPU."""

    index: Tensor = NO_ROWS
    """(B,) Each example's position in its split's input."""
    num_tokens: int = 0
    """Loss-bearing targets in this batch, or the sum of their weights."""
    loss_scale: float = 1.0
    """`summed_loss * loss_scale` is the exact mean over the update, on all ranks."""
    corpus: Tensor | None = None
    """(B,) In a mixture: each example's corpus, as a position in `data.corpus_names`."""
    part: Tensor | None = None
    """(B,) If a row makes several examples: which sentence, turn or reference each one is."""
    filler: bool = False
    """Whether this evaluation batch only keeps its rank in step. Its `index` is then -1."""

    def to(self, device: torch.device | str | int, non_blocking: bool | None = None) -> Self:
        """A copy on `device`. Copies to a CUDA device do not block unless told to."""
        if non_blocking is None:
            non_blocking = torch.device(device).type == "cuda"
        return self._map(lambda value: value.to(device, non_blocking=non_blocking), Movable, False)

    def pin_memory(self) -> Self:
        return self._map(Tensor.pin_memory, Tensor, True)

    def _map(self, change: Callable[[Any], Any], kind: type, lengths_too: bool) -> Self:
        batch = copy.copy(self)
        for name, value in vars(self).items():
            if name.endswith("_text") or (name.endswith("_lengths") and not lengths_too):
                continue
            if isinstance(value, Tensor):
                setattr(batch, name, change(value))
            elif not isinstance(value, int | float | None):
                setattr(batch, name, apply_to_collection(value, kind, change, allow_frozen=True))
        return batch


def mask_padding(ids: Tensor, lengths: Tensor, left: bool = False) -> Tensor:
    """True at the padding of `ids`, on its device. Made from lengths, never from `pad_id`."""
    width = ids.shape[-1]
    columns = torch.arange(width, device=ids.device)
    lengths = lengths.to(ids.device, non_blocking=True).unsqueeze(-1)
    return columns < width - lengths if left else columns >= lengths
