"""Documents and their summaries as lists of texts, however the files hold them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sentencex  # type: ignore[import-untyped]

from lit_batching.errors import DataError
from lit_batching.formats.articles import NUMBERS, TEXTS
from lit_batching.formats.cells import is_list
from lit_batching.formats.reader import Block, Reader


def split_sentences(text: str, language: str) -> list[str]:
    """A line break always ends a sentence. Within a line, sentencex finds the ends."""
    found = [sentencex.segment(language, line) for line in text.split("\n") if line]
    return list(filter(None, map(str.strip, chain.from_iterable(found))))


@dataclass(frozen=True)
class Summaries(Reader):
    """
    Serves `source` and `target` as lists of strings, and `labels` as lists of integers. A list is
    taken as it is, unless `join` makes one text of its sentences. A string is a list of one or,
    given a `language`, of its sentences; so is the first of a list of references. A `target` that
    `inner` lacks is empty.
    """

    inner: Reader
    target_list: str | None
    language: str | None
    join: bool
    roles: tuple[str, ...] = field(init=False)
    splitter: str = version("sentencex")

    def __post_init__(self) -> None:
        object.__setattr__(self, "roles", self.names)

    @property
    def inputs(self) -> list[Path]:
        return self.inner.inputs

    def locate(self, file: Path, row: int) -> str:
        return self.inner.locate(file, row)

    def blocks(self, file: Path) -> Iterator[Block]:
        done = 0
        for block in self.inner.blocks(file):
            given = dict(zip(self.inner.names, block.columns, strict=True))
            try:
                columns = [self._column(name, given, len(block.lines)) for name in self.names]
            except _BadRow as bad:
                row, problem = bad.args
                raise DataError(f"{self.locate(file, done + row)}: {problem}") from None
            yield Block(columns, block.lines)
            done += len(block.lines)

    def _column(self, name: str, given: dict[str, pa.Array], rows: int) -> pa.Array:
        if (column := given.get(name)) is None:
            return pa.array([[]] * rows, TEXTS)
        if name == "labels":
            return _labels(column)
        if not is_list(column):
            return self._listed(column)
        column = column.cast(TEXTS)
        if name == "target" and self.target_list is None:
            _refuse(
                pc.greater(column.value_lengths(), 1),
                "the target is a list of several texts. Say what they are: target_list=sentences "
                "for the sentences of one summary, or target_list=references for alternatives.",
            )
        if name == "target" and self.target_list == "references":
            first = pc.binary_join(pc.list_slice(column, 0, 1), "")
            return self._listed(first) if self.language else column
        return self._listed(pc.binary_join(column, " ")) if self.join else column

    def _listed(self, texts: pa.Array) -> pa.Array:
        if self.language is None:
            return pa.ListArray.from_arrays(np.arange(len(texts) + 1), texts.cast(pa.string()))
        return pa.array([split_sentences(text, self.language) for text in texts.to_pylist()], TEXTS)


class _BadRow(Exception):
    """A row of a block, and what is wrong with it."""


def _refuse(bad: pa.Array, problem: str) -> None:
    if (row := pc.index(bad, True).as_py()) >= 0:
        raise _BadRow(row, problem)


def _labels(column: pa.Array) -> pa.Array:
    """CSV has no lists, so there they are text, such as `[0, 2]` or `0 2`."""
    if is_list(column) and not pa.types.is_string(column.type.value_type):
        return column.cast(NUMBERS)
    texts = pc.binary_join(column, " ") if is_list(column) else column
    texts = pc.ascii_trim_whitespace(pc.replace_substring_regex(texts, r"[\[\],]", " "))
    valid = pc.match_substring_regex(texts, r"^(-?\d{1,9}(\s+|$))*$")
    _refuse(pc.invert(valid), "the labels are not whole numbers. Write them as in [0, 2].")
    filled = pc.if_else(pc.equal(texts, ""), None, texts)
    return pc.ascii_split_whitespace(filled).cast(NUMBERS).fill_null([])
