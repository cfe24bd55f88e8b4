"""What every format provides."""

import filecmp
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from lit_batching.arrays import Bools, Ints
from lit_batching.errors import DataError
from lit_batching.formats.cells import has_content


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

    BY_SHARD: ClassVar[tuple[str, ...]] = ("files",)
    """The fields that hold something for each shard."""

    files: tuple[Path, ...] = field(repr=False)
    names: tuple[str, ...] = field(repr=False)

    @property
    def inputs(self) -> list[Path]:
        """Every file whose content matters."""
        return list(self.files)

    @property
    def wrapped(self) -> dict[str, "Reader"]:
        """The fields that are readers themselves."""
        return {name: value for name, value in vars(self).items() if isinstance(value, Reader)}

    @abstractmethod
    def blocks(self, file: Path) -> Iterator[Block]:
        """At least one block, even of an empty file."""

    def keeping_blanks(self) -> Self:
        """For a file to predict from, whose answers must line up with it."""
        wrapped: dict[str, Any] = {name: r.keeping_blanks() for name, r in self.wrapped.items()}
        return replace(self, **wrapped) if wrapped else self

    def filled(self, block: Block) -> Bools:
        """False for the rows that stand for a blank line."""
        return np.asarray(np.any([has_content(column) for column in block.columns], axis=0))

    def followed_by(self, others: Sequence["Reader"]) -> Self:
        """One reader of all their shards."""
        for other in others:
            if not self._reads_like(other):
                raise unlike(self, other)
        changes: dict[str, Any] = {
            name: tuple(item for reader in (self, *others) for item in getattr(reader, name))
            for name in self.BY_SHARD
        }
        for name, inner in self.wrapped.items():
            changes[name] = inner.followed_by([getattr(other, name) for other in others])
            if inner.files == self.files:
                changes["files"] = changes[name].files
        return replace(self, **changes)

    def shards(self, part: slice) -> Self:
        """A reader of some of the files."""
        changes: dict[str, Any] = {name: r.shards(part) for name, r in self.wrapped.items()}
        changes |= {name: getattr(self, name)[part] for name in {"files", *self.BY_SHARD}}
        return replace(self, **changes)

    def locate(self, file: Path, row: int) -> str:
        """Where a row of a file is, for a message. Reads the file again."""
        for block in self.blocks(file):
            if row < len(block.lines):
                return f"{file}, line {block.lines[row]}"
            row -= len(block.lines)
        raise IndexError(row)

    def _reads_like(self, other: "Reader") -> bool:
        apart = {"files", *self.BY_SHARD, *self.wrapped}
        options = [f.name for f in fields(self) if f.init and f.compare and f.name not in apart]
        return type(other) is type(self) and all(
            _same(getattr(self, name), getattr(other, name)) for name in options
        )


def concatenated(parts: Sequence[Sequence[Reader]]) -> list[Reader]:
    """A split's readers, from those of each of its parts."""
    parts = [readers for readers in parts if readers]
    for readers in parts:
        if len(readers) != len(parts[0]):
            raise unlike(parts[0][0], readers[0])
    sides = zip(*parts, strict=True)
    return [first.followed_by(rest) if rest else first for first, *rest in sides]


def unlike(one: Reader, other: Reader) -> DataError:
    return DataError(
        f"{other.inputs[0]} differs from {one.inputs[0]} in its format, sides, columns or "
        "dictionary, so they are no shards of one split. Leave one out, or convert it."
    )


def _same(one: object, other: object) -> bool:
    if isinstance(one, Path) and isinstance(other, Path) and one.is_file() and other.is_file():
        return filecmp.cmp(one, other, shallow=False)
    return one == other
