"""The reference decoder-only Transformer, for padded and packed documents."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from lit_batching.fields.batch import mask_padding
from lit_batching.models.attention import padded
from lit_batching.models.causal_model import CausalModel
from lit_batching.models.layout import Layout
from lit_batching.models.search import beam_search
from lit_batching.models.transformer import Embedding, Stack, token_loss
from lit_batching.scoring.pieces import joiner
from lit_batching.tasks.lm import LanguageModelBatch


class DecoderOnly(nn.Module):
    def __init__(
        self, size: int, layers: int, width: int, heads: int, feed_forward: int, dropout: float
    ) -> None:
        super().__init__()
        self.embedding = Embedding(size, width, dropout)
        self.stack = Stack(layers, width, heads, feed_forward, dropout)

    def forward(self, inputs: Tensor, targets: Tensor, layout: Layout) -> Tensor:
        """The summed loss of `targets`, which `inputs` precede by one place."""
        states = self.stack(self.embedding(inputs, layout.positions), layout.attend(causal=True))
        return token_loss(self.embedding.log_probs(states), targets, layout.padding, smoothing=0)


class Continuation:
    """Decodes what follows right-padded prompts. Its first step reads them whole."""

    def __init__(self, network: DecoderOnly, prompts: Tensor, padding: Tensor, offset: int) -> None:
        self.network, self.prompts, self.padding, self.offset = network, prompts, padding, offset
        self.cache: dict[int, Tensor] = {}

    def step(self, tokens: Tensor) -> Tensor:
        network, lengths = self.network, (~self.padding).sum(1, keepdim=True)
        if self.cache:
            self.padding = nn.functional.pad(self.padding, (0, 1))
            states = network.embedding(tokens[:, None], lengths + self.offset)
            states = network.stack(states, padded(self.padding), cache=self.cache)
        else:
            positions = torch.arange(self.prompts.shape[1], device=tokens.device) + self.offset
            states = network.embedding(self.prompts, positions)
            states = network.stack(states, padded(causal=True), cache=self.cache)
            states = states.take_along_dim(lengths[..., None] - 1, dim=1)
        return network.embedding.log_probs(states[:, 0])

    def select(self, rows: Tensor) -> None:
        self.cache = {layer: seen[rows] for layer, seen in self.cache.items()}
        self.prompts, self.padding = self.prompts[rows], self.padding[rows]


class LanguageModel(CausalModel):
    """Logs perplexity, and predicts by continuing each line for up to `max_new_tokens`."""

    def __init__(
        self,
        vocab_sizes: Mapping[str, int],
        layers: int = 2,
        width: int = 128,
        heads: int = 4,
        feed_forward: int = 256,
        dropout: float = 0.1,
        learning_rate: float = 3e-3,
        warmup_steps: int = 200,
        beam: int = 1,
        max_new_tokens: int = 50,
    ) -> None:
        super().__init__(learning_rate, warmup_steps)
        self.save_hyperparameters()
        self.check_options()
        [size] = self.sizes_of(vocab_sizes, "target")
        self.network = DecoderOnly(size, layers, width, heads, feed_forward, dropout)

    def summed_loss(self, batch: LanguageModelBatch) -> Tensor:
        layout = Layout(batch.target_mask, batch.target_packing)
        loss: Tensor = self.network(batch.target_in, batch.target_out, layout)
        return loss

    def generate(self, prompts: list[Tensor], lengths: Tensor, limits: Tensor) -> list[str]:
        vocab, rows = self.data.target_vocab, nn.utils.rnn.pad_sequence(prompts, batch_first=True)
        offset = self.data.task.position_offset if self.data.pack else 0
        decoder = Continuation(self.network, rows, mask_padding(rows, lengths), offset)
        ids = beam_search(decoder, limits, vocab, vocab.start_id, self.hparams["beam"])
        return list(map(joiner(vocab), map(vocab.decode, ids.tolist())))
