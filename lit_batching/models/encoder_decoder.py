"""The reference Transformer for pairs: its summed loss, and its cached step for decoding."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from lit_batching.fields.packing import unpacked
from lit_batching.fields.pairs import PairBatch
from lit_batching.models.attention import padded
from lit_batching.models.layout import Layout
from lit_batching.models.pointer import Copyable, PointerGenerator
from lit_batching.models.transformer import Embedding, Memory, Stack, token_loss


@dataclass(frozen=True)
class Source:
    """A batch's source side, without the counts that would make a compiler start over."""

    ids: Tensor
    layout: Layout
    extended: Tensor | None = None
    extended_size: int = 0

    @staticmethod
    def of(batch: PairBatch) -> "Source":
        layout = Layout(batch.source_mask, batch.source_packing, batch.left_pad_source)
        return Source(batch.source, layout, batch.source_extended, batch.extended_size or 0)

    def copyable(self, states: Tensor, targets: Layout | None = None) -> Copyable | None:
        """To packed `targets`, a packed source is one row, of which each sees its own part."""
        if self.extended is None:
            return None
        if targets is None or targets.packing is None:
            return Copyable(states, self.layout.padding[:, None], self.extended, self.extended_size)
        hidden = targets.packing.attention_mask(self.layout.packing)
        return Copyable(states[None], hidden[None], self.extended[None], self.extended_size)


class EncoderDecoder(nn.Module):
    def __init__(
        self,
        source_size: int,
        target_size: int,
        *,
        layers: int,
        width: int,
        heads: int,
        feed_forward: int,
        dropout: float,
        share_embeddings: bool,
        copy: bool,
    ) -> None:
        super().__init__()
        self.target_embedding = Embedding(target_size, width, dropout)
        self.source_embedding = (
            self.target_embedding if share_embeddings else Embedding(source_size, width, dropout)
        )
        self.encoder = Stack(layers, width, heads, feed_forward, dropout)
        self.decoder = Stack(layers, width, heads, feed_forward, dropout, cross=True)
        self.pointer = PointerGenerator(width) if copy else None

    def forward(
        self, source: Source, inputs: Tensor, targets: Tensor, layout: Layout, smoothing: float
    ) -> Tensor:
        """The summed loss of `targets`, which `inputs` precede by one place."""
        encoded = self.encode(source)
        memory = Memory(self.decoder.memorise(encoded), layout.attend(source.layout))
        states = self.target_embedding(inputs, layout.positions)
        states = self.decoder(states, layout.attend(causal=True), memory)
        written = self.target_embedding.log_probs(states)
        if (copyable := source.copyable(encoded, layout)) is None:
            return token_loss(written, targets, layout.padding, smoothing)
        assert self.pointer is not None, "Batches with copy=True need a model with copy=True."
        if layout.packing:
            states, written, targets = states[None], written[None], targets[None]
        losses = self.pointer.losses(states, written, copyable, targets, smoothing)
        return losses.masked_fill(layout.padding, 0).sum()

    def encode(self, source: Source) -> Tensor:
        states = self.source_embedding(source.ids, source.layout.positions)
        encoded: Tensor = self.encoder(states, source.layout.attend())
        return encoded

    def log_probs(self, states: Tensor, source: Copyable | None) -> Tensor:
        written = self.target_embedding.log_probs(states)
        if source is None:
            return written
        assert self.pointer is not None, "Batches with copy=True need a model with copy=True."
        mixed: Tensor = self.pointer(states, written, source)
        return mixed


class CachedDecoder:
    """Decodes one position a call, keeping the keys and values of the positions before."""

    def __init__(self, network: EncoderDecoder, source: Source) -> None:
        encoded, self.padding = network.encode(source), source.layout.padding
        self.position = 0
        if packing := source.layout.packing:  # each step has one token a row, so rows it is
            self.position = int(packing.positions[0])
            lengths = packing.cu_seqlens.diff()
            ids = None if source.extended is None else unpacked(source.extended, lengths)
            self.padding = (
                torch.arange(packing.max_length, device=lengths.device) >= lengths[:, None]
            )
            rows = encoded.new_zeros(*self.padding.shape, encoded.shape[-1])
            encoded = rows.masked_scatter(~self.padding[..., None], encoded)
            source = replace(source, layout=Layout(self.padding), extended=ids)
        self.network, self.copyable = network, source.copyable(encoded)
        self.source = network.decoder.memorise(encoded)
        self.cache: dict[int, Tensor] = {}

    def step(self, tokens: Tensor) -> Tensor:
        network, tokens = self.network, tokens[:, None]
        states = network.target_embedding(tokens, torch.full_like(tokens, self.position))
        states = network.decoder(
            states, padded(), Memory(self.source, padded(self.padding)), self.cache
        )
        self.position += 1
        return network.log_probs(states, self.copyable)[:, 0]

    def select(self, rows: Tensor) -> None:
        self.cache = {layer: seen[rows] for layer, seen in self.cache.items()}
        if len(rows) != len(self.padding):  # otherwise rows move only among one source's beams
            self.source, self.padding = [layer[rows] for layer in self.source], self.padding[rows]
            self.copyable = self.copyable and self.copyable.select(rows)
