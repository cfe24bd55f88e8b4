"""The examples that a split's rows make."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lit_batching.arrays import Bools, Ints
from lit_batching.corpus.corpora import Corpora


class View:
    """An example a row. A subclass gives other `tokens`, and says which row each example is of."""

    rows: Ints | None = None
    """Each example's row, in order, if not its own number."""
    parts: Ints | None = None
    """Its place among that row's, if its batches should say so."""
    recipe: object = None
    """What tells this view from others of its class, for the cache."""
    unusable: Mapping[str, Bools] = {}
    """As in `Examples`, and so is `unreadable`."""
    unreadable: Mapping[str, Bools] = {}

    def __init__(self, corpus: Corpora) -> None:
        self.corpus, self.tokens = corpus, dict(corpus.tokens)

    def index(self, examples: Ints) -> Ints:
        return examples if self.rows is None else self.rows.take(examples)

    def find(self, rows: Ints, parts: Ints) -> Ints:
        """The examples that are these parts of these rows."""
        firsts = rows if self.rows is None else self.rows.searchsorted(rows)
        return firsts if self.parts is None else np.add(firsts, parts - self.parts[firsts])

    def has(self, column: str) -> bool:
        return column in self.corpus.names

    def text(self, column: str, examples: Ints) -> list[Any]:
        """Raw and uncut."""
        return self.corpus.text(column, self.index(examples))

    def references(self, examples: Ints) -> list[list[str]]:
        """Every acceptable output. Only a view that has a `target` has them."""
        if "references" in self.corpus.names:
            return self.text("references", examples)
        return [[text] for text in self.text("target", examples)]
