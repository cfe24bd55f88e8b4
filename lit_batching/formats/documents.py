"""Text with a document a line, where a blank line is no document."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from lit_batching.formats.layout import SPLIT_WORDS, files_in, find_split, one_candidate
from lit_batching.formats.lines import Lines
from lit_batching.formats.reader import Block, Reader


@dataclass(frozen=True)
class Documents(Reader):
    encoding: str = "utf-8"

    def blocks(self, file: Path) -> Iterator[Block]:
        for block in Lines(self.files, self.names, self.encoding).blocks(file):
            (lines,) = block.columns
            filled = np.flatnonzero(pc.binary_length(pc.utf8_ltrim_whitespace(lines)))
            yield Block([lines.take(filled)], block.lines[0] + filled) if len(lines) else block


def document_reader(files: list[Path], name: str, encoding: str, split: str) -> Reader:
    """A file to predict from keeps its blank lines, so that answers line up with it."""
    return (Lines if split == "predict" else Documents)(tuple(files), (name,), encoding)


def document_files(folder: Path, split: str, wanted: Callable[[Path], bool]) -> list[Path]:
    """Files such as `train.txt`, or else one such as `wiki.train.tokens` or `en_dev_human.txt`."""
    if files := find_split(folder, split, wanted):
        return files
    inside = re.compile(rf"[._-](?:{SPLIT_WORDS[split]})[._-]", re.IGNORECASE)
    files = [file for file in files_in(folder) if inside.search(file.name) and wanted(file)]
    one_candidate(split, folder, [file.name for file in files])
    return files
