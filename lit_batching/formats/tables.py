"""Tables with an example a row: CSV, TSV, JSON Lines, JSON arrays, Parquet and Arrow."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from lit_batching.errors import DataError
from lit_batching.formats.cells import (
    Column,
    MissingColumn,
    as_cells,
    is_list,
    joined,
    side_by_side,
)
from lit_batching.formats.columnar import columnar_blocks
from lit_batching.formats.delimited import Dialect, delimited_blocks
from lit_batching.formats.files import plain_suffix
from lit_batching.formats.reader import Block, Reader
from lit_batching.formats.records import json_blocks

FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    **dict.fromkeys((".json", ".jsonl", ".ndjson", ".jsonlines"), "json"),
    **dict.fromkeys((".parquet", ".parq", ".pq"), "columnar"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "columnar"),
}


def is_table(path: Path) -> bool:
    """By the suffix, which a compression suffix may follow."""
    return _suffix(path) in FORMATS


def are_tables(files: Sequence[Path], is_table: Callable[[Path], bool] = is_table) -> bool:
    """Whether there are files, and all are tables. Tables and text together are an error."""
    kinds = {is_table(file): file for file in reversed(files)}
    if len(kinds) > 1:
        raise DataError(
            f"{kinds[True]} is a table and {kinds[False]} is not, so they are no shards of one "
            "split. Name files of one kind."
        )
    return True in kinds


@dataclass(frozen=True)
class Table(Reader):
    """
    Reads `columns[i]` as `names[i]`. Cells are strings, lists of strings or lists of integers; a
    block whose lists are all empty has lists of nulls. A file with no table's suffix is TSV.
    A tuple of columns gives each row a list of its texts in them.
    """

    columns: tuple[Column | tuple[Column, ...], ...]
    encoding: str = "utf-8"
    delimiter: str | None = None
    quoting: bool | None = None
    skip_rows: int = 0
    join_lists: bool = False
    keep_blank: bool = False
    """Whether a blank line is a row of empty cells, as it is in a prediction file."""
    lacking: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    """The names that `narrowed` left out, each with the reason."""
    formats: tuple[str, ...] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "formats", tuple(dict.fromkeys(map(_format, self.files))))

    def blocks(self, file: Path) -> Iterator[Block]:
        block = None
        for block in self._raw_blocks(file):
            arrays = dict(zip(self._flat, block.columns, strict=True))
            yield Block([self._cells(column, arrays, file) for column in self.columns], block.lines)
        if block is None:
            yield Block([pa.array([], pa.string()) for _ in self.columns], range(0))

    def keeping_blanks(self) -> Self:
        return replace(self, keep_blank=True)

    def locate(self, file: Path, row: int) -> str:
        return (
            f"{file}, row {row + 1}" if _format(file) == "columnar" else super().locate(file, row)
        )

    def narrowed(self, optional: Collection[str]) -> Self:
        """Less what the first shard lacks of the `optional` names, and of each tuple of columns."""
        kept, lacking = {}, {}
        for name, column in zip(self.names, self.columns, strict=True):
            try:
                checked = name in optional or isinstance(column, tuple)
                kept[name] = self._present(column) if checked else column
            except MissingColumn as error:
                if name not in optional:
                    raise
                lacking[name] = error.fact
        return replace(self, names=tuple(kept), columns=tuple(kept.values()), lacking=lacking)

    def _present(self, column: Column | tuple[Column, ...]) -> Column | tuple[Column, ...]:
        """The column, or those of a tuple that are there. Raises if none is."""
        if not isinstance(column, tuple):
            next(replace(self, columns=(column,))._raw_blocks(self.files[0]), None)
            return column
        present = []
        for one in column:
            with suppress(MissingColumn):
                block = next(replace(self, columns=((one,),))._raw_blocks(self.files[0]), None)
                if block is None or not pa.types.is_null(block.columns[0].type):
                    present.append(one)
        if not present:
            self._present(column[0])
        return tuple(present) or column[:1]

    @property
    def _flat(self) -> list[Column]:
        return [one for c in self.columns for one in (c if isinstance(c, tuple) else [c])]

    def _cells(
        self, column: Column | tuple[Column, ...], arrays: Mapping[Column, pa.Array], file: Path
    ) -> pa.Array:
        if not isinstance(column, tuple):
            cells = as_cells(arrays[column], f"{file}: the column {column!r}")
            return joined(cells) if self.join_lists and is_list(cells) else cells
        texts = [self._cells(one, arrays, file) for one in column]
        for one, cells in zip(column, texts, strict=True):
            if is_list(cells):
                raise DataError(
                    f"{file}: the column {one!r} holds lists, where each of several columns is "
                    f"one text. Name it alone, or name its items, as in {one}.0."
                )
        return side_by_side(texts)

    def _raw_blocks(self, file: Path) -> Iterator[Block]:
        if (kind := _format(file)) == "columnar":
            return columnar_blocks(file, self._flat)
        if kind == "json":
            sparse = set(self._flat) - set(self.columns)
            blocks = json_blocks(file, self._flat, self.encoding, sparse)
            return _every_line(blocks) if self.keep_blank and _suffix(file) != ".json" else blocks
        delimiter = self.delimiter or ("," if kind == "csv" else "\t")
        quoting = True if kind == "csv" and self.quoting is None else self.quoting
        dialect = Dialect(delimiter, quoting, self.skip_rows, self.keep_blank)
        return delimited_blocks(file, self._flat, self.encoding, dialect)


def _every_line(blocks: Iterator[Block]) -> Iterator[Block]:
    """With nulls for the lines that the blocks pass over."""
    line = 1
    for block in (block for block in blocks if len(block.lines)):
        lines = np.arange(line, block.lines[-1] + 1)
        rows = pa.array(np.searchsorted(block.lines, lines), mask=~np.isin(lines, block.lines))
        yield Block([column.take(rows) for column in block.columns], lines)
        line += len(lines)


def _suffix(path: Path) -> str:
    return plain_suffix(path).lower()


def _format(path: Path) -> str:
    return FORMATS.get(_suffix(path), "tsv")
