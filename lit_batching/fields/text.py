"""Raw text in a batch, which may be made only if someone reads it."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

from lit_batching.arrays import Ints
from lit_batching.corpus.task import Task
from lit_batching.corpus.view import View
from lit_batching.fields.examples import Limits
from lit_batching.fields.field import ROWS, Axes, Field


@dataclass(eq=False)
class TextField(Field):
    """The raw cells of `column` as the list `name`, which should end in `_text`."""

    name: str
    column: str
    _: KW_ONLY
    deferred: bool = False
    """Whether the batch declares it `on_demand`."""

    def measure(self, task: Task, view: View, limits: Limits) -> bool:
        self._read: Callable[[Ints], Any] = partial(view.text, self.column)
        return view.has(self.column)

    def gather(self, rows: Ints, batch: dict[str, Any]) -> None:
        batch[self.name] = Deferred(self._read, rows) if self.deferred else self._read(rows)

    def axes(self) -> Mapping[str, Axes]:
        return {self.name: Axes((ROWS,), "")}


@dataclass(frozen=True)
class Deferred:
    """Stands for `make(examples)` in an `on_demand` field."""

    make: Callable[[Ints], Any]
    examples: Ints

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickled as its value, so that a saved batch does not take the corpus along."""
        value = self.make(self.examples)
        return (type(None), ()) if value is None else (type(value), (value,))


class _OnDemand:
    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, batch: object, value: object) -> None:
        vars(batch)[self.name] = value

    def __get__(self, batch: object, owner: type) -> Any:
        value = None if batch is None else vars(batch)[self.name]
        if isinstance(value, Deferred):
            value = vars(batch)[self.name] = value.make(value.examples)
        return value


def on_demand() -> Any:
    """A dataclass field, None by default, that turns a `Deferred` into its value when read."""
    return _OnDemand()
