"""Batch fields that are made only if someone reads them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lit_batching.arrays import Ints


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
