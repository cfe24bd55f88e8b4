"""Lines in a layout of the user's own, which a Python function takes apart."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FunctionType

import pyarrow as pa

from lit_batching.errors import DataError
from lit_batching.formats.lines import Lines
from lit_batching.formats.reader import Block, Reader

Cell = str | Sequence[str] | Sequence[int]


@dataclass(frozen=True)
class ParsedLines(Reader):
    """
    `parse` gives a line's cell for each of `names`, or raises a ValueError. It runs only to fill
    the cache, which follows edits to its own code and defaults, but not to what it calls or reads.
    """

    parse: Callable[[str], Sequence[Cell]] = field(repr=False)
    encoding: str = "utf-8"
    code: object = field(init=False)

    def __post_init__(self) -> None:
        if not isinstance(parse := self.parse, FunctionType) or parse.__closure__:
            raise DataError(
                "The cache knows `parse` by its code alone. Give a function at the top level of a "
                "module, or subclass Reader with your options as its fields."
            )
        defaults = parse.__defaults__, parse.__kwdefaults__
        object.__setattr__(self, "code", (_spelt(parse.__code__), defaults))

    def blocks(self, file: Path) -> Iterator[Block]:
        for block in Lines(self.files, self.names, self.encoding).blocks(file):
            columns: list[list[Cell]] = [[] for _ in self.names]
            for number, line in zip(block.lines, block.columns[0].to_pylist(), strict=True):
                try:
                    cells = self.parse(line)
                except ValueError as error:
                    raise DataError(f"{file}, line {number}: {error}") from error
                if len(cells) != len(columns):
                    raise DataError(
                        f"{file}, line {number}: `parse` gave {len(cells)} cells. Make it give "
                        f"one for each of {', '.join(self.names)}."
                    )
                for column, cell in zip(columns, cells, strict=True):
                    column.append(cell)
            yield Block([pa.array(column) for column in columns], block.lines)


def _spelt(value: object) -> object:
    """The same in every process, unlike a code object's `repr` or a set's order."""
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, [*map(_spelt, value.co_consts)]
    return sorted(map(repr, value)) if isinstance(value, frozenset) else value
