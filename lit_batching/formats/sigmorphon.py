"""SIGMORPHON's inflection files: rows of lemma, form and tags, and the shared task's folders."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.errors import DataError
from lit_batching.formats.cells import MissingColumn, is_list
from lit_batching.formats.files import plain_name, plain_suffix
from lit_batching.formats.layout import files_in
from lit_batching.formats.lines import Lines
from lit_batching.formats.reader import Block, Reader
from lit_batching.formats.strings import is_filled

COLUMNS = ("source", "lemma", "tags", "lemma_length", "target")
CELLS = ("lemma", "form", "tags")
LAYOUTS = {2: "lemma and tags", 3: "lemma, form and tags"}
KINDS = {".trn": "train", ".dev": "val", ".tst": "test"}
GOLD = "GOLD-TEST"
LIKE_TAGS = r"^[A-Z][A-Z0-9.+(),]+$|^[A-Za-z0-9.]+;[A-Za-z0-9]|^\w+=\w+,\w+="


@dataclass(frozen=True)
class Inflections(Reader):
    """Reads `COLUMNS`. The source is the lemma, a tab and the tags; the target is the form."""

    BY_SHARD = ("files", "languages")

    encoding: str = "utf-8"
    needs_forms: bool = False
    """Otherwise a file's first row says whether it has two columns or three."""
    keeps_blank_lines: bool = False
    languages: tuple[str, ...] = ()
    """If given, one for each file, which becomes the first tag of its sources."""

    def blocks(self, file: Path) -> Iterator[Block]:
        width = 3 if self.needs_forms else 0
        for block in Lines((file,), ("line",), self.encoding).blocks(file):
            text = block.columns[0]
            filled = is_filled(text)
            cells = pc.split_pattern(text.filter(filled), "\t")
            widths = cells.value_lengths().to_numpy()
            lines = np.flatnonzero(filled) + (block.lines[0] if len(text) else 0)
            if len(widths) and not width:
                width = 2 if widths[0] == 2 else 3
            if len(wrong := np.flatnonzero(widths != width)):
                raise DataError(
                    f"{file}, line {lines[wrong[0]]}: expected {LAYOUTS[width]}, but found "
                    f"{widths[wrong[0]]} column(s). Put one tab between columns, and none "
                    "elsewhere. Only test and prediction files may leave out all forms. "
                    "For another layout, number the columns with `columns`."
                )
            if width == 3 and len(lines):
                _check_order(cells[:1000], f"{file}, line {lines[0]}")
            if self.keeps_blank_lines:
                row = pa.array(filled.cumsum() - 1, mask=~filled)
                yield Block(self._columns(file, *_cells(cells.take(row), width)), block.lines)
            else:
                yield Block(self._columns(file, *_cells(cells, width)), lines)

    def has_forms(self, file: Path) -> bool:
        """False for two columns, and for three of which the middle one is left empty."""
        forms = (block.columns[COLUMNS.index("target")] for block in self.blocks(file))
        return any(pc.binary_length(column).to_numpy().any() for column in forms)

    def _columns(
        self, file: Path, lemma: pa.Array, form: pa.Array, tags: pa.Array
    ) -> list[pa.Array]:
        tags = pc.ascii_trim_whitespace(tags)  # a space at the end of a line makes no new tag
        between = f"\tLANG={self.languages[self.files.index(file)]};" if self.languages else "\t"
        length = pa.ListArray.from_arrays(np.arange(len(lemma) + 1), pc.utf8_length(lemma))
        source = pc.binary_join_element_wise(lemma, tags, between)
        return [source, lemma, tags, length, form][: len(self.names)]


@dataclass(frozen=True, kw_only=True)
class InflectionTable(Inflections):
    """The same from a `table` of `CELLS`, which may lack the forms. Tags may be a list."""

    table: Reader

    def blocks(self, file: Path) -> Iterator[Block]:
        try:
            for block in self.table.blocks(file):
                yield Block(self._columns(file, *self._texts(file, block)), block.lines)
        except MissingColumn as error:
            raise DataError(
                str(error).replace("`source` and `target`", "`columns`")
                + " A SIGMORPHON file needs no header, but must be tab-separated text."
            ) from None

    def locate(self, file: Path, row: int) -> str:
        return self.table.locate(file, row)

    def _texts(self, file: Path, block: Block) -> list[pa.Array]:
        cells = dict(zip(self.table.names, block.columns, strict=True))
        if is_list(cells["tags"]):
            cells["tags"] = pc.binary_join(cells["tags"].cast(pa.list_(pa.string())), ";")
        for name, column in cells.items():
            if is_list(column):
                raise DataError(f"{file}: each {name} is a list. Make it one text.")
            if (row := pc.index(pc.match_substring(column, "\t"), True).as_py()) >= 0:
                raise DataError(f"{file}, line {block.lines[row]}: a tab in the {name}. Remove it.")
        return [cells.get(name, pa.repeat("", len(block.lines))) for name in CELLS]


def _cells(rows: pa.Array, width: int) -> list[pa.Array]:
    lemma, tags = (pc.list_element(rows, i).fill_null("") for i in (0, max(width - 1, 0)))
    form = pc.list_element(rows, 1).fill_null("") if width == 3 else pa.repeat("", len(rows))
    return [lemma, form, tags]


def _check_order(rows: pa.Array, where: str) -> None:
    """From 2023, the shared task has the tags before the form."""
    lemmas, forms, tags = (
        pc.match_substring_regex(column, LIKE_TAGS).true_count for column in _cells(rows, 3)
    )
    if forms > max(lemmas, tags, len(rows) // 2):
        raise DataError(
            f"{where}: the second column holds tags, where the form is due. "
            "Set columns={lemma: 0, tags: 1, form: 2}."
        )


def language_of(file: Path) -> str:
    return Path(plain_name(file)).stem


class Folder:
    """A flat folder or the shared task's tree. Its kinds of file are the splits, and `gold`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._files: dict[tuple[str, str], list[Path]] = defaultdict(list)
        for folder in (path, *path.glob("*-LANGUAGES/*/"), *path.glob(f"{GOLD}/")):
            for file in files_in(folder):
                kind = KINDS.get(plain_suffix(file))
                if kind and not file.name.startswith("."):  # macOS leaves `._deu.trn` in archives
                    kind = "gold" if folder == path / GOLD and kind == "test" else kind
                    self._files[language_of(file), kind].append(file)
        # One download of gold files serves a folder with fewer languages.
        self.languages = sorted({language for language, kind in self._files if kind != "gold"})

    def file(self, language: str, *kinds: str) -> Path | None:
        """The language's file of the first of these kinds that it has."""
        found = next(filter(None, (self._files.get((language, kind)) for kind in kinds)), [])
        if len(found) > 1:
            raise DataError(
                f"{self.path} has several candidates for {language}: {', '.join(map(str, found))}. "
                "Remove one, or name the splits with `train`, `val` and `test`."
            )
        return found[0] if found else None
