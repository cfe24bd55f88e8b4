"""Abstractive summarisation: whole documents, or each chosen sentence with its rewriting."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lit_batching.arrays import Ints, spread
from lit_batching.corpus.corpora import Corpora
from lit_batching.corpus.view import View
from lit_batching.errors import DataError, check_choice
from lit_batching.fields.examples import Limits
from lit_batching.fields.field import Field
from lit_batching.fields.pairs import PairBatch, PairLayout
from lit_batching.tasks.summarisation.articles import ArticleView
from lit_batching.tasks.summarisation.base import SummarisationDataModule
from lit_batching.text.pretrained import Pretrained

LIMITS = {"document": {"source": 400, "target": 101}, "sentence": {"source": 100, "target": 31}}


@dataclass(kw_only=True)
class AbstractiveBatch(PairBatch):
    """With `unit="sentence"`, `part` is each pair's place among its document's."""


@dataclass(kw_only=True, eq=False, repr=False)
class AbstractiveDataModule(SummarisationDataModule[AbstractiveBatch]):
    """Sources have no markers."""

    BATCH = AbstractiveBatch
    CHECKPOINTED = ("copy",)
    REMEMBERED = ("language", "unit")

    unit: str = "document"
    """`document`, or `sentence`: a labelled sentence and the summary's sentence in its place."""
    copy: bool | None = None
    """Whether batches carry extended ids. By default, unless the tokenizer is a pretrained one."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("unit", self.unit, LIMITS)
        check_choice("copy", self.copy, (True, False, None))

    def view(self, corpus: Corpora, limits: Limits) -> View:
        return Rewrites(corpus, self, self._by_sentence)

    def fields(self, corpus: Corpora) -> Sequence[Field]:
        copy = not isinstance(self.text_tokenizer, Pretrained) if self.copy is None else self.copy
        return PairLayout(source_end=False, copy=copy).fields()

    def _default_limits(self) -> dict[str, int]:
        return LIMITS[self.unit]

    @property
    def _by_sentence(self) -> bool:
        return self.unit == "sentence"


class Rewrites(ArticleView):
    """On each side, an example is some of its document's texts: so many, from a first one on."""

    def __init__(self, corpus: Corpora, task: Any, by_sentence: bool) -> None:
        super().__init__(corpus, task)
        sources, targets = (corpus.tokens[side].lists.lengths for side in ("source", "target"))
        self.recipe = by_sentence, task.label_format
        if by_sentence:
            self._spans = self._sentence_pairs(sources, targets)
        else:  # training learns from each alternative reference, and other splits have the first
            self.rows, parts = spread(targets if corpus.split == "train" else targets.clip(max=1))
            whole = np.zeros_like(parts), sources[self.rows]
            self._spans = {"source": whole, "target": (parts, targets[self.rows].clip(max=1))}
        assert self.rows is not None
        self.tokens = {n: own.spans(self.rows, *self._spans[n]) for n, own in self.tokens.items()}

    def text(self, column: str, examples: Ints) -> list[Any]:
        firsts, counts = (each[examples] for each in self._spans[column])
        chosen = zip(self.corpus.text(column, self.index(examples)), firsts, counts, strict=True)
        return [" ".join(texts[first : first + count]) for texts, first, count in chosen]

    def _sentence_pairs(self, sources: Ints, targets: Ints) -> dict[str, tuple[Ints, Ints]]:
        """A document with neither labels nor a summary has all of its sentences rewritten."""
        labels, summarised = self.documents.labels, self.has("target")
        unordered = np.flatnonzero((labels.lengths > 1) & (targets > 0))
        flags = self.documents.label_format == "flags" and "labels" in self.corpus.numbers
        if flags and len(unordered):
            raise DataError(
                f"{self.corpus.locate(int(unordered[0]))}: flags do not say which sentence of the "
                "summary rewrites which. For unit=sentence, give indices or leave `labels` out."
            )
        unguided = (labels.lengths == 0) & (not summarised)
        labelled = np.minimum(labels.lengths, targets) if summarised else labels.lengths
        each = np.where(unguided, sources, labelled)
        self.rows, self.parts = rows, parts = spread(each)
        real = (each[rows] > 0).astype(np.int32)
        chosen = np.where(unguided[rows], parts, labels.at(labels.starts[rows] + parts))
        return {"source": (chosen * real, real), "target": (parts, real)}
