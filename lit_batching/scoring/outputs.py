"""A model's text for some examples, beside their references."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from unicodedata import normalize

from lit_batching.arrays import Ints
from lit_batching.corpus.id_columns import as_text
from lit_batching.corpus.task import Task
from lit_batching.corpus.view import View
from lit_batching.formats.databin import DataBin
from lit_batching.scoring.bleu import bleu
from lit_batching.scoring.pieces import joiner, rejoined

Scores = Mapping[str, float | str]
"""Numbers are logged. A text, such as a signature, goes to a file of its name."""


@dataclass(frozen=True)
class Outputs:
    """`language` is the references' suffix or column."""

    task: Task
    view: View
    examples: Ints
    given: list[str]
    language: str

    @cached_property
    def texts(self) -> list[str]:
        """As running text, even if the model left the pieces of a cut corpus apart."""
        join = self.joiner("target")
        return [self._alike(rejoined(text, join)) for text in self.given]

    @cached_property
    def references(self) -> list[list[str]]:
        """Each example's, uncut and as running text."""
        corpus, rows = self.view.corpus, self.view.references(self.examples)
        rows = [as_text(corpus, "target", row, lambda: self.task.vocabs) for row in rows]
        if isinstance(corpus.readers[-1], DataBin):  # which has only tokens
            tokenizer = self.task.vocabs["target"].tokenizer
            rows = [[tokenizer.join(text.split(" ")) for text in row] for row in rows]
        join = self.joiner("target")
        return [[self._alike(join(text)) for text in row] for row in rows]

    def select(self, places: Ints, language: str) -> "Outputs":
        given = [self.given[place] for place in places.tolist()]
        return replace(self, examples=self.examples[places], given=given, language=language)

    def joiner(self, column: str) -> Callable[[str], str]:
        vocabs = self.task.vocabs
        return joiner(vocabs[column]) if column in vocabs else str

    def accuracy(self) -> Scores:
        """The share of texts that are one of their references."""
        pairs = zip(self.texts, self.references, strict=True)
        right = sum(text.strip() in map(str.strip, references) for text, references in pairs)
        return {"accuracy": right / len(self.texts)}

    def bleu(
        self, tokenize: str | None = None, lowercase: bool = False, ignoring: str = ""
    ) -> Scores:
        """sacreBLEU's. `ignoring` is a separator that counts as a space."""

        def running(texts: list[str]) -> list[str]:
            return [text.replace(ignoring, " ") for text in texts] if ignoring else texts

        references = list(map(running, self.references))
        score, signature = bleu(running(self.texts), references, tokenize, lowercase, self.language)
        return {"bleu": score, "bleu_signature": signature}

    def _alike(self, text: str) -> str:
        """A model that read one normal form can write no other."""
        form = self.task.text_tokenizer.normalize
        return normalize("NFKC" if "K" in form else "NFC", text) if form else text
