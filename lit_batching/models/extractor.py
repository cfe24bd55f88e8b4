"""A small sentence extractor, with a head that flags sentences and one that points at them."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, pad

from lit_batching.errors import check_choice, check_whole
from lit_batching.fields.batch import mask_padding
from lit_batching.fields.packing import unpacked
from lit_batching.lightning.scoring import score
from lit_batching.models.attention import padded
from lit_batching.models.checked import CheckedModel
from lit_batching.models.transformer import Embedding, Stack
from lit_batching.scoring.pieces import joiner
from lit_batching.tasks.summarisation.extractive import NO_LABEL, ExtractiveBatch


class SentenceEncoder(nn.Module):
    """A convolution over each sentence's words, then a Transformer over the sentences."""

    def __init__(self, size: int, layers: int, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.embedding = Embedding(size, width, dropout)
        self.convolution = nn.Conv1d(width, width, 3, padding=1)
        self.stack = Stack(layers, width, heads, 2 * width, dropout)

    def forward(self, ids: Tensor, padding: Tensor) -> Tensor:
        """(B, N, width)"""
        places = torch.arange(ids.shape[1], device=ids.device)[:, None]  # of the sentences
        words = self.embedding(ids, places).masked_fill(padding[..., None], 0).flatten(0, 1)
        features = self.convolution(words.mT).relu().masked_fill(padding.flatten(0, 1)[:, None], 0)
        sentences = features.amax(-1).unflatten(0, ids.shape[:2])
        states: Tensor = self.stack(sentences, padded(padding[..., 0]))
        return states


class SentencePointer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.recurrence, self.key = nn.GRU(width, width, batch_first=True), nn.Linear(width, width)

    def forward(self, states: Tensor, filler: Tensor, chosen: Tensor) -> Tensor:
        """(B, K + 1, N) logits of the first choice, and of the one after each of K `chosen`."""
        inputs = pad(states.take_along_dim(chosen[..., None], 1), (0, 0, 1, 0))
        logits: Tensor = self.recurrence(inputs)[0] @ self.key(states).mT * states.shape[-1] ** -0.5
        picks = chosen[..., None] == torch.arange(states.shape[1], device=states.device)
        taken = pad(picks.cumsum(1), (0, 0, 1, 0)) > 0
        return logits.float().masked_fill(taken | filler[:, None], torch.finfo(torch.float32).min)


class Extractor(CheckedModel):
    """Both heads learn. `head` chooses a summary of `sentences` sentences."""

    BATCH = ExtractiveBatch

    def __init__(
        self,
        vocab_sizes: Mapping[str, int],
        layers: int = 1,
        width: int = 64,
        heads: int = 4,
        dropout: float = 0.2,
        learning_rate: float = 3e-3,
        warmup_steps: int = 100,
        head: str = "pointer",
        sentences: int = 3,
    ) -> None:
        super().__init__(learning_rate, warmup_steps)
        check_choice("head", head, ("pointer", "flags"))
        check_whole("model.sentences", sentences)
        self.save_hyperparameters()
        [size] = self.sizes_of(vocab_sizes, "source")
        self.encoder = SentenceEncoder(size, layers, width, heads, dropout)
        self.flagger, self.pointer = nn.Linear(width, 1), SentencePointer(width)

    def encode(self, batch: ExtractiveBatch) -> tuple[Tensor, Tensor]:
        """(B, N, width) states, and the sentences that are filler."""
        ids = unpacked(batch.source, batch.source_lengths) if batch.source_packing else batch.source
        return self.encoder(ids, mask_padding(ids, batch.source_lengths)), batch.sentence_mask

    def summed_loss(self, batch: ExtractiveBatch) -> Tensor:
        assert batch.flags is not None and batch.target_out is not None
        states, filler = self.encode(batch)
        logits = self.flagger(states)[..., 0].float()
        flagging = binary_cross_entropy_with_logits(logits, batch.flags, reduction="none")
        pointing = self.pointer(states, filler, batch.target_in).flatten(0, 1)
        return flagging.masked_fill(filler, 0).sum() + cross_entropy(
            pointing, batch.target_out.flatten(), ignore_index=NO_LABEL, reduction="sum"
        )

    def choose(self, batch: ExtractiveBatch) -> list[list[int]]:
        """Each document's sentences: in the pointer's order, or else in the document's."""
        states, filler = self.encode(batch)
        most, pointing = (
            min(self.hparams["sentences"], filler.shape[1]),
            self.hparams["head"] == "pointer",
        )
        if pointing:
            chosen = batch.source.new_zeros(len(states), 0)
            for _ in range(most):
                following = self.pointer(states, filler, chosen)[:, -1:].argmax(-1)
                chosen = torch.cat([chosen, following], 1)
        else:
            chosen = self.flagger(states)[..., 0].masked_fill(filler, -torch.inf).topk(most).indices
        rows = zip(chosen.tolist(), batch.sentences_lengths.tolist(), strict=True)
        return [row[:count] if pointing else sorted(row[:count]) for row, count in rows]

    def predict_step(self, batch: ExtractiveBatch, batch_idx: int) -> list[str]:
        """The raw sentences, one a line."""
        split = "test" if self.trainer.testing else "predict"
        rows = zip(self.data.texts(split, "source", batch.index), self.choose(batch), strict=True)
        join = joiner(self.data.source_vocab)
        return ["\n".join(join(article[i]) for i in chosen if article) for article, chosen in rows]

    def test_step(self, batch: ExtractiveBatch, batch_idx: int) -> Any:
        score(self, batch, summaries := self.predict_step(batch, batch_idx))
        if batch.target_out is not None:
            super().test_step(batch, batch_idx)
        return summaries
