"""The batches of text generation."""

# ruff: noqa: RUF009  # `on_demand` makes a descriptor, which holds no value

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from lit_batching.errors import DataError
from lit_batching.fields.batch import Batch
from lit_batching.fields.pairs import PairBatch
from lit_batching.fields.text import on_demand


@dataclass(kw_only=True)
class TextBatch(Batch):
    """Raw text alone, for a model that tokenises for itself. `num_tokens` counts its examples."""

    source_text: list[str] | None = on_demand()
    target_text: list[str] | None = on_demand()
    references_text: list[list[str]] | None = on_demand()

    @property
    def references(self) -> list[list[str]] | None:
        """Every acceptable output of each row, uncut."""
        if self.references_text is not None or self.target_text is None:
            return self.references_text
        return [[text] for text in self.target_text]


@dataclass(kw_only=True)
class TextGenBatch(TextBatch, PairBatch):
    """
    A side of sentences, turns or records has (B, N, S) ids and (B, N) lengths, which are 0 for
    filler. A source of attributes is (B, A), with column a in the ids of `attribute_vocabs[a]`.
    """

    source_keys: Tensor | None = None
    """(B, N) Each record's key."""
    of_attributes: bool = False
    """Whether the source is attributes."""

    @property
    def source_counts(self) -> Tensor | None:
        """(B,) Each row's sentences, turns or records, on the CPU. So is `target_counts`."""
        return _counts(self.source_lengths)

    @property
    def target_counts(self) -> Tensor | None:
        return _counts(self.target_lengths)

    @property
    def marked_target(self) -> Tensor | None:
        """start + words + end, as TextBox has it: one wider than `target_out`."""
        if self.target_in is None or self.target_out is None:
            return None
        if self.target_packing or self.left_pad_target:
            raise DataError("marked_target needs targets that are padded on the right.")
        return torch.cat([self.target_in[..., :1], self.target_out], -1)

    def as_transformers(self) -> dict[str, Any]:
        self._check_plain()
        return super().as_transformers()

    def as_fairseq(self) -> dict[str, Any]:
        self._check_plain()
        return super().as_fairseq()

    def _check_plain(self) -> None:
        if self.of_attributes or self.source_counts is not None or self.target_counts is not None:
            raise DataError(
                "That layout has one sequence a row. Set source_format and target_format to text."
            )


def _counts(lengths: Tensor | None) -> Tensor | None:
    return lengths.count_nonzero(1) if lengths is not None and lengths.ndim == 2 else None
