"""Text with one example a line."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.formats.files import as_string, utf8_blocks
from lit_batching.formats.reader import Block, Reader


@dataclass(frozen=True)
class Lines(Reader):
    encoding: str = "utf-8"

    def blocks(self, file: Path) -> Iterator[Block]:
        line = 1
        for block in utf8_blocks(file, self.encoding):
            lines = pc.split_pattern(as_string(block), "\n").values[:-1]
            yield Block([lines], range(line, line + len(lines)))
            line += len(lines)
        if line == 1:
            yield Block([pa.array([], pa.string())], range(0))

    def locate(self, file: Path, row: int) -> str:
        return f"{file}, line {row + 1}"
