"""The fields and batches of every task that maps one sequence to another."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from lit_batching.corpus.corpora import Corpora
from lit_batching.corpus.task import Task
from lit_batching.errors import DataError
from lit_batching.fields.batch import Batch, mask_padding
from lit_batching.fields.collator import Collator
from lit_batching.fields.copying import CopyField, ExtraWords
from lit_batching.fields.examples import Limits
from lit_batching.fields.field import Field
from lit_batching.fields.for_transformers import encoder_decoder_inputs
from lit_batching.fields.packing import Packing
from lit_batching.fields.sequences import SequenceField, TargetField


@dataclass(kw_only=True)
class SourceBatch(Batch):
    """Padded, with the shapes below; or packed, with flat ids and a `Packing`."""

    source: Tensor
    """(B, S)"""
    source_lengths: Tensor
    source_packing: Packing | None = None
    source_text: list[str] | None = None
    left_pad_source: bool = False

    @property
    def source_mask(self) -> Tensor:
        """Shaped like `source`, and True at padding."""
        if self.source_packing:
            return self.source_packing.filler
        return mask_padding(self.source, self.source_lengths, self.left_pad_source)


@dataclass(kw_only=True)
class PairBatch(SourceBatch):
    target_in: Tensor | None = None
    """(B, T) start + words"""
    target_out: Tensor | None = None
    """(B, T) words + end"""
    target_lengths: Tensor | None = None
    target_weights: Tensor | None = None
    """(B, T) If the target has weights: 0 at padding."""
    target_text: list[str] | None = None
    left_pad_target: bool = False
    source_extended: Tensor | None = None
    """(B, S) With `copy`: the source in the target's ids, extended by each row's own words."""
    extended_size: int | None = None
    extra_text: ExtraWords | None = None
    target_packing: Packing | None = None

    @property
    def oov_words(self) -> list[list[str]] | None:
        """With `copy`: word k of a row has id `len(target_vocab) + k`."""
        return None if self.extra_text is None else self.extra_text.tolist()

    @property
    def target_mask(self) -> Tensor | None:
        """Shaped like `target_out`, and True at padding."""
        if self.target_out is None or self.target_lengths is None:
            return None
        if self.target_packing:
            return self.target_packing.filler
        return mask_padding(self.target_out, self.target_lengths, self.left_pad_target)

    def as_transformers(self) -> dict[str, Any]:
        """The arguments of a Hugging Face encoder-decoder model."""
        if self.source_packing or self.left_pad_target or self.extra_text is not None:
            raise DataError(
                "A Hugging Face encoder-decoder needs the data's `pack`, `copy` and "
                "`left_pad_target` off. Set them to false."
            )
        return encoder_decoder_inputs(
            self.source, self.source_mask, self.target_out, self.target_mask
        )

    def as_fairseq(self) -> dict[str, Any]:
        """fairseq's sample, with rows by descending source length as its RNNs need."""
        if self.source_packing:
            raise DataError("fairseq's sample is padded. Leave `pack` off to use as_fairseq().")
        lengths, order = self.source_lengths.sort(descending=True, stable=True)
        lengths, order = (x.to(self.source.device, non_blocking=True) for x in (lengths, order))
        net_input = {"src_tokens": self.source[order], "src_lengths": lengths}
        if self.target_in is not None:
            net_input["prev_output_tokens"] = self.target_in[order]
        return {
            "id": self.index[order],
            "nsentences": len(self.index),
            "ntokens": self.num_tokens,
            "net_input": net_input,
            "target": None if self.target_out is None else self.target_out[order],
        }


@dataclass(frozen=True, kw_only=True)
class PairLayout:
    """How a task lays out its pairs."""

    source_start: bool = False
    source_end: bool = True
    end_first: bool = False
    left_pad_source: bool = False
    left_pad_target: bool = False
    copy: bool = False

    def fields(self) -> list[Field]:
        source = SequenceField(
            "source", start=self.source_start, end=self.source_end, left=self.left_pad_source
        )
        target = TargetField("target", end_first=self.end_first, left=self.left_pad_target)
        return [source, target, *[CopyField(source, target)] * self.copy]


class Pairs(Collator[PairBatch]):
    """The `source` and `target` columns alone, for a task that collates the rest by hand."""

    def __init__(self, task: Task, corpus: Corpora, limits: Limits, layout: PairLayout) -> None:
        super().__init__(task, corpus, limits, layout.fields(), PairBatch)
