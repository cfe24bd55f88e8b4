"""Files of bracketed trees, one a line or pretty-printed, and tables with one in a cell."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.ahead import map_ahead
from lit_batching.arrays import Array, Bools, Ints, offsets_of
from lit_batching.errors import DataError
from lit_batching.formats.brackets import Parse, parse
from lit_batching.formats.files import MAX_LINE_CHARACTERS, utf8_blocks
from lit_batching.formats.pruning import Pruning, parent_k_labels
from lit_batching.formats.reader import Block, Reader
from lit_batching.formats.strings import is_filled, to_bytes

COLUMNS = ("words", "target", "brackets", "depths", "has_word", "faults", "capped")
"""`target` has the labels and `brackets` the raw text. The last two have one number a tree."""

PIECE_BYTES = 1 << 20  # few enough that the parser's arrays stay in the processor's cache


@dataclass(frozen=True, kw_only=True)
class Treebank(Reader):
    """Reads `COLUMNS`."""

    encoding: str = "utf-8"
    blank_rows: bool | None = False
    """Whether a blank line is a failed parse. None: only in a file with one tree a line."""
    repair: bool = False
    pruning: Pruning = Pruning()  # noqa: RUF009 (it is frozen)
    parent_k: bool = False

    def blocks(self, file: Path) -> Iterator[Block]:
        texts, blank_rows = pieces(utf8_blocks(file, self.encoding), file), self.blank_rows
        if not (first := next(texts)):  # an empty file has no rows
            first, blank_rows = b"\n", False
        if blank_rows is None:
            blank_rows = not _is_pretty(parse(first, repair=self.repair))

        def read(text: bytes) -> tuple[list[pa.Array], Ints, int]:
            parsed = parse(text, blank_rows=blank_rows, repair=self.repair)
            return self._columns(parsed), parsed.first_lines, parsed.line_count

        # Many treebanks have a small file a document, which is not worth starting a thread for.
        line, later = 1, map_ahead(read, texts, ahead=2, threads=2)
        for columns, lines, count in chain([read(first)], later):
            yield Block(columns, lines + line)
            line += count

    def filled(self, block: Block) -> Bools:
        return is_filled(block.columns[COLUMNS.index("brackets")])

    def _columns(self, parsed: Parse) -> list[pa.Array]:
        forest, capped = self.pruning(parsed.forest)
        labels = parent_k_labels(forest) if self.parent_k else forest.labels
        ones = np.ones_like(forest.sizes)
        return [
            _lists(forest.words, forest.count(forest.has_word)),
            _lists(labels, forest.sizes * (1 + self.parent_k)),
            parsed.texts,
            _lists(forest.depths, forest.sizes),
            _lists(forest.has_word.view(np.uint8), forest.sizes),
            _lists(parsed.faults.astype(np.uint8), ones),
            _lists(capped.astype(np.int32), ones),
        ]


@dataclass(frozen=True, kw_only=True)
class TreeTable(Treebank):
    """The same from a `table` of one column. Each cell is a row, whether or not it parses."""

    table: Reader

    def blocks(self, file: Path) -> Iterator[Block]:
        for block in self.table.blocks(file):
            (cells,) = block.columns
            lines = pc.binary_join_element_wise(pc.replace_substring(cells, "\n", " "), "", "\n")
            parsed = parse(to_bytes(lines)[0].tobytes(), repair=self.repair, by_line=True)
            yield Block(self._columns(replace(parsed, texts=cells)), block.lines)

    def locate(self, file: Path, row: int) -> str:
        return self.table.locate(file, row)


def pieces(blocks: Iterable[bytes], file: Path) -> Iterator[bytes]:
    """The text, cut only where a tree is certain to start."""
    rest = b""
    for text in blocks:
        text, at = rest + text, 0
        while cut := text.find(b"\n(", at + PIECE_BYTES) + 1:
            yield text[at:cut]
            at = cut
        if len(rest := text[at:]) > MAX_LINE_CHARACTERS:
            raise DataError(
                f"{file} has over {MAX_LINE_CHARACTERS:,} bytes in which no line starts with `(`. "
                "Check that it holds trees, each starting in the first column."
            )
    yield rest


def _is_pretty(parsed: Parse) -> bool:
    return bool(((parsed.last_lines > parsed.first_lines) & (parsed.faults == 0)).any())


def _lists(values: Array | pa.Array, lengths: Ints) -> pa.Array:
    return pa.LargeListArray.from_arrays(offsets_of(lengths), values)
