"""The reference LightningModule for text generation: the pair model, on flattened batches."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate, groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lit_batching.loading.batch import mask_padding
from lit_batching.loading.results import gather_by_index
from lit_batching.models.pieces import joiner
from lit_batching.models.translator import Translator
from lit_batching.tasks.pairs.batch import PairBatch
from lit_batching.tasks.pairs.copying import ExtraWords
from lit_batching.tasks.textgen.batches import TextGenBatch


class TextGenerator(Translator):
    """
    Reads a row's sentences, records or attributes as one sequence. Its source embedding holds the
    words, keys and attributes side by side. It ends every output sentence but the last with one
    id past the vocabulary, which is spelt as the separator. `options` are `Translator`'s.
    """

    BATCH = TextGenBatch

    def __init__(self, vocab_sizes: Mapping[str, int], **options: Any) -> None:
        [target] = self.sizes_of(vocab_sizes, "target")
        sources = {name: size for name, size in vocab_sizes.items() if name != "target"}
        if list(sources) != ["source"]:
            options["share_embeddings"] = False
        target += not options.get("copy")
        super().__init__({"source": sum(sources.values()), "target": target}, **options)
        self.first_ids = dict(zip(sources, accumulate(sources.values(), initial=0), strict=False))
        self._tested: dict[tuple[int, int], tuple[str, list[str]]] = {}

    def check_batch(self, batch: PairBatch) -> None:
        super().check_batch(self.flattened(batch))

    def summed_loss(self, batch: PairBatch) -> Tensor:
        return super().summed_loss(self.flattened(batch))

    def predict_step(self, batch: PairBatch, batch_idx: int) -> list[str]:
        return super().predict_step(self.flattened(batch), batch_idx)

    def decode(self, ids: list[int], oov_words: list[str]) -> str:
        """A subword model cannot spell the separator, so each sentence is decoded by itself."""
        if self.hparams["copy"] or not self.data.uses_subwords:
            return super().decode(ids, oov_words)
        vocab, separator = self.data.target_vocab, self.data.item_separator
        runs = groupby(ids, lambda i: i == len(vocab))
        return " ".join(separator if ends else vocab.decode(list(run)) for ends, run in runs)

    def remember(self, batch: Any, hypotheses: list[str]) -> None:
        parts = torch.zeros_like(batch.index) if batch.part is None else batch.part
        keys = zip(batch.index.tolist(), parts.tolist(), strict=True)
        self._tested.update(zip(keys, zip(hypotheses, batch.references, strict=True), strict=True))

    def gather_test(self) -> tuple[list[str], list[Any]]:
        tested, self._tested = gather_by_index(self._tested).values(), {}
        hypotheses = [self._running_text(text) for text, _ in tested]
        join = joiner(self.data.target_vocab)
        return hypotheses, [[self._running_text(join(t)) for t in texts] for _, texts in tested]

    def flattened(self, batch: PairBatch) -> PairBatch:
        """The same examples with one sequence on each side."""
        assert isinstance(batch, TextGenBatch)
        if batch.source_extended is not None:
            return batch
        rows = len(batch.index)
        breaks = ExtraWords(np.full(rows, self.data.item_separator), np.ones(rows, np.int64))
        return replace(batch, extra_text=breaks, **self._source(batch), **self._target(batch))

    def _source(self, batch: TextGenBatch) -> dict[str, Any]:
        ids, lengths = batch.source, batch.source_lengths
        if "source" not in self.first_ids:
            return {"source": ids + ids.new_tensor(list(self.first_ids.values()))}
        if ids.ndim < 3:
            return {}
        if batch.source_keys is not None:
            ids = torch.cat([batch.source_keys[..., None] + self.first_ids["keys"], ids], -1)
            lengths = lengths + (lengths > 0)
        return {"source": _joined(ids, lengths), "source_lengths": lengths.sum(1)}

    def _target(self, batch: TextGenBatch) -> dict[str, Any]:
        if batch.target_out is None or batch.target_out.ndim < 3:
            return {}
        assert batch.target_in is not None and batch.target_lengths is not None
        vocab, lengths = self.data.target_vocab, batch.target_lengths
        places = torch.arange(batch.target_out.shape[-1])
        followed = torch.nn.functional.pad(lengths[:, 1:] > 0, (0, 1))
        breaks = (places == lengths[..., None] - 1) & followed[..., None]
        inputs = batch.target_in.clone()
        inputs[:, 1:, 0] = vocab.unk_id  # what the search feeds back for an id past the vocabulary
        outputs = batch.target_out.masked_fill(breaks.to(inputs.device), len(vocab))
        return {
            "target_in": _joined(inputs, lengths),
            "target_out": _joined(outputs, lengths),
            "target_lengths": lengths.sum(1),
        }

    def _running_text(self, text: str) -> str:
        return text.replace(self.data.item_separator, " ")


def _joined(ids: Tensor, lengths: Tensor) -> Tensor:
    """(B, N, S) sentences as (B, longest row). Its padding is any id."""
    padding = mask_padding(ids, lengths).flatten(1)
    real_first = padding.to(torch.uint8).argsort(dim=1, stable=True)
    return ids.flatten(1).gather(1, real_first[:, : int(lengths.sum(1).max())])
