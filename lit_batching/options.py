"""What all groups of options share. `compare=False` marks those that may differ by rank."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, TypeGuard, TypeVar

from lit_batching.errors import DataError, check_choice, check_whole

T = TypeVar("T")

SPLITS = ("train", "val", "test", "predict")


@dataclass(kw_only=True, eq=False, repr=False)
class Options:
    def __post_init__(self) -> None:
        for option in fields(self):
            value, kind = getattr(self, option.name), option.type
            if kind is bool:
                check_choice(option.name, value, (True, False))
            elif kind is str and not isinstance(value, str):
                raise DataError(f"{option.name} must be text, not {value!r}. Quote it.")
            elif kind is int or (kind == int | None and value is not None):
                minimum = int(option.default != 0 and option.name not in ("prefetch", "rank"))
                setattr(self, option.name, check_whole(option.name, value, minimum))


def with_options(options: T, /, **changes: Any) -> T:
    """A view with other values, which are not checked again."""
    if all(vars(options).get(name) is value for name, value in changes.items()):
        return options
    view = object.__new__(type(options))
    vars(view).update(vars(options), **changes)
    return view


def changed(options: Options, *names: str) -> list[str]:
    """Those of these options that are not at their defaults."""
    declared = options.__dataclass_fields__
    values = (
        (name, getattr(options, name), declared[name].default) for name in names if name in declared
    )
    return [
        name
        for name, value, usual in values
        if value is not usual and (usual is None or value != usual)
    ]


def value_for(name: str, option: Any) -> Any:
    """Of an option that is one value for all, or a mapping by name."""
    return option.get(name) if isinstance(option, Mapping) else option


def all_values(option: Any) -> list[Any]:
    values = option.values() if isinstance(option, Mapping) else [option]
    return [value for value in values if value is not None]


def is_several(value: object) -> TypeGuard[Sequence[Any]]:
    """A list, be it a tuple or Hydra's."""
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)
