"""Two networks that give every node's label a score: a classifier and an autoencoder."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from lit_batching.errors import DataError
from lit_batching.fields.batch import mask_padding
from lit_batching.fields.packing import unpacked
from lit_batching.models.tree_lstm import DownwardTreeLSTM, UpwardTreeLSTM
from lit_batching.tasks.tree.batch import TreeBatch


class NodeClassifier(nn.Module):
    """Labels each node from the words below it."""

    def __init__(self, sizes: Mapping[str, int], width: int, slots: int, dropout: float) -> None:
        super().__init__()
        self.words = nn.Embedding(sizes["words"], width)
        nn.init.normal_(self.words.weight, std=0.05)  # so that a rare word says little
        self.encoder = UpwardTreeLSTM(width, width, slots)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(width, sizes["target"])

    def forward(self, batch: TreeBatch) -> Tensor:
        hidden = self.encoder(batch, self.dropout(self.words(batch.words)))
        scores: Tensor = self.output(self.dropout(hidden))
        return scores


class TreeAutoencoder(nn.Module):
    """
    After tree2code (Shu, Nakayama and Cho, 2019): a tree becomes a few bits, and its labels are
    told again from those bits and any source text. Each node sees its ancestors' true labels.
    """

    def __init__(
        self, sizes: Mapping[str, int], width: int, slots: int, dropout: float, code_bits: int
    ) -> None:
        super().__init__()
        self.words = nn.Embedding(sizes["source"], width) if "source" in sizes else None
        self.reader = nn.GRU(width, width, batch_first=True) if "source" in sizes else None
        self.labels = nn.Embedding(sizes["target"] + 1, width)  # the last is a root's parent
        self.positions = nn.Embedding(slots, width)
        self.encoder = UpwardTreeLSTM(width, width, slots)
        self.to_code = nn.Linear(width, code_bits)
        self.from_code = nn.Linear(code_bits, width)
        self.decoder = DownwardTreeLSTM(width, width)
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(width, sizes["target"])

    def forward(self, batch: TreeBatch) -> Tensor:
        source = self.read(batch)
        start = source + self.from_code(self.code(batch, source))
        above = batch.parent_labels
        if above is None:
            above = batch.labels[batch.parents].masked_fill(
                batch.root_mask, self.labels.num_embeddings - 1
            )
        slots = batch.positions.clamp(max=self.positions.num_embeddings - 1)
        inputs = self.labels(above) + self.positions(slots) + start[batch.owners]
        scores: Tensor = self.output(self.dropout(self.decoder(batch, inputs, start)))
        return scores

    def read(self, batch: TreeBatch) -> Tensor:
        """(B, width) The mean state over each source, or zeros for a model without sources."""
        if self.words is None or self.reader is None:
            return self.output.weight.new_zeros(len(batch.roots), self.output.in_features)
        if (ids := batch.source) is None or (lengths := batch.source_lengths) is None:
            raise DataError("This model was trained with source text. Give it with the trees.")
        ids = unpacked(ids, lengths) if batch.source_packing else ids
        padding = mask_padding(ids, lengths)[..., None]
        states: Tensor = self.reader(self.dropout(self.words(ids)))[0]
        return states.masked_fill(padding, 0).sum(1) / (~padding).sum(1).clamp(min=1)

    def code(self, batch: TreeBatch, source: Tensor) -> Tensor:
        """(B, bits) Zeros and ones, with the gradient of their probabilities."""
        tree = self.encoder(batch, self.labels(batch.labels))[batch.roots]
        logits: Tensor = self.to_code(tree + source)
        soft = (logits + torch.randn_like(logits) if self.training else logits).sigmoid()
        return soft.round().detach() + (soft - soft.detach())
