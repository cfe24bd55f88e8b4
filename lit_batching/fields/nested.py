"""Fields with a list of sentences for each example."""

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
from lit_batching.errors import DataError, IdleOption
from lit_batching.fields.examples import Limits
from lit_batching.fields.field import ROWS, Axes, Field
from lit_batching.fields.packing import Packing
from lit_batching.fields.sentences import Sentences
from lit_batching.store.frame import Frame
from lit_batching.store.ragged import padding_mask


@dataclass(eq=False)
class NestedField(Field):
    """
    A column of lists as `name` (B, N, S) and `name_lengths` (B, N), which are 0 for filler. Packed,
    `name` is flat, and `name_packing` bounds the examples.
    """

    READS = ("name",)

    name: str
    _: KW_ONLY
    count: str = "sentences"
    """The name of the dimension N."""
    tensor: str = ""
    """The name under which the budget bounds it. By default `padded <name>`."""
    start: bool = False
    end: bool = False

    def measure(self, task: Task, view: View, limits: Limits) -> bool:
        if (tokens := view.tokens.get(self.name)) is None:
            return False
        if tokens.sentences is None:
            raise DataError(f"The {self.name} is text, and this task needs lists of sentences.")
        if task.tags and self.name == "source":
            raise IdleOption("tags", "A source of several sentences has no one place for a tag.")
        self.task, self.view, self.tensor = task, view, self.tensor or f"padded {self.name}"
        self.sentences = sentences = Sentences(
            tokens,
            start=self.start,
            end=self.end,
            max_sentences=limits.get(self.count),
            max_length=limits.get(self.name),
            max_cells=limits.get(self.tensor),
            packed=task.pack,
        )
        self.lengths = {self.count: sentences.counts, self.name: sentences.widths}
        self.nested, self.totals = (
            {self.tensor: (self.count, self.name)},
            {self.tensor: sentences.totals},
        )
        self.unusable = {"empty": tokens.rows.lengths == 0}
        return True

    @cached_property
    def column(self) -> Encoded:
        return encoded(self.task, self.view.corpus, self.name, self.sentences.tokens)

    def prepare(self) -> object:
        return self.column

    def gather(self, rows: Ints, batch: dict[str, Any]) -> None:
        batch[self.name] = self._gathered(rows, batch)

    def regathered(self, column: Encoded, rows: Ints, batch: Mapping[str, Any]) -> Array:
        """The same cells in other ids."""
        ids, lengths, _ = self.sentences.gather_from(column, rows)
        return ids[~padding_mask(lengths, ids.shape[-1])] if self.task.pack else ids

    def cells(self, filler: float) -> Axes:
        """Of a tensor with a value for each token."""
        return Axes((self.tensor,) if self.task.pack else (ROWS, self.count, self.name), filler)

    def by_sentence(self, filler: float = 0) -> Axes:
        """Of a tensor with a value for each sentence."""
        most = int(self.sentences.counts.max(initial=1))
        return Axes((ROWS, most if self.task.pack else self.count), filler)

    def axes(self) -> Mapping[str, Axes]:
        return {self.name: self.cells(self.column.vocab.pad_id), **self._layout()}

    def _layout(self) -> dict[str, Axes]:
        name = self.name
        return {f"{name}_lengths": self.by_sentence(), f"{name}_packing": Axes((self.tensor,))}

    def _gathered(self, rows: Ints, batch: dict[str, Any]) -> Array:
        ids, lengths, _ = self.sentences.gather_from(self.column, rows)
        batch[f"{self.name}_lengths"] = lengths
        if not self.task.pack:
            return ids
        batch[f"{self.name}_packing"] = Packing.of(lengths.sum(1), self.task.position_offset)
        return np.compress(~padding_mask(lengths, ids.shape[-1]).ravel(), ids)


@dataclass(eq=False)
class NestedTargetField(NestedField):
    """As `TargetField`, for each sentence."""

    _: KW_ONLY
    count: str = "target_sentences"
    end: bool = True
    end_first: bool = False

    def measure(self, task: Task, view: View, limits: Limits) -> bool:
        if present := super().measure(task, view, limits):
            self.terms = self.sentences.totals
        return present

    def gather(self, rows: Ints, batch: dict[str, Any]) -> None:
        vocab, name = self.column.vocab, self.name
        batch[f"{name}_out"] = ids = self._gathered(rows, batch)
        lengths = batch[f"{name}_lengths"].ravel()
        first = np.where(lengths, vocab.end_id if self.end_first else vocab.start_id, vocab.pad_id)
        if self.task.pack:
            first, lengths = first[lengths > 0], lengths[lengths > 0]
        batch[f"{name}_in"] = Frame(lengths, self.task.pack).shifted(ids, first, vocab.pad_id)

    def axes(self) -> Mapping[str, Axes]:
        ids = self.cells(self.column.vocab.pad_id)
        return {f"{self.name}_in": ids, f"{self.name}_out": ids, **self._layout()}
