"""The fields that text generation has beyond the usual ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from lit_batching.arrays import Ints
from lit_batching.corpus.task import Task
from lit_batching.corpus.tokens import Encoded
from lit_batching.corpus.view import View
from lit_batching.corpus.vocabularies import encoded
from lit_batching.fields.examples import Limits
from lit_batching.fields.field import ROWS, Axes, Field
from lit_batching.fields.nested import NestedField
from lit_batching.fields.packing import Packing
from lit_batching.fields.values import LabelField


class RecordsField(NestedField):
    """Each record's value is a sentence, and `source_keys` (B, N) has its key."""

    def measure(self, task: Task, view: View, limits: Limits) -> bool:
        super().measure(task, view, limits)
        self.unusable = {"empty": view.tokens["keys"].rows.lengths == 0}
        return True

    def gather(self, rows: Ints, batch: dict[str, Any]) -> None:
        super().gather(rows, batch)
        batch["source_keys"] = keys = self._keys.padded(rows, self.sentences.counts.take(rows))
        keys[self.unusable["empty"].take(rows), 0] = self._keys.vocab.unk_id

    def axes(self) -> Mapping[str, Axes]:
        return {**super().axes(), "source_keys": self.by_sentence(self._keys.vocab.pad_id)}

    @cached_property
    def _keys(self) -> Encoded:
        return encoded(self.task, self.view.corpus, "keys", self.view.tokens["keys"])


@dataclass(eq=False)
class AttributesField(Field):
    """`source` (B, A) has a label of each of these columns."""

    names: Sequence[str]

    def measure(self, task: Task, view: View, limits: Limits) -> bool:
        self._task, self._labels = task, [LabelField(name, loss=False) for name in self.names]
        for label in self._labels:
            label.measure(task, view, limits)
        empty = np.all([view.tokens[name].rows.lengths == 0 for name in self.names], axis=0)
        self.lengths = self.totals = {"source": np.full(len(empty), len(self.names), np.int16)}
        self.unusable = {"empty": empty}
        return True

    def gather(self, rows: Ints, batch: dict[str, Any]) -> None:
        ids = np.empty((len(rows), len(self._labels)), np.int64)
        for place, label in enumerate(self._labels):
            ids[:, place] = label.ids(rows)
        lengths = np.full(len(rows), len(self._labels))
        batch |= {"source": ids, "source_lengths": lengths, "of_attributes": True}
        if self._task.pack:
            packing = Packing.of(lengths, self._task.position_offset)
            batch |= {"source": ids.ravel(), "source_packing": packing}

    def axes(self) -> Mapping[str, Axes]:
        ids = Axes(
            ("source",) if self._task.pack else (ROWS, "source"),
            self._labels[0].column.vocab.pad_id,
        )
        return {"source": ids, "source_lengths": Axes((ROWS,)), "source_packing": Axes(("source",))}


class WordCounts(Field):
    """Raw text has no ids. The budget bounds its words, and `num_tokens` counts its examples."""

    def measure(self, task: Task, view: View, limits: Limits) -> bool:
        columns = {name: tokens.rows.lengths for name, tokens in view.tokens.items()}
        first, *others = (words for name, words in columns.items() if name != "target")
        sides = {"source": sum(others, first)} | {n: columns[n] for n in {"target"} & set(columns)}
        self.lengths = self.totals = {n: words.clip(1, limits.get(n)) for n, words in sides.items()}
        self.terms = np.ones(len(first), np.int8)
        self.unusable = {"empty": np.any([words == 0 for words in sides.values()], axis=0)}
        return True

    def gather(self, rows: Ints, batch: dict[str, Any]) -> None:
        pass

    def axes(self) -> Mapping[str, Axes]:
        return {}
