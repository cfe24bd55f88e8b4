"""Targets of which a row has several."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow.compute as pc

from lit_batching.formats.cells import is_list, side_by_side
from lit_batching.formats.reader import Block, Reader


@dataclass(frozen=True)
class References(Reader):
    """The columns of `inner`, with each row's first `target`, and then all as `references`."""

    inner: Reader
    position: int

    @staticmethod
    def of(inner: Reader) -> Reader:
        if "target" not in inner.names or "references" in inner.names:
            return inner
        names = (*inner.names, "references")
        return References(inner.files, names, inner, inner.names.index("target"))

    def blocks(self, file: Path) -> Iterator[Block]:
        for block in self.inner.blocks(file):
            columns = list(block.columns)
            targets = columns[self.position]
            references = targets if is_list(targets) else side_by_side([targets])
            columns[self.position] = pc.list_element(references, 0)
            yield Block([*columns, references], block.lines)

    def locate(self, file: Path, row: int) -> str:
        return self.inner.locate(file, row)
