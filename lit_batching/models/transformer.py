"""The parts of a pre-norm Transformer, with sinusoidal positions so that any length works."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from lit_batching.errors import DataError
from lit_batching.models.attention import Attend, Attention


@dataclass(frozen=True)
class Memory:
    """What a decoder looks at in the source: each layer's keys and values."""

    layers: list[Tensor]
    attend: Attend


def token_loss(log_probs: Tensor, targets: Tensor, padding: Tensor, smoothing: float) -> Tensor:
    """The summed, label-smoothed cross-entropy of `targets` outside `padding`."""
    losses = -log_probs.gather(-1, targets.unsqueeze(-1)).squeeze(-1)
    if smoothing:
        losses = torch.lerp(losses, -log_probs.mean(-1), smoothing)
    return losses.masked_fill(padding, 0).sum()


class Embedding(nn.Module):
    def __init__(self, vocab_size: int, width: int, dropout: float) -> None:
        super().__init__()
        if width % 2:
            raise DataError(f"model.width={width} must be even: positions are sines and cosines.")
        self.table, self.dropout = nn.Embedding(vocab_size, width), nn.Dropout(dropout)
        nn.init.normal_(self.table.weight, std=width**-0.5)

    def forward(self, ids: Tensor, positions: Tensor) -> Tensor:
        width = self.table.embedding_dim
        rates = torch.logspace(0, -4, width // 2, device=ids.device, dtype=torch.float32)
        angles = positions.unsqueeze(-1) * rates
        words = self.table(ids) * math.sqrt(width)
        states: Tensor = self.dropout(words + torch.cat([angles.sin(), angles.cos()], -1).to(words))
        return states

    def log_probs(self, states: Tensor) -> Tensor:
        """The output layer shares these weights. Half precision is too coarse for its softmax."""
        logits = states @ self.table.weight.T
        return logits.log_softmax(-1, dtype=torch.promote_types(logits.dtype, torch.float32))


class Layer(nn.Module):
    def __init__(self, width: int, heads: int, feed_forward: int, dropout: float, cross: bool):
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2 + cross))
        self.attention = Attention(width, heads)
        self.cross_attention = Attention(width, heads) if cross else None
        self.feed_forward = nn.Sequential(
            nn.Linear(width, feed_forward), nn.ReLU(), nn.Linear(feed_forward, width)
        )
        self.dropout = nn.Dropout(dropout)

    def forward(
        self, states: Tensor, attend: Attend, past: Tensor | None, *source: Tensor | Attend
    ) -> tuple[Tensor, Tensor]:
        """The new states, and the keys and values of `past` and these positions together."""
        normed = self.norms[0](states)
        seen = self.attention.memorise(normed)
        seen = seen if past is None else torch.cat([past, seen], 1)
        states = states + self.dropout(self.attention(normed, seen, attend))
        if self.cross_attention is not None:
            states = states + self.dropout(self.cross_attention(self.norms[1](states), *source))
        return states + self.dropout(self.feed_forward(self.norms[-1](states))), seen


class Stack(nn.Module):
    """An encoder or a decoder, by the `attend` it is given. With `cross`, it reads a source."""

    def __init__(
        self,
        layers: int,
        width: int,
        heads: int,
        feed_forward: int,
        dropout: float,
        cross: bool = False,
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            Layer(width, heads, feed_forward, dropout, cross) for _ in range(layers)
        )
        self.norm = nn.LayerNorm(width)

    def memorise(self, source: Tensor) -> list[Tensor]:
        return [layer.cross_attention.memorise(source) for layer in self.layers]  # type: ignore[union-attr, operator]

    def forward(
        self,
        states: Tensor,
        attend: Attend,
        memory: Memory | None = None,
        cache: dict[int, Tensor] | None = None,
    ) -> Tensor:
        """`cache` gathers each layer's keys and values from one decoding step to the next."""
        cache = {} if cache is None else cache
        for i, layer in enumerate(self.layers):
            source = (memory.layers[i], memory.attend) if memory else ()
            states, cache[i] = layer(states, attend, cache.get(i), *source)
        normed: Tensor = self.norm(states)
        return normed
