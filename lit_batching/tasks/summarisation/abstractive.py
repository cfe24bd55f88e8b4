"""Abstractive summarisation: whole documents, or each chosen sentence with its rewriting."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from torch import Tensor, from_numpy

from lit_batching.arrays import Ints, spread
from lit_batching.errors import DataError, check_choice
from lit_batching.loading.collating.sentences import spans
from lit_batching.loading.examples import Examples, Limits
from lit_batching.loading.reading.corpus import Corpus
from lit_batching.loading.reading.tokens import Tokens
from lit_batching.tasks.pairs.batch import PairBatch
from lit_batching.tasks.pairs.examples import PairLayout, Pairs, View
from lit_batching.tasks.summarisation.base import SummarisationDataModule, has_summaries

LIMITS = {"document": {"source": 400, "target": 101}, "sentence": {"source": 100, "target": 31}}


@dataclass(kw_only=True)
class AbstractiveBatch(PairBatch):
    part: Tensor | None = None
    """(B,) With `unit="sentence"`: each pair's place among its document's."""


@dataclass(frozen=True)
class Side:
    """For each example, `counts` of its document's texts from `first` on."""

    first: Ints
    counts: Ints

    def tokens(self, column: Tokens, rows: Ints) -> Tokens:
        return spans(column, rows, self.first, self.counts)

    def text(self, documents: list[list[str]], examples: Ints) -> list[str]:
        chosen = zip(documents, self.first[examples], self.counts[examples], strict=True)
        return [" ".join(texts[first : first + count]) for texts, first, count in chosen]


@dataclass(kw_only=True, eq=False, repr=False)
class AbstractiveDataModule(SummarisationDataModule[AbstractiveBatch]):
    """Sources have no markers."""

    CHECKPOINTED = ("copy",)

    unit: str = "document"
    """`document`, or `sentence`: a labelled sentence and the summary's sentence in its place."""
    copy: bool = True
    """Whether batches carry extended ids, so that a model can copy unknown source words."""

    def default_limits(self) -> dict[str, int]:
        check_choice("unit", self.unit, LIMITS)
        return LIMITS[self.unit]

    @property
    def by_sentence(self) -> bool:
        return self.unit == "sentence"

    def examples(self, corpus: Corpus, limits: Limits) -> Examples[AbstractiveBatch]:
        sides = self._sentence_pairs if self.by_sentence else self._document_pairs
        rows, parts, source, target = sides(corpus)
        view = View(
            source.tokens(corpus.tokens["source"], rows),
            target.tokens(corpus.tokens["target"], rows) if has_summaries(corpus) else None,
            rows,
            # One file may be read as several splits, which differ in the last two.
            recipe=(self.unit, self.label_format, len(rows), has_summaries(corpus)),
        )
        layout = PairLayout(source_end=False, copy=self.copy)
        pairs = Pairs(self, corpus, limits, layout, view).examples()

        def collate(examples: Ints) -> AbstractiveBatch:
            batch = AbstractiveBatch(**vars(pairs.collate(examples)))
            if self.by_sentence:
                batch.part = from_numpy(parts[examples])
            for name, side in ("source_text", source), ("target_text", target):
                if (documents := getattr(batch, name)) is not None:
                    setattr(batch, name, side.text(documents, examples))
            return batch

        return cast(Examples[AbstractiveBatch], replace(pairs, collate=collate))

    def _document_pairs(self, corpus: Corpus) -> tuple[Ints, Ints, Side, Side]:
        """Training learns from each alternative reference. Other splits have the first."""
        sources, targets = _counts(corpus)
        rows, parts = spread(targets if corpus.split == "train" else targets.clip(max=1))
        source = Side(np.zeros_like(parts), sources[rows])
        return rows, parts, source, Side(parts, targets[rows].clip(max=1))

    def _sentence_pairs(self, corpus: Corpus) -> tuple[Ints, Ints, Side, Side]:
        """A document with neither labels nor a summary has all of its sentences rewritten."""
        (sources, targets), labels = _counts(corpus), self.documents_of(corpus).labels
        unordered = np.flatnonzero((labels.lengths > 1) & (targets > 0))
        if self.label_format == "flags" and "labels" in corpus.numbers and len(unordered):
            raise DataError(
                f"{corpus.locate(int(unordered[0]))}: flags do not say which sentence of the "
                "summary rewrites which. For unit=sentence, give indices or leave `labels` out."
            )
        unguided = (labels.lengths == 0) & (not has_summaries(corpus))
        labelled = np.minimum(labels.lengths, targets) if has_summaries(corpus) else labels.lengths
        each = np.where(unguided, sources, labelled)
        rows, parts = spread(each)
        real = (each[rows] > 0).astype(np.int32)
        chosen = np.where(unguided[rows], parts, labels.at(labels.starts[rows] + parts))
        return rows, parts, Side(chosen * real, real), Side(parts, real)


def _counts(corpus: Corpus) -> tuple[Ints, Ints]:
    source, target = (corpus.tokens[name].sentences for name in ("source", "target"))
    assert source is not None and target is not None
    return source.lengths, target.lengths
