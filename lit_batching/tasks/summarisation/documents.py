"""A split's documents, seen as the labels and the scores need them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lit_batching.arrays import Ints
from lit_batching.formats.summaries import Summaries
from lit_batching.loading.reading.corpus import Corpus
from lit_batching.store.cache import Cache
from lit_batching.store.ragged import Ragged
from lit_batching.tasks.summarisation.labels import label_blocks
from lit_batching.text.tokenizers import Characters, Tokenizer, Whitespace


@dataclass(frozen=True)
class Documents:
    """Whatever `corpus` splits or tokenises, these are the sentences and the raw, uncut texts."""

    corpus: Corpus
    cache: Cache
    tokenizer: Tokenizer
    language: str
    label_format: str
    alternatives: bool

    @cached_property
    def labels(self) -> Ragged:
        """Each document's chosen sentences, in the summary's order, before any truncation."""
        # Words as the files spell them, so that lower-casing or subwords never change a label.
        words = Characters() if isinstance(self.tokenizer, Characters) else Whitespace()
        entry = self.corpus.derived(
            ("labels", self.label_format, self.language),
            lambda: label_blocks(self._read(self.language, words), self.label_format),
        )
        labels = entry.ragged("labels")
        assert labels is not None
        return labels

    def sentences(self, column: str, rows: Ints) -> list[list[str]]:
        """Of the source, or of the target's first reference."""
        return self._split.text(column, rows)

    def text(self, column: str, rows: Ints) -> list[str]:
        """The source, or the target's first reference. Spaces join a list's sentences."""
        first = 1 if column == "target" and self.alternatives else None
        return [" ".join(texts[:first]) for texts in self._whole.text(column, rows)]

    def references(self, rows: Ints) -> list[list[str]]:
        """Each document's summaries. Line breaks join a list's sentences."""
        targets = self._whole.text("target", rows)
        return targets if self.alternatives else [["\n".join(texts)] for texts in targets]

    def oracle(self, rows: Ints) -> list[list[str]]:
        """The labelled sentences."""
        chosen = np.split(self.labels.flat(rows), self.labels.lengths[rows].cumsum()[:-1])
        articles = zip(self.sentences("source", rows), chosen, strict=True)
        return [[article[i] for i in labels] for article, labels in articles]

    @cached_property
    def _split(self) -> Corpus:
        return self._read(self.language)

    @cached_property
    def _whole(self) -> Corpus:
        return self._read(None)

    def _read(self, language: str | None, words: Tokenizer | None = None) -> Corpus:
        readers = [
            replace(reader, language=language, join=False)
            for reader in self.corpus.readers
            if isinstance(reader, Summaries)
        ]
        tokenizers = dict.fromkeys(("source", "target"), words) if words else {}
        return Corpus(self.corpus.split, readers, tokenizers, self.cache)
