"""The pointer-generator head: at each step, write a word or copy one from the source."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid


@dataclass(frozen=True)
class Copyable:
    """A source's states (B, S, D) and extended ids. `hidden` (B, 1 or T, S) may not be copied."""

    states: Tensor
    hidden: Tensor
    ids: Tensor
    extended_size: int

    def select(self, rows: Tensor) -> "Copyable":
        return Copyable(self.states[rows], self.hidden[rows], self.ids[rows], self.extended_size)


class PointerGenerator(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.gate = nn.Linear(width, width), nn.Linear(2 * width, 1)

    def forward(self, states: Tensor, written: Tensor, source: Copyable) -> Tensor:
        """(B, T, extended size) log-probabilities, given those of `written` words."""
        writing, copied = self._choices(states, source, written.dtype)
        extra = source.extended_size - written.shape[-1]
        mixed = nn.functional.pad((writing + written).exp(), (0, extra))
        mixed = mixed.scatter_add(-1, source.ids[:, None].expand_as(copied), copied.exp())
        return mixed.clamp(min=torch.finfo(mixed.dtype).tiny).log()

    def losses(
        self, states: Tensor, written: Tensor, source: Copyable, targets: Tensor, smoothing: float
    ) -> Tensor:
        """(B, T) What `forward` gives at `targets`, negated, without mixing all the other words."""
        writing, copied = self._choices(states, source, written.dtype)
        targets, words = targets[..., None], written.shape[-1]
        ways = torch.cat([writing + written.gather(-1, targets.clamp(max=words - 1)), copied], -1)
        wrong = torch.cat([targets >= words, source.ids[:, None] != targets], -1)
        losses = -ways.masked_fill(wrong, -torch.inf).logsumexp(-1)
        if smoothing:  # towards writing any word
            return torch.lerp(losses, -writing[..., 0] - written.mean(-1), smoothing)
        return losses

    def _choices(
        self, states: Tensor, source: Copyable, dtype: torch.dtype
    ) -> tuple[Tensor, Tensor]:
        """The log-probabilities of writing (B, T, 1), and of copying each position (B, T, S)."""
        scores = (self.query(states) @ source.states.mT).to(dtype) * states.shape[-1] ** -0.5
        lowest = torch.finfo(dtype).min / 2  # finite, and with room for what is added to it
        pointing = scores.masked_fill(source.hidden, lowest).log_softmax(-1)
        context = pointing.exp().to(states.dtype) @ source.states
        gate = self.gate(torch.cat([states, context], -1)).to(dtype)
        return logsigmoid(gate), logsigmoid(-gate) + pointing
