"""From a task's fields to its examples and batches."""

from collections.abc import Sequence
from dataclasses import fields
from functools import cached_property
from typing import Any, Generic

import numpy as np
from torch import Tensor, from_numpy

from lit_batching.arrays import Bools, Ints
from lit_batching.corpus.corpora import Corpora
from lit_batching.corpus.task import Task
from lit_batching.errors import DataError
from lit_batching.fields.batch import Batch
from lit_batching.fields.examples import B_co, Examples, Limits
from lit_batching.fields.field import ROWS, Axes, Field
from lit_batching.fields.packing import Packing
from lit_batching.fields.text import TextField
from lit_batching.formats.parallel import SIDES
from lit_batching.plan.shapes import Shape
from lit_batching.plan.sizes import Sizes

SHARED = {"index": Axes((ROWS,), -1), "corpus": Axes((ROWS,)), "part": Axes((ROWS,))}


class Collator(Generic[B_co]):
    """Makes `batch`es of those of the fields whose columns this split has."""

    def __init__(
        self,
        task: Task,
        corpus: Corpora,
        limits: Limits,
        declared: Sequence[Field],
        batch: type[B_co],
    ) -> None:
        self._task, self._batch, self._view = task, batch, task.view(corpus, limits)
        if task.raw_text:
            has = {field.name for field in fields(batch)}
            has -= {field.name for field in declared if isinstance(field, TextField)}
            texts = [TextField(f"{side}_text", side) for side in SIDES if f"{side}_text" in has]
            declared = [*declared, *texts]
        columns = [*task.table_columns(), *corpus.names]
        for name in (getattr(field, key, None) for field in declared for key in field.READS):
            if name is not None and name not in columns:
                raise DataError(
                    f"A field reads {name!r}, which is not among `table_columns`. Add it."
                )
        self._fields = [field for field in declared if field.measure(task, self._view, limits)]
        self.lengths = {name: n for field in self._fields for name, n in field.lengths.items()}

    def examples(self) -> Examples[B_co]:
        view, present = self._view, self._fields
        nested = {
            name: dimensions for field in present for name, dimensions in field.nested.items()
        }
        padded = Sizes(self.lengths, nested, tuple(name for f in present for name in f.flat))
        totals = {name: total for field in present for name, total in field.totals.items()}
        if not totals:
            raise DataError("No field has a length for the budget to bound. Add a SequenceField.")
        terms = [field.terms for field in present if field.terms is not None]
        unusable: dict[str, Bools] = {}
        for reasons in (view.unusable, *(field.unusable for field in present)):
            unusable |= {why: rows | unusable.get(why, False) for why, rows in reasons.items()}
        return Examples(
            sizes=Sizes(totals, flat=tuple(totals)) if self._task.pack else padded,
            unpacked=padded if self._task.pack and nested else None,
            targets=_summed(terms or list(totals.values())[:1]),
            collate=self.collate,
            fill=self._fill,
            prepare=lambda: [field.prepare() for field in present],
            unusable=unusable,
            unreadable=view.unreadable,
            rows=view.rows,
        )

    def collate(self, rows: Ints) -> B_co:
        values: dict[str, Any] = {}
        for field in self._fields:
            field.gather(rows, values)
        if self._view.parts is not None:
            values["part"] = self._view.parts.take(rows).astype(np.int64)
        for name, value in values.items():
            if type(value) is np.ndarray:
                values[name] = from_numpy(value)
        try:
            return self._batch(**values)
        except TypeError as error:
            raise DataError(
                f"{error}. Give BATCH an attribute for all that the fields give."
            ) from error

    def _fill(self, batch: Batch, shape: Shape) -> None:
        for name in list(vars(batch)):
            if isinstance(value := getattr(batch, name), Tensor | Packing | list | dict):
                if name not in self._axes:
                    raise DataError(
                        f"max_shapes cannot fill the batch's {name}, which no field declares. Make "
                        "it one of the task's `fields`, or leave max_shapes out."
                    )
                setattr(batch, name, self._axes[name].filled(value, shape))
        for field in self._fields:
            field.fill(batch, shape)

    @cached_property
    def _axes(self) -> dict[str, Axes]:
        return SHARED | {name: axes for f in self._fields for name, axes in f.axes().items()}


def _summed(counts: Sequence[Any]) -> Any:
    return sum(counts[1:], counts[0] + np.int64(0)) if len(counts) > 1 else counts[0]
