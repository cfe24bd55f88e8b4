"""The sizes of a user's examples: given as arrays, read from columns, or computed."""

from collections.abc import Mapping, Sequence, Sized
from functools import partial
from operator import itemgetter
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from torch import Tensor

from lit_batching.arrays import Array, Ints, chunks, span_sums
from lit_batching.corpus.locations import HuggingFaceDataset
from lit_batching.errors import DataError, check_choice
from lit_batching.feed.measured import Size
from lit_batching.fields.for_transformers import IGNORED
from lit_batching.formats.cells import LISTS
from lit_batching.tasks.own_dataset.fetching import Fetcher, Workers

TERMS = "loss terms"  # the name under which they are measured, beside the sizes
EXAMPLES_A_JOB = 256
ROWS_A_BLOCK = 1 << 16


def stored_lengths(dataset: Any, size: Size, terms: bool = False) -> Array | None:
    """The sizes, or with `terms` the loss terms, if no example has to be read for them."""
    if not isinstance(size, str):
        return None if callable(size) else np.asarray(size)
    if not isinstance(dataset, HuggingFaceDataset):
        return None
    column = dataset.with_format("arrow").select_columns(size)
    blocks = (_arrow_lengths(block[size], size, terms) for block in column.iter(ROWS_A_BLOCK))
    return np.concatenate([np.empty(0, np.int32), *blocks])


def computed_lengths(
    dataset: Any, sizes: Mapping[str, Size], workers: int, labels: str | None = None
) -> dict[str, Array]:
    """
    Reads each example once, with fixed random numbers, so that all ranks find the same. The size
    named `labels` also gives `TERMS`.
    """
    fetcher = Fetcher(dataset, partial(_measure, sizes, labels))
    jobs = [np.arange(part.start, part.stop) for part in chunks(len(dataset), EXAMPLES_A_JOB)]
    parts = list(Workers(fetcher, workers).stream("sizes", jobs))
    names = parts[0] if parts else sizes
    return {name: np.concatenate([part[name] for part in parts] or [[]]) for name in names}


def has_column(dataset: Any, column: str, required: bool) -> bool:
    if isinstance(dataset, HuggingFaceDataset):
        columns = dataset.column_names  # type: ignore[attr-defined]
    elif not len(dataset):
        return True
    elif not isinstance(columns := Fetcher(dataset, itemgetter(0))["sizes", np.arange(1)], Mapping):
        raise DataError(
            f"sizes names the column {column!r}, but an example is a {type(columns).__name__} and "
            "no mapping. Give a function of an example, or an array."
        )
    if required:
        check_choice("sizes", column, columns)
    return column in columns


def _measure(sizes: Mapping[str, Any], labels: str | None, examples: list[Any]) -> dict[str, Array]:
    found: dict[str, list[Any]] = {}
    for name, size in sizes.items():
        for value in map(size if callable(size) else itemgetter(size), examples):
            for key, part in value.items() if isinstance(value, Mapping) else [(name, value)]:
                found.setdefault(key, []).append(_length(part, key))
                if key == labels:
                    found.setdefault(TERMS, []).append(found[key][-1] - _ignored(part))
    return {name: np.array(lengths) for name, lengths in found.items()}


def _length(value: Any, name: str) -> Any:
    if isinstance(value, str):
        raise _not_a_size(name, "text")
    return len(value) if isinstance(value, Sized) and getattr(value, "ndim", None) != 0 else value


def _ignored(labels: Any) -> int:
    """How many entries are `IGNORED`. One that is itself a sequence must be so throughout."""
    if not isinstance(labels, Sized) or getattr(labels, "ndim", None) == 0 or not len(labels):
        return 0
    if isinstance(labels, Tensor | np.ndarray):
        ignored = np.asarray(labels == IGNORED)
        return int(ignored.all(axis=tuple(range(1, ignored.ndim))).sum())
    entries = list(cast(Sequence[Any], labels))
    if np.isscalar(entries[0]) or getattr(entries[0], "ndim", None) == 0:
        return entries.count(IGNORED)
    return sum(0 < _ignored(entry) == len(entry) for entry in entries)


def _arrow_lengths(column: pa.ChunkedArray, name: str, terms: bool) -> Array:
    if isinstance(column.type, pa.ExtensionType):  # Array2D and its kin are lists of rows
        column = column.cast(column.type.storage_type)
    if isinstance(column.type, LISTS):
        lengths: Array = np.asarray(pc.list_value_length(column))
        return lengths - _arrow_ignored(column)[0] if terms else lengths
    if not (pa.types.is_integer(column.type) or pa.types.is_floating(column.type)):
        raise _not_a_size(name, column.type)
    return np.asarray(column)  # a null becomes NaN, which `checked` reports


def _arrow_ignored(lists: pa.ChunkedArray) -> tuple[Ints, Ints]:
    """As `_ignored` for each list; and the lists' lengths."""
    lengths, entries = np.asarray(pc.list_value_length(lists).fill_null(0)), pc.list_flatten(lists)
    if isinstance(entries.type, LISTS):
        ignored, inner = _arrow_ignored(entries)
        return span_sums((ignored == inner) & (inner > 0), lengths), lengths
    return span_sums(np.asarray(entries) == IGNORED, lengths), lengths


def _not_a_size(name: str, kind: object) -> DataError:
    return DataError(
        f"The size {name!r} is {kind}, which says nothing of a tensor's length. Give a number or "
        "a sequence of ids for each example: tokenise first, or use a function."
    )
