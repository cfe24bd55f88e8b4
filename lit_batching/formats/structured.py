"""Structure inside a line or a cell: sentences, turns, attributes and key-value records."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.arrays import offsets_of
from lit_batching.errors import DataError
from lit_batching.formats.cells import is_list, joined
from lit_batching.formats.literals import unquoted
from lit_batching.formats.reader import Block, Reader
from lit_batching.formats.strings import is_filled

Where = Callable[[int], str]
"""The file and line of a block's row."""

RECORD = r"(?s)^(?P<key>.+?)\s*(?:<kv>(?P<plain>.*)|\[(?P<bracketed>.*)\])$"


@dataclass(frozen=True)
class Structure:
    """How one side is written. With no `kind`, a cell is text, or sentences if it is a list."""

    kind: str | None
    separator: str
    quoted: bool = False
    attributes: tuple[str, ...] = ()

    def names(self, side: str) -> tuple[str, ...]:
        """What `parse` gives. The last is the raw text."""
        own = {"attributes": self.attributes, "records": (side, "keys"), "dialogue": ("target",)}
        return *own.get(self.kind or "", (side,)), f"{side}_text"

    def parse(self, cells: pa.Array, where: Where) -> list[pa.Array]:
        plain = self.kind in (None, "text")
        if is_list(cells):
            cells = cells.cast(pa.list_(pa.string()))
            if self.kind == "text":
                return [joined(cells)] * 2
            text = pc.binary_join(cells, glue(self.separator))
        else:
            text = (
                unquoted(cells, None if plain else self.separator, where) if self.quoted else cells
            )
            if plain:
                return [text, text]
            cells = pc.split_pattern(self._separated(text), self.separator)
        if self.kind == "attributes":
            return [*self._attributes(cells, text, where), text]
        items = _without_blanks(cells)
        return [*(_records(items, where) if self.kind == "records" else [items]), text]

    def _separated(self, text: pa.Array) -> pa.Array:
        if self.kind == "dialogue" and self.separator != "\t":
            # DailyDialog may list a topic, acts and emotions after the last turn, as numbers.
            labels = rf"{re.escape(self.separator)} *\t[\d\s]*$"
            return pc.replace_substring_regex(text, labels, "")
        if self.kind == "records":
            e2e = pc.replace_substring_regex(text, r"\]\s*,", "]" + self.separator)
            return pc.if_else(pc.match_substring(text, "<kv>"), text, e2e)
        return text

    def _attributes(self, cells: pa.Array, text: pa.Array, where: Where) -> list[pa.Array]:
        counts, filled = cells.value_lengths().to_numpy(), is_filled(text)
        if len(wrong := np.flatnonzero(filled & (counts != len(self.attributes)))):
            raise DataError(
                f"{where(wrong[0])}: {counts[wrong[0]]} attribute(s), where others have "
                f"{len(self.attributes)}. Put one {self.separator!r} between values, and leave a "
                "missing one empty."
            )
        firsts, rows = offsets_of(counts)[:-1], np.arange(len(counts) + 1, dtype=np.int32)
        places = (pa.array(firsts + i, mask=~filled) for i in range(len(self.attributes)))
        columns = (cells.flatten().take(place).fill_null("") for place in places)
        # Lists of one value, or of none where it is missing.
        return [_without_blanks(pa.ListArray.from_arrays(rows, column)) for column in columns]


@dataclass(frozen=True)
class Structured(Reader):
    """Parses the columns of `cells`. The first `merged` are the fields of one."""

    cells: Reader
    structures: tuple[Structure, ...]
    merged: int = 1

    def blocks(self, file: Path) -> Iterator[Block]:
        for block in self.cells.blocks(file):
            first, *rest = block.columns[self.merged - 1 :]
            if self.merged > 1:
                fields = [joined(c) if is_list(c) else c for c in block.columns[: self.merged]]
                first = pc.binary_join_element_wise(*fields, self.structures[0].separator)
            sides = zip(self.structures, (first, *rest), strict=True)
            where = partial(_where, file, block)
            yield Block([c for side, cells in sides for c in side.parse(cells, where)], block.lines)

    def locate(self, file: Path, row: int) -> str:
        return self.cells.locate(file, row)


def glue(separator: str) -> str:
    """What stands between items that become one text again."""
    return separator if separator.isspace() else f" {separator} "


def count_fields(reader: Reader, separator: str, quoted: bool) -> int:
    """In the first cell that is not blank."""
    for file in reader.files:
        for block in reader.blocks(file):
            structure = Structure("sentences", separator, quoted)
            text = structure.parse(block.columns[0], partial(_where, file, block))[-1]
            if len(text := text.filter(is_filled(text))):
                return int(text[0].as_py().count(separator)) + 1
    raise DataError(f"{reader.files[0]} has no attributes to count. Name them with `attributes`.")


def _where(file: Path, block: Block, row: int) -> str:
    return f"{file}, line {block.lines[row]}"


def _without_blanks(lists: pa.Array) -> pa.Array:
    items = pc.utf8_trim_whitespace(lists.flatten())
    filled = is_filled(items)
    offsets = offsets_of(filled)[offsets_of(lists.value_lengths().to_numpy())]
    return pa.ListArray.from_arrays(offsets.astype(np.int32), items.filter(filled))


def _records(items: pa.Array, where: Where) -> list[pa.Array]:
    """The values and the keys, from `key[value]` or `key<kv>value`."""
    found = pc.extract_regex(items.values, RECORD)
    if found.null_count:
        first = pc.index(found.is_null(), True).as_py()
        raise DataError(
            f"{where(pc.list_parent_indices(items)[first].as_py())}: "
            f"{items.values[first].as_py()[:60]!r} is no record. Write key[value] with commas "
            "between records, or key<kv>value with tabs."
        )
    keys, plain, bracketed = found.flatten()
    values = pc.utf8_trim_whitespace(pc.binary_join_element_wise(plain, bracketed, ""))
    return [pa.ListArray.from_arrays(items.offsets, column) for column in (values, keys)]
