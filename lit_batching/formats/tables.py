"""Tables with an example a row: CSV, TSV, JSON Lines, JSON arrays, Parquet and Arrow."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from lit_batching.formats.cells import Column, MissingColumn, as_cells, is_list, joined
from lit_batching.formats.columnar import columnar_blocks
from lit_batching.formats.delimited import Dialect, delimited_blocks
from lit_batching.formats.files import plain_suffix
from lit_batching.formats.reader import Block, Reader
from lit_batching.formats.records import json_blocks

FORMATS = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
    ".parquet": "columnar",
    ".arrow": "columnar",
    ".feather": "columnar",
}


def is_table(path: Path) -> bool:
    """By the suffix, which a compression suffix may follow."""
    return _suffix(path) in FORMATS


@dataclass(frozen=True)
class Table(Reader):
    """
    Reads `columns[i]` as `names[i]`. Cells are strings, lists of strings or lists of integers; a
    block whose lists are all empty has lists of nulls. A file with no table's suffix is TSV.
    """

    columns: tuple[Column, ...]
    encoding: str = "utf-8"
    delimiter: str | None = None
    quoting: bool | None = None
    skip_rows: int = 0
    join_lists: bool = False
    keep_blank: bool = False
    """Whether a blank line is a row of empty cells, as it is in a prediction file."""
    formats: tuple[str, ...] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "formats", tuple(dict.fromkeys(map(_format, self.files))))

    def blocks(self, file: Path) -> Iterator[Block]:
        block = None
        for block in self._raw_blocks(file):
            columns = [
                as_cells(array, f"{file}: the column {column!r}")
                for array, column in zip(block.columns, self.columns, strict=True)
            ]
            columns = [joined(c) if self.join_lists and is_list(c) else c for c in columns]
            yield Block(columns, block.lines)
        if block is None:
            yield Block([pa.array([], pa.string()) for _ in self.columns], range(0))

    def keeping_blanks(self) -> Self:
        return replace(self, keep_blank=True)

    def locate(self, file: Path, row: int) -> str:
        return (
            f"{file}, row {row + 1}" if _format(file) == "columnar" else super().locate(file, row)
        )

    def has(self, column: Column) -> bool:
        """Whether the first shard has this column."""
        try:
            next(replace(self, columns=(column,))._raw_blocks(self.files[0]), None)
        except MissingColumn:
            return False
        return True

    def _raw_blocks(self, file: Path) -> Iterator[Block]:
        if (kind := _format(file)) == "columnar":
            return columnar_blocks(file, self.columns)
        if kind == "json":
            blocks = json_blocks(file, self.columns, self.encoding)
            return _every_line(blocks) if self.keep_blank and _suffix(file) != ".json" else blocks
        delimiter = self.delimiter or ("," if kind == "csv" else "\t")
        quoting = kind == "csv" if self.quoting is None else self.quoting
        dialect = Dialect(delimiter, quoting, self.skip_rows, self.keep_blank)
        return delimited_blocks(file, self.columns, self.encoding, dialect)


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
