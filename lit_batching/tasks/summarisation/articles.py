"""A split's documents, seen as the batches, the labels and the scores need them."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from lit_batching.arrays import Ints
from lit_batching.corpus.corpora import Corpora
from lit_batching.corpus.view import View
from lit_batching.errors import DataError
from lit_batching.formats.summaries import Summaries
from lit_batching.store.entry import Blocks
from lit_batching.store.ragged import Ragged, joined
from lit_batching.tasks.summarisation.labels import label_blocks
from lit_batching.text.tokenizers import Characters, Tokenizer, Whitespace


def has_summaries(corpus: Corpora) -> bool:
    """Only test and prediction may go without."""
    return corpus.split in ("train", "val") or bool(corpus.tokens["target"].rows.lengths.any())


@dataclass(frozen=True)
class Documents:
    """Whatever `corpus` splits or tokenises, these are the sentences and the raw, uncut texts."""

    corpus: Corpora
    tokenizer: Tokenizer
    language: str
    label_format: str

    @cached_property
    def labels(self) -> Ragged:
        """Each document's chosen sentences, in the summary's order, before any truncation."""

        def build(number: int) -> Blocks:
            return label_blocks(self._in_words.shards[number], self.label_format)

        recipe, shards = ("labels", self.label_format, self.language), enumerate(self.corpus.shards)
        return joined([s.derived(recipe, partial(build, i)).rows("labels") for i, s in shards])

    def sentences(self, column: str, rows: Ints) -> list[list[str]]:
        """Of the source, or of the target's first reference."""
        return self._split.text(column, rows)

    def text(self, column: str, rows: Ints) -> list[str]:
        """The source, or the target's first reference. Spaces join a list's sentences."""
        first = 1 if column == "target" and self._alternatives else None
        return [" ".join(texts[:first]) for texts in self._whole.text(column, rows)]

    def references(self, rows: Ints) -> list[list[str]]:
        """Each document's summaries. Line breaks join a list's sentences."""
        targets = self._whole.text("target", rows)
        return targets if self._alternatives else [["\n".join(texts)] for texts in targets]

    def oracle(self, rows: Ints) -> list[list[str]]:
        """The labelled sentences."""
        chosen = np.split(self.labels.flat(rows), self.labels.lengths[rows].cumsum()[:-1])
        articles = zip(self.sentences("source", rows), chosen, strict=True)
        return [[article[i] for i in labels] for article, labels in articles]

    @cached_property
    def _alternatives(self) -> bool:
        kinds = {r.target_list for r in self.corpus.readers if isinstance(r, Summaries)}
        if {"references", "sentences"} <= kinds:
            raise DataError("Some corpora list references and others sentences. Make them alike.")
        return "references" in kinds

    @cached_property
    def _in_words(self) -> Corpora:
        """As the files spell them, so that lower-casing or subwords never change a label."""
        words = Characters() if isinstance(self.tokenizer, Characters) else Whitespace()
        return self._read(self.language, dict.fromkeys(("source", "target"), words))

    @cached_property
    def _split(self) -> Corpora:
        return self._read(self.language, {})

    @cached_property
    def _whole(self) -> Corpora:
        return self._read(None, {})

    def _read(self, language: str | None, tokenizers: dict[str, Tokenizer]) -> Corpora:
        return self.corpus.reread(tokenizers, partial(replace, language=language, join=False))


class ArticleView(View):
    """An example a document. A split with no summaries has no target."""

    def __init__(self, corpus: Corpora, task: Any) -> None:
        super().__init__(corpus)
        self.documents = Documents(corpus, task.text_tokenizer, task.language, task.label_format)
        if not has_summaries(corpus):
            del self.tokens["target"]

    def has(self, column: str) -> bool:
        return column.removesuffix(" sentences") in self.tokens

    def text(self, column: str, examples: Ints) -> list[Any]:
        if column in self.tokens:
            return self.documents.text(column, examples)
        return self.corpus.text(column.removesuffix(" sentences"), examples)

    def references(self, examples: Ints) -> list[list[str]]:
        return self.documents.references(self.index(examples))
