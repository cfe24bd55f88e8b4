"""The reference LightningModule for text generation: the pair model, on flattened batches."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate, groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lit_batching.errors import DataError
from lit_batching.fields.batch import mask_padding
from lit_batching.fields.copying import ExtraWords
from lit_batching.fields.packing import unpacked
from lit_batching.fields.pairs import PairBatch
from lit_batching.models.translator import Translator
from lit_batching.tasks.textgen.batches import TextGenBatch
from lit_batching.text.subwords import Subwords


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
        cannot_share = list(sources) != ["source"] and options.get("share_embeddings")
        if cannot_share:
            options["share_embeddings"] = False
        target += not options.get("copy")
        super().__init__({"source": sum(sources.values()), "target": target}, **options)
        self._cannot_share = cannot_share
        self.first_ids = dict(zip(sources, accumulate(sources.values(), initial=0), strict=False))

    def check_batch(self, batch: PairBatch) -> None:
        if self._cannot_share and self.starts_afresh and not self.data.share_vocab:
            raise DataError("Keys and attributes have ids of their own. Remove share_embeddings.")
        super().check_batch(self.flattened(batch))

    def summed_loss(self, batch: PairBatch) -> Tensor:
        return super().summed_loss(self.flattened(batch))

    def predict_step(self, batch: PairBatch, batch_idx: int) -> list[str]:
        return super().predict_step(self.flattened(batch), batch_idx)

    def decode(self, ids: list[int], oov_words: list[str]) -> str:
        """A subword model cannot spell the separator, so each sentence is decoded by itself."""
        if self.hparams["copy"] or not isinstance(self.data.text_tokenizer, Subwords):
            return super().decode(ids, oov_words)
        vocab, separator = self.data.target_vocab, self.data.task.item_separator
        runs = groupby(ids, lambda i: i == len(vocab))
        return " ".join(separator if ends else vocab.decode(list(run)) for ends, run in runs)

    def flattened(self, batch: PairBatch) -> PairBatch:
        """The same examples with one sequence on each side."""
        assert isinstance(batch, TextGenBatch)
        if batch.source_packing and (
            batch.of_attributes
            or batch.source_counts is not None
            or batch.target_counts is not None
        ):
            batch = _unpacked(batch)
        if batch.source_extended is not None:
            return replace(batch, **self._source(batch))
        rows = len(batch.index)
        breaks = ExtraWords(np.full(rows, self.data.task.item_separator), np.ones(rows, np.int64))
        return replace(batch, extra_text=breaks, **self._source(batch), **self._target(batch))

    def _source(self, batch: TextGenBatch) -> dict[str, Any]:
        ids, lengths, extended = batch.source, batch.source_lengths, batch.source_extended
        if "source" not in self.first_ids:
            return {"source": ids + ids.new_tensor(list(self.first_ids.values()))}
        if ids.ndim < 3:
            return {}
        if batch.source_keys is not None:
            ids = torch.cat([batch.source_keys[..., None] + self.first_ids["keys"], ids], -1)
            lengths = lengths + (lengths > 0)
            if extended is not None:
                extended = torch.nn.functional.pad(
                    extended, (1, 0), value=self.data.target_vocab.unk_id
                )
        extended = None if extended is None else _joined(extended, lengths)
        return {
            "source": _joined(ids, lengths),
            "source_lengths": lengths.sum(1),
            "source_extended": extended,
        }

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


def _joined(ids: Tensor, lengths: Tensor) -> Tensor:
    """(B, N, S) sentences as (B, longest row). Its padding is any id."""
    padding = mask_padding(ids, lengths).flatten(1)
    real_first = padding.to(torch.uint8).argsort(dim=1, stable=True)
    return ids.flatten(1).gather(1, real_first[:, : int(lengths.sum(1).max())])


def _unpacked(batch: TextGenBatch) -> TextGenBatch:
    sides = {"source": ("source", "source_extended"), "target": ("target_in", "target_out")}
    rows: dict[str, Any] = {
        name: unpacked(ids, getattr(batch, f"{side}_lengths"))
        for side, names in sides.items()
        for name in names
        if (ids := getattr(batch, name)) is not None
    }
    return replace(batch, **rows, source_packing=None, target_packing=None)
