"""Extractive summarisation: choosing a document's sentences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch import Tensor

from lit_batching.arrays import Ints, span_sums
from lit_batching.corpus.corpora import Corpora
from lit_batching.corpus.task import Task
from lit_batching.corpus.view import View
from lit_batching.fields.batch import mask_padding
from lit_batching.fields.examples import Limits
from lit_batching.fields.field import ROWS, Axes, Field
from lit_batching.fields.nested import NestedField
from lit_batching.fields.pairs import SourceBatch
from lit_batching.fields.text import TextField
from lit_batching.store.ragged import Ragged, padding_mask
from lit_batching.tasks.summarisation.articles import ArticleView
from lit_batching.tasks.summarisation.base import SummarisationDataModule

NO_LABEL = -1


@dataclass(kw_only=True)
class ExtractiveBatch(SourceBatch):
    """
    `source` is (B, N, S) sentences with no markers, and `source_lengths` (B, N) is 0 for filler.
    `num_tokens` counts labels. The targets are None in a split with no labels or summaries.
    """

    sentences_lengths: Tensor
    """(B,) Sentences in each document."""
    target_in: Tensor | None = None
    """(B, K - 1) A pointer's input: the labels without each row's last, padded with 0."""
    target_out: Tensor | None = None
    """(B, K) The labels, in the summary's order, padded with -1."""
    target_lengths: Tensor | None = None
    flags: Tensor | None = None
    """(B, N) float32: 1 at the labelled sentences."""
    target_text: list[str] | None = None
    source_sentences_text: list[list[str]] | None = None
    """With `raw_text`, as the one before: the raw sentences, uncut."""
    target_sentences_text: list[list[str]] | None = None

    @property
    def sentence_mask(self) -> Tensor:
        """(B, N) True at filler sentences."""
        return mask_padding(
            self.source.new_empty(self.source_lengths.shape), self.sentences_lengths
        )


@dataclass(kw_only=True, eq=False, repr=False)
class ExtractiveDataModule(SummarisationDataModule[ExtractiveBatch]):
    """The budget bounds documents x sentences x words."""

    BATCH = ExtractiveBatch

    def fields(self, corpus: Corpora) -> Sequence[Field]:
        source = NestedField("source", tensor="document")
        texts = [TextField(f"{s}_sentences_text", f"{s} sentences") for s in ("source", "target")]
        return [source, ChoiceField(source), *texts * self.raw_text]

    def _default_limits(self) -> dict[str, int]:
        return {"source": 100, "sentences": 60}

    def _needed(self, split: str) -> list[str]:
        """Supplied labels are enough to learn from."""
        return [name for name in super()._needed(split) if name != "target" or not self.labels]


@dataclass(eq=False)
class ChoiceField(Field):
    """The labels that point at one of the sentences that `source` has kept."""

    source: NestedField

    def measure(self, task: Task, view: View, limits: Limits) -> bool:
        assert isinstance(view, ArticleView)
        labels, self._counts = view.documents.labels, self.source.sentences.counts
        values = labels.flat(slice(None)).astype(np.int64)
        kept = values < self._counts.repeat(labels.lengths)
        self._labels = Ragged.from_lengths(values[kept], span_sums(kept, labels.lengths))
        self._labelled = view.has("target") or bool(labels.lengths.any())
        self.terms = self._labels.lengths
        self.unusable = {"no label within the limits": self.terms == 0}
        return True

    def gather(self, rows: Ints, batch: dict[str, Any]) -> None:
        batch["sentences_lengths"] = self._counts.take(rows)
        if not self._labelled:
            return
        labels, sentences = self._labels, batch["source_lengths"].shape[1]
        lengths = labels.lengths.take(rows)
        width = lengths.item(lengths.argmax()) or 1
        targets = labels.windows(labels.starts.take(rows), width)
        targets[padding := padding_mask(lengths, width)] = NO_LABEL
        inputs = targets[:, :-1].copy()
        inputs[padding[:, 1:]] = 0
        flags = np.zeros((len(rows), sentences + 1), np.float32)  # the spare takes the padding
        flags[np.arange(len(rows))[:, None], targets] = 1
        batch |= {"target_in": inputs, "target_out": targets, "target_lengths": lengths}
        batch["flags"] = flags[:, :-1].copy()

    def axes(self) -> Mapping[str, Axes]:
        most = int(self._labels.lengths.max(initial=1))
        return {
            **dict.fromkeys(("sentences_lengths", "target_lengths"), Axes((ROWS,))),
            "target_in": Axes((ROWS, most - 1)),
            "target_out": Axes((ROWS, most), NO_LABEL),
            "flags": self.source.by_sentence(),
        }
