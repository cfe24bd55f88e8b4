"""The reference LightningModule for pair tasks."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from lit_batching.errors import DataError
from lit_batching.fields.pairs import PairBatch
from lit_batching.models.compiling import compiled
from lit_batching.models.encoder_decoder import CachedDecoder, EncoderDecoder, Source
from lit_batching.models.layout import Layout
from lit_batching.models.pair_model import PairModel
from lit_batching.models.search import beam_search


class Translator(PairModel):
    """
    An output's length is limited by the training data's lengths or, if either is given, to
    `length_ratio` x its source's + `length_margin` tokens.
    """

    def __init__(
        self,
        vocab_sizes: Mapping[str, int],
        layers: int = 2,
        width: int = 128,
        heads: int = 4,
        feed_forward: int = 256,
        dropout: float = 0.1,
        share_embeddings: bool = False,
        copy: bool = False,
        label_smoothing: float = 0.1,
        learning_rate: float = 3e-3,
        warmup_steps: int = 200,
        beam: int = 1,
        length_ratio: float | None = None,
        length_margin: int | None = None,
        bleu_tokenize: str | None = None,
        bleu_lowercase: bool = False,
        compile: str | None = None,
    ) -> None:
        super().__init__(learning_rate, warmup_steps)
        self.save_hyperparameters()
        self.check_options()
        source_size, target_size = self.sizes_of(vocab_sizes, "source", "target")
        self.network = EncoderDecoder(
            source_size,
            target_size,
            layers=layers,
            width=width,
            heads=heads,
            feed_forward=feed_forward,
            dropout=dropout,
            share_embeddings=share_embeddings,
            copy=copy,
        )
        self._compiled: Callable[..., Tensor] | None = None

    def check_batch(self, batch: PairBatch) -> None:
        lengths = [n for n in (batch.source_lengths, batch.target_lengths) if n is not None]
        if any(each.ndim > 1 for each in lengths):
            raise DataError(
                f"{type(self).__name__} takes one sequence on each side, and this data has "
                "sentences, turns or records. Set model=generator."
            )
        copy, copy_ids = self.hparams["copy"], batch.source_extended is not None
        if copy != copy_ids and (copy_ids or self.starts_afresh):
            raise DataError(f"model.copy={copy} needs data.copy={copy}. Set them alike.")
        sharing = self.hparams["share_embeddings"] and self.starts_afresh
        if sharing and self.data.source_vocab.tokens != self.data.target_vocab.tokens:
            raise DataError("model.share_embeddings needs one vocabulary. Set data.share_vocab.")

    def on_train_start(self) -> None:
        super().on_train_start()
        if mode := self.hparams["compile"]:
            shapes = getattr(self.data, "max_shapes", None)
            self._compiled = compiled(self.network, mode, shapes)

    def on_before_backward(self, loss: Tensor) -> None:
        if self._compiled and self.trainer.accumulate_grad_batches > 1:
            # Or `.grad` would be a CUDA graph's own buffer, which the next step overwrites.
            for weight in self.parameters():
                weight.grad = torch.zeros_like(weight) if weight.grad is None else weight.grad

    def on_train_end(self) -> None:
        self._compiled = None  # it cannot be pickled

    def summed_loss(self, batch: PairBatch) -> Tensor:
        padding = batch.target_mask
        assert padding is not None
        layout = Layout(padding, batch.target_packing, batch.left_pad_target)
        smoothing = self.hparams["label_smoothing"] if self.training else 0
        network = self._compiled if self.training and self._compiled else self.network
        loss: Tensor = network(
            Source.of(batch), batch.target_in, batch.target_out, layout, smoothing
        )
        return loss

    def generate(self, batch: PairBatch) -> Tensor:
        vocab = self.data.target_vocab
        first = (
            vocab.end_id
            if getattr(self.data.task, "decoder_start", "") == "end"
            else vocab.start_id
        )
        decoder = CachedDecoder(self.network, Source.of(batch))
        return beam_search(decoder, self.output_limits(batch), vocab, first, self.hparams["beam"])
