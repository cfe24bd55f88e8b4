"""What all table formats share: finding a column by name, and the types that cells may have."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.arrays import Bools
from lit_batching.errors import DataError
from lit_batching.formats.strings import is_filled

LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType

Column = str | int
"""A name, a dotted name such as `translation.en` or `target.0`, or a position from 0."""


class MissingColumn(DataError):
    def __init__(self, where: object, column: Column, found: Sequence[str], hint: str = "") -> None:
        listed = ", ".join(repr(name[:40]) for name in found[:20]) or "none"
        self.fact = f"{where} has no column {column!r} (it has {listed})"
        super().__init__(f"{self.fact}. {hint or 'Name the columns with `source` and `target`.'}")

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return DataError, (str(self),)


def is_number(column: Column | None) -> bool:
    return str(column).isdecimal()


def find_name(names: Sequence[str], wanted: str, where: object) -> int | None:
    """The position of a name. Case and spaces count only where they tell two names apart."""
    for spell in (str, _loosely):
        found = [i for i, name in enumerate(names) if spell(name) == spell(wanted)]
        if len(found) > 1:
            raise DataError(f"{where} has {len(found)} columns called {wanted!r}. Rename one.")
        if found:
            return found[0]
    return None


def next_step(names: Sequence[str], path: str, where: object) -> tuple[int, str] | None:
    """Which of `names` a dotted path enters, and the rest of it. A name may itself hold dots."""
    parts = path.split(".")
    for count in range(len(parts), 0, -1):
        if (found := find_name(names, ".".join(parts[:count]), where)) is not None:
            return found, ".".join(parts[count:])
    return None


def is_list(column: pa.Array) -> bool:
    return isinstance(column.type, LISTS)


def as_cells(column: pa.Array, where: str) -> pa.Array:
    """Strings, lists of strings or lists of integers, with nothing null."""
    if not is_list(column):
        return _as_text(column, where)
    values = column.flatten()
    if pa.types.is_integer(values.type) or pa.types.is_boolean(values.type):
        if values.null_count:
            raise DataError(f"{where} has a null in a list of numbers. Fill it in.")
        values = values.cast(pa.int64())
    elif not pa.types.is_null(values.type) or len(values):
        values = _as_text(values, where)
    return _relisted(column, values)


def joined(column: pa.Array) -> pa.Array:
    """Each list as one text, with spaces between its items."""
    texts = _relisted(column, column.flatten().cast(pa.string()).fill_null(""))
    return pc.binary_join(texts, " ")


def has_content(column: pa.Array) -> Bools:
    """False for a cell of nothing but whitespace, and for a list of such."""
    return is_filled(joined(column) if is_list(column) else column.cast(pa.string()).fill_null(""))


def side_by_side(columns: Sequence[pa.Array]) -> pa.Array:
    """A list of each row's texts that are not blank, or else of its first."""
    kept = np.stack([is_filled(column) for column in columns], axis=1)
    kept[:, 0] |= ~kept.any(axis=1)
    rows, places = kept.nonzero()
    texts = pa.concat_arrays(columns).take(places * len(kept) + rows)
    return pa.ListArray.from_arrays(np.append(0, kept.sum(axis=1).cumsum()), texts)


def _as_text(column: pa.Array, where: str) -> pa.Array:
    try:
        return joined(column) if is_list(column) else column.cast(pa.string()).fill_null("")
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise DataError(
            f"{where} holds {column.type}, which is not text. "
            "Name a field inside it with a dot, as in translation.en."
        ) from error


def _relisted(lists: pa.Array, values: pa.Array) -> pa.Array:
    ends = pc.cumulative_sum(pc.list_value_length(lists).fill_null(0).cast(pa.int32()))
    return pa.ListArray.from_arrays(pa.concat_arrays([pa.array([0], pa.int32()), ends]), values)


def _loosely(name: str) -> str:
    return " ".join(name.replace("_", " ").casefold().split())
