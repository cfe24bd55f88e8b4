"""What every format provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from lit_batching.arrays import Ints


@dataclass(frozen=True)
class Block:
    """Some rows of a file: an array for each of the reader's columns, and each row's line."""

    columns: Sequence[pa.Array]
    lines: range | Ints


@dataclass(frozen=True)
class Reader(ABC):
    """
    Reads the columns `names` from `files`, a split's shards. The `repr` goes into cache keys, so
    it must show every option that changes what is read, and no path.
    """

    files: tuple[Path, ...] = field(repr=False)
    names: tuple[str, ...] = field(repr=False)

    @property
    def inputs(self) -> list[Path]:
        """Every file whose content matters."""
        return list(self.files)

    @abstractmethod
    def blocks(self, file: Path) -> Iterator[Block]:
        """At least one block, even of an empty file."""

    def keeping_blanks(self) -> Self:
        """For a file to predict from, whose answers must line up with it."""
        wrapped: dict[str, Any] = {
            name: value.keeping_blanks()
            for name, value in vars(self).items()
            if isinstance(value, Reader)
        }
        return replace(self, **wrapped) if wrapped else self

    def locate(self, file: Path, row: int) -> str:
        """Where a row of a file is, for a message. Reads the file again."""
        for block in self.blocks(file):
            if row < len(block.lines):
                return f"{file}, line {block.lines[row]}"
            row -= len(block.lines)
        raise IndexError(row)
