"""Fields with one value for each example: a label or a number."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lit_batching.arrays import Array, Ints
from lit_batching.corpus.task import Task
from lit_batching.corpus.tokens import Encoded
from lit_batching.corpus.view import View
from lit_batching.corpus.vocabularies import encoded
from lit_batching.errors import DataError
from lit_batching.fields.examples import Limits
from lit_batching.fields.field import ROWS, Axes, Field
from lit_batching.fields.for_transformers import IGNORED
from lit_batching.fields.weights import Weights


@dataclass(eq=False)
class LabelField(Field):
    """The column `name`, which `Labels` tokenises, as (B,) ids. Filler has -100."""

    READS = ("name", "weights")

    name: str
    _: KW_ONLY
    loss: bool = True
    """Whether it is a target, and so counts in `num_tokens`."""
    weights: str | None = None
    """A column with a number for each example, which gives `name_weights`."""

    def measure(self, task: Task, view: View, limits: Limits) -> bool:
        if (tokens := view.tokens.get(self.name)) is None:
            return False
        self.task, self.view, self._tokens, self._weights = task, view, tokens, None
        if len(several := np.flatnonzero(tokens.rows.lengths > 1)):
            where = view.corpus.locate(int(view.index(several)[0]), self.name)
            raise DataError(f"{where}: the {self.name} is several tokens. Tokenise it with Labels.")
        if self.loss:
            self.terms = ones = np.ones(len(tokens), np.int8)
            self.unusable = {"empty": tokens.rows.lengths == 0}
            if self.weights and self.weights in view.corpus.names:
                self.terms = Weights(view, self.weights, ones).sums(ones)
                self._weights = self.terms.astype(np.float32)
        return True

    @cached_property
    def column(self) -> Encoded:
        return encoded(self.task, self.view.corpus, self.name, self._tokens)

    def ids(self, rows: Ints) -> Array:
        """A blank is unknown."""
        column = self.column
        ids = column.table.take(column.rows.at(column.rows.starts.take(rows)))
        ids[column.rows.lengths.take(rows) == 0] = column.vocab.unk_id
        return ids

    def gather(self, rows: Ints, batch: dict[str, Any]) -> None:
        batch[self.name] = self.ids(rows)
        if self._weights is not None:
            batch[f"{self.name}_weights"] = self._weights.take(rows)

    def axes(self) -> Mapping[str, Axes]:
        ids = Axes((ROWS,), IGNORED if self.loss else self.column.vocab.pad_id)
        return {self.name: ids, f"{self.name}_weights": Axes((ROWS,))}


@dataclass(eq=False)
class NumberField(Field):
    """The column `name`, which has no tokenizer, as (B,) float32. Filler has 0."""

    READS = ("name",)

    name: str
    _: KW_ONLY
    loss: bool = True
    """Whether it is a target, and so counts in `num_tokens`."""

    def measure(self, task: Task, view: View, limits: Limits) -> bool:
        if self.name not in view.corpus.names:
            return False
        rows = view.corpus.floats(self.name)
        if len(several := np.flatnonzero(rows.lengths > 1)):
            where = view.corpus.locate(int(several[0]), self.name)
            raise DataError(f"{where}: the {self.name} is several numbers. Give one.")
        values = np.asarray(rows.values)
        self._values = values if view.rows is None else values[view.rows]
        self.terms = np.ones(len(self._values), np.int8) if self.loss else None
        return True

    def gather(self, rows: Ints, batch: dict[str, Any]) -> None:
        batch[self.name] = self._values.take(rows)

    def axes(self) -> Mapping[str, Axes]:
        return {self.name: Axes((ROWS,))}
