"""The pointer-generator head: at each step, write a word or copy one from the source."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Copyable:
    """A source's states (B, S, D), its padding and its extended ids."""

    states: Tensor
    padding: Tensor
    ids: Tensor
    extended_size: int

    def select(self, rows: Tensor) -> "Copyable":
        return Copyable(self.states[rows], self.padding[rows], self.ids[rows], self.extended_size)


class PointerGenerator(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.gate = nn.Linear(width, width), nn.Linear(2 * width, 1)

    def forward(self, states: Tensor, written: Tensor, source: Copyable) -> Tensor:
        """(B, T, extended size) log-probabilities, given those of `written` words."""
        scores = self.query(states) @ source.states.mT * states.shape[-1] ** -0.5
        lowest = torch.finfo(scores.dtype).min
        pointing = scores.masked_fill(source.padding[:, None], lowest).softmax(-1)
        context = pointing.to(states.dtype) @ source.states
        writing = self.gate(torch.cat([states, context], -1)).to(written.dtype).sigmoid()
        extra = source.extended_size - written.shape[-1]
        mixed = nn.functional.pad(writing * written.exp(), (0, extra)).scatter_add(
            -1, source.ids[:, None].expand_as(pointing), (1 - writing) * pointing
        )
        return mixed.clamp(min=torch.finfo(mixed.dtype).tiny).log()
