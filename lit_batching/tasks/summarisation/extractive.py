"""Extractive summarisation: choosing a document's sentences."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor, from_numpy

from lit_batching.arrays import Ints, span_sums
from lit_batching.loading.batch import Batch, mask_padding
from lit_batching.loading.collating.sentences import Sentences
from lit_batching.loading.examples import Examples, Limits
from lit_batching.loading.reading.corpus import Corpus
from lit_batching.plan.sizes import Sizes
from lit_batching.store.ragged import Ragged, padding_mask
from lit_batching.tasks.summarisation.base import SummarisationDataModule, has_summaries

NO_LABEL = -1


@dataclass(kw_only=True)
class ExtractiveBatch(Batch):
    """`num_tokens` counts labels. The targets are None in a split with no labels or summaries."""

    source: Tensor
    """(B, N, S) Sentences, with no markers."""
    source_lengths: Tensor
    """(B, N) Words in each sentence: 0 for filler."""
    sentences_lengths: Tensor
    """(B,) Sentences in each document."""
    target_in: Tensor | None = None
    """(B, K - 1) A pointer's input: the labels without each row's last, padded with 0."""
    target_out: Tensor | None = None
    """(B, K) The labels, in the summary's order, padded with -1."""
    target_lengths: Tensor | None = None
    flags: Tensor | None = None
    """(B, N) float32: 1 at the labelled sentences."""
    source_text: list[str] | None = None
    target_text: list[str] | None = None
    source_sentences_text: list[list[str]] | None = None
    """With `raw_text`, as the two before: the raw sentences, uncut."""
    target_sentences_text: list[list[str]] | None = None

    @property
    def source_mask(self) -> Tensor:
        """(B, N, S) True at padding."""
        return mask_padding(self.source, self.source_lengths)

    @property
    def sentence_mask(self) -> Tensor:
        """(B, N) True at filler sentences."""
        return mask_padding(self.source[..., 0], self.sentences_lengths)


@dataclass(kw_only=True, eq=False, repr=False)
class ExtractiveDataModule(SummarisationDataModule[ExtractiveBatch]):
    """The budget bounds documents x sentences x words."""

    def default_limits(self) -> dict[str, int]:
        return {"source": 100, "sentences": 60}

    def examples(self, corpus: Corpus, limits: Limits) -> Examples[ExtractiveBatch]:
        documents, tokens = self.documents_of(corpus), corpus.tokens["source"]
        sentences = Sentences(
            tokens,
            max_sentences=limits.get("sentences"),
            max_length=limits.get("source"),
            max_cells=limits.get("document"),
        )
        labels = _before(documents.labels, sentences.counts)
        summarised = has_summaries(corpus)
        labelled = summarised or bool(documents.labels.lengths.any())

        def collate(rows: Ints) -> ExtractiveBatch:
            ids, lengths, counts = sentences.gather(rows, self.source_vocab)
            batch = ExtractiveBatch(
                source=from_numpy(ids),
                source_lengths=from_numpy(lengths),
                sentences_lengths=from_numpy(counts),
            )
            if labelled:
                _add_targets(batch, labels, rows, ids.shape[1])
            if self.raw_text:
                batch.source_text = documents.text("source", rows)
                batch.source_sentences_text = corpus.text("source", rows)
            if self.raw_text and summarised:
                batch.target_text = documents.text("target", rows)
                batch.target_sentences_text = corpus.text("target", rows)
            return batch

        empty = tokens.rows.lengths == 0
        return Examples(
            sizes=Sizes(
                {"sentences": sentences.counts, "source": sentences.widths},
                nested={"document": ("sentences", "source")},
            ),
            targets=labels.lengths,
            collate=collate,
            unusable={"empty": empty, "no label within the limits": labels.lengths == 0},
        )

    def _needed(self, split: str) -> list[str]:
        """Supplied labels are enough to learn from."""
        return [name for name in super()._needed(split) if name != "target" or not self.labels]


def _before(labels: Ragged, counts: Ints) -> Ragged:
    """The labels that point at one of their document's first `counts` sentences."""
    values = labels.flat(slice(None)).astype(np.int64)
    kept = values < counts.repeat(labels.lengths)
    return Ragged.from_lengths(values[kept], span_sums(kept, labels.lengths))


def _add_targets(batch: ExtractiveBatch, labels: Ragged, rows: Ints, sentences: int) -> None:
    lengths = labels.lengths.take(rows)
    width = lengths.item(lengths.argmax()) or 1
    targets, padding = labels.windows(labels.starts.take(rows), width), padding_mask(lengths, width)
    targets[padding] = NO_LABEL
    inputs = targets[:, :-1].copy()
    inputs[padding[:, 1:]] = 0
    flags = np.zeros((len(rows), sentences + 1), np.float32)  # the spare column takes the padding
    flags[np.arange(len(rows))[:, None], targets] = 1
    batch.target_in, batch.target_out = from_numpy(inputs), from_numpy(targets)
    batch.target_lengths, batch.flags = from_numpy(lengths), from_numpy(flags[:, :-1].copy())
