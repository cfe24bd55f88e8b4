"""Summarisation corpora with a file for each document: numbered JSON, and CNN/DailyMail stories."""

import json
import os
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from lit_batching.arrays import chunks
from lit_batching.errors import DataError
from lit_batching.formats.compression import COMPRESSED
from lit_batching.formats.files import MAX_LINE_CHARACTERS, text_blocks
from lit_batching.formats.layout import PathLike, expand, in_order
from lit_batching.formats.pickles import load_plain
from lit_batching.formats.reader import Block, Reader

DOCUMENTS_A_BLOCK = 1024
UNLABELLED = -(1 << 63)  # the only label of a document that comes without any
TEXTS, NUMBERS = pa.list_(pa.string()), pa.list_(pa.int64())
NUMBERED = re.compile(rf"(\d+)\.json{COMPRESSED}", re.IGNORECASE)
STORY = re.compile(rf"[^.].*\.story{COMPRESSED}", re.IGNORECASE)


def is_story(file: Path) -> bool:
    return bool(STORY.fullmatch(file.name))


def is_numbered(file: Path) -> bool:
    return bool(NUMBERED.fullmatch(file.name))


def in_folder(folder: Path) -> list[Path]:
    """The folder's numbered documents, or else its stories. There may be 300,000 of them."""
    names = os.listdir(folder)
    numbered = sorted(
        (int(match[1]), match[0]) for match in map(NUMBERED.fullmatch, names) if match
    )
    for expected, (number, name) in enumerate(numbered):
        if number != expected:
            raise DataError(
                f"{folder} has {name} where {expected}.json is due. Number the documents "
                "from 0 with no gaps, or name them with a glob."
            )
    if numbered:
        return [folder / name for _, name in numbered]
    return in_order(folder / name for name in names if STORY.fullmatch(name))


def at(location: PathLike) -> list[Path]:
    """A folder's documents, or else the files that `location` names."""
    folder = Path(location).expanduser()
    return (in_folder(folder) if folder.is_dir() else []) or expand(location)


def read_counts(path: Path) -> Counter[str]:
    """fast_abs_rl's `vocab_cnt.pkl`."""
    counts = load_plain(path)
    pairs = counts.items() if isinstance(counts, dict) else [(None, None)]
    if not all(isinstance(word, str) and isinstance(count, int) for word, count in pairs):
        raise DataError(f"{path} must hold a Counter of words, as vocab_cnt.pkl does.")
    return Counter(counts)


@dataclass(frozen=True)
class Articles(Reader):
    """`files` is only the folder of the `documents`, so that a block may span many of them."""

    BY_SHARD = ("documents",)

    documents: tuple[Path, ...] = field(repr=False)
    encoding: str

    @property
    def inputs(self) -> list[Path]:
        return list(self.documents)

    def blocks(self, file: Path) -> Iterator[Block]:
        for part in chunks(len(self.documents), DOCUMENTS_A_BLOCK):
            files = self.documents[part]
            rows = [self.parse(self._text(each), each) for each in files]
            yield Block(self.arrays(*zip(*rows, strict=True)), range(part.start, part.stop))

    def locate(self, file: Path, row: int) -> str:
        return f"{self.documents[row]}, line 1"

    def _text(self, file: Path) -> str:
        text = ""
        for block in text_blocks(file, self.encoding):
            text += block
            if len(text) > MAX_LINE_CHARACTERS:
                raise DataError(
                    f"{file} has over {MAX_LINE_CHARACTERS:,} characters. Give each document a "
                    "file of its own."
                )
        return text

    @abstractmethod
    def parse(self, text: str, file: Path) -> tuple[Any, ...]:
        """A document's cells."""

    @abstractmethod
    def arrays(self, *columns: Any) -> list[pa.Array]: ...


@dataclass(frozen=True)
class Stories(Articles):
    """The article as one text, and a sentence for each line after an `@highlight`."""

    def parse(self, text: str, file: Path) -> tuple[str, list[str]]:
        article, *highlights = re.split(r"\n[ \t]*@highlight[ \t]*(?=\n)", "\n" + text)
        lines = map(str.strip, "".join(highlights).split("\n"))
        return article.strip(), [line for line in lines if line]

    def arrays(self, *columns: Any) -> list[pa.Array]:
        return [pa.array(columns[0], pa.string()), pa.array(columns[1], TEXTS)]


@dataclass(frozen=True)
class NumberedJson(Articles):
    """fast_abs_rl's objects. `keys` name the article, the abstract and the labels."""

    keys: tuple[str, ...]
    required: tuple[str, ...]

    def parse(self, text: str, file: Path) -> tuple[list[Any], ...]:
        try:
            document = json.loads(text)
        except (ValueError, RecursionError) as error:
            line, reason = getattr(error, "lineno", 1), getattr(error, "msg", error)
            line = min(line, max(text.count("\n"), 1))
            raise DataError(f"{file}, line {line}: not valid JSON ({reason}). Mend it.") from None
        for key in self.required:
            if not isinstance(document, dict) or key not in document:
                raise DataError(
                    f"{file}, line 1: expected an object with the key {key!r}. Add it, or name "
                    "the keys with `source`, `target` and `labels`."
                )
        article, abstract, labels = self.keys
        cells = document[article], document.get(abstract, []), document.get(labels, [UNLABELLED])
        for key, cell, fits in zip(self.keys, cells, (_texts, _texts, _numbers), strict=True):
            if not (isinstance(cell, list) and fits(cell)):
                line = text.count("\n", 0, max(text.find(f'"{key}"'), 0)) + 1
                items = "whole numbers" if key == labels else "sentences in valid Unicode"
                raise DataError(f"{file}, line {line}: make {key!r} a list of {items}.")
        return cells

    def arrays(self, *columns: Any) -> list[pa.Array]:
        return list(map(pa.array, columns, (TEXTS, TEXTS, NUMBERS)))


def _texts(cell: list[Any]) -> bool:
    try:
        "".join(cell).encode()  # JSON can spell half of a surrogate pair
    except (TypeError, UnicodeError):
        return False
    return True


def _numbers(cell: list[Any]) -> bool:
    return all(type(item) is int and UNLABELLED <= item < -UNLABELLED for item in cell)
