"""Text with a document a line, where a blank line is no document."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lit_batching.errors import DataError
from lit_batching.formats.cells import is_list
from lit_batching.formats.files import plain_suffix
from lit_batching.formats.layout import SPLIT_WORDS, files_in, find_split, one_candidate
from lit_batching.formats.lines import Lines
from lit_batching.formats.reader import Block, Reader
from lit_batching.formats.strings import is_filled
from lit_batching.formats.tables import are_tables


@dataclass(frozen=True)
class FilledRows(Reader):
    """The rows of a one-column reader that are not blank."""

    rows: Reader

    def blocks(self, file: Path) -> Iterator[Block]:
        for block in self.rows.blocks(file):
            (cells,) = block.columns
            kept = np.flatnonzero(cells.value_lengths() if is_list(cells) else is_filled(cells))
            if isinstance(self.rows, Lines) and len(kept) and block.lines[0] == 1:
                _refuse_json(file, cells[kept[0]].as_py())
            yield Block([cells.take(kept)], np.asarray(block.lines)[kept])


def without_blanks(reader: Reader, split: str) -> Reader:
    """A file to predict from keeps its blank lines, so that answers line up with it."""
    if isinstance(reader, Lines):
        are_tables(reader.files)
    return reader if split == "predict" else FilledRows(reader.files, reader.names, reader)


def document_files(folder: Path, split: str, wanted: Callable[[Path], bool]) -> list[Path]:
    """Files such as `train.txt`, or else one such as `wiki.train.tokens` or `en_dev_human.txt`."""
    if files := find_split(folder, split, wanted):
        return files
    inside = re.compile(rf"[._-](?:{SPLIT_WORDS[split]})[._-]", re.IGNORECASE)
    files = [file for file in files_in(folder) if inside.search(file.name) and wanted(file)]
    one_candidate(split, folder, [file.name for file in files])
    return files


def _refuse_json(file: Path, line: str) -> None:
    """JSON Lines under a suffix that does not say so."""
    record = None
    with suppress(ValueError, RecursionError):
        record = json.loads(line) if line.startswith("{") else None
    if record and plain_suffix(file).lower() not in (".txt", ".tgt"):
        raise DataError(
            f"{file} opens with a JSON object. End its name in .jsonl to read a column of it, "
            "or in .txt to take its lines as text."
        )
