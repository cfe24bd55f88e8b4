"""Morphological inflection: from a lemma and its tags to the form, character by character."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from lit_batching.errors import DataError, check_choice
from lit_batching.formats import sigmorphon
from lit_batching.formats.cells import Column
from lit_batching.formats.files import plain_suffix
from lit_batching.formats.layout import existing, find_split
from lit_batching.formats.reader import Reader
from lit_batching.formats.sigmorphon import CELLS, COLUMNS, KINDS, Folder, language_of
from lit_batching.formats.tables import Table, are_tables, is_table
from lit_batching.loading.examples import Examples, Limits
from lit_batching.loading.options import value_for
from lit_batching.loading.reading.corpus import Corpus
from lit_batching.loading.text_datamodule import TextDataModule
from lit_batching.loading.text_options import Location
from lit_batching.tasks.inflection.pairs import InflectionBatch, InflectionPairs
from lit_batching.text.lemma_and_tags import LemmaAndTags, has_bare_tags
from lit_batching.text.tokenizers import Tokenizer
from lit_batching.text.vocab import Vocab

log = logging.getLogger("lit_batching")

SPECIAL_IDS = {"pad": 0, "start": 1, "end": 2, "unk": 3}
PREFERRED = {"test": ("gold", "test"), "predict": ("test", "gold")}


@dataclass(kw_only=True, eq=False, repr=False)
class InflectionDataModule(TextDataModule[InflectionBatch]):
    """Reads SIGMORPHON's rows of lemma, form and tags, or a table with those columns."""

    CHECKPOINTED = ("copy", "language_tag", "_bare_tags")

    language: str | Sequence[str] | None = None
    """A code such as `deu`, several, or `all`. By default the only one in `path`."""
    language_tag: bool | None = None
    """Whether a source names its language in a tag. By default, if there are several."""
    columns: Mapping[str, Column] | None = None
    """A table's own names or numbers for `lemma`, `form` and `tags`."""
    copy: bool = False
    """Whether batches carry extended ids, so that a model can copy unseen characters."""
    pad_to_max_length: bool = False
    """Whether every batch is as wide as `max_length`."""
    tokenizer: str = "characters"
    _bare_tags: bool = field(default=False, init=False, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.special_ids = self.special_ids or SPECIAL_IDS
        check_choice("tokenizer", self.tokenizer, ["characters"])
        check_choice("language_tag", self.language_tag, (True, False, None))
        if not isinstance(self.language, Sequence | None):
            raise DataError(f"language must be a code or a list of codes, not {self.language!r}.")
        if self.source is not None or self.target is not None:
            raise DataError(
                "Inflection has no `source` and `target`. Set `language`, or a table's `columns`."
            )
        if not isinstance(self.columns, Mapping | None) or set(self.columns or ()) - set(CELLS):
            raise DataError(f"columns maps lemma, form and tags to a table's, not {self.columns}.")
        if self.pad_to_max_length and not self._widths:
            raise DataError(
                "pad_to_max_length needs `max_length`, such as {source: 30, target: 25}."
            )
        if self.budget and max(self._widths.values(), default=0) > self.budget:
            raise DataError(
                f"One row of max_length={self.max_length} is over max_tokens={self.budget}. "
                "Raise max_tokens, or leave pad_to_max_length off."
            )

    def read(self, split: str) -> Corpus | None:
        """Prediction answers the `.tst` file, though scoring reads the gold one."""
        in_folder = split == "predict" and self.test is None and not self.test_size
        if in_folder and self._folder and Folder(self._folder).languages:
            return self._corpus(split)
        return super().read(split)

    def in_folder(self, folder: Path, split: str) -> list[Reader]:
        found = Folder(folder)
        if not found.languages:
            tables = find_split(folder, split, is_table)
            return [self._reader(tables, split)] if tables else []
        languages = self._languages()
        for language in languages:
            check_choice("language", language, found.languages)
        files = {name: found.file(name, *PREFERRED.get(split, [split])) for name in languages}
        present = {name: file for name, file in files.items() if file}
        if present and (absent := [name for name in files if name not in present]):
            log.warning("%s: %s has no file for %s", split, folder, ", ".join(absent))
        return [self._reader(list(present.values()), split)] if present else []

    def at(self, location: Location, split: str) -> list[Reader]:
        if isinstance(location, Mapping):
            raise DataError(f"Give the {split} split as a table, a file or a glob.")
        return [self._reader(existing(location), split, keeps_blank_lines=split == "predict")]

    def tokenizers(self) -> dict[str, Tokenizer]:
        given = value_for("source", self.vocab)
        if given is not None and not self._vocabs:
            vocab = given if isinstance(given, Vocab) else Vocab.load(given, self.special_ids)
            self._bare_tags = has_bare_tags(vocab.tokens)
        forms = self.text_tokenizer
        sources = LemmaAndTags(
            lowercase=forms.lowercase, normalize=forms.normalize, bare_tags=self._bare_tags
        )
        return {"source": sources, "target": sources if self.share_vocab else forms}

    def examples(self, corpus: Corpus, limits: Limits) -> Examples[InflectionBatch]:
        return InflectionPairs(self, corpus, limits, self.copy, self._widths).examples()

    def missing(self, name: str) -> DataError:
        if self._folder is None:
            return super().missing(name)
        suffix = next((suffix for suffix, split in KINDS.items() if split == name), ".tst")
        return DataError(
            f"There is no {name} split in {self._folder}: no <language>{suffix} there or in "
            f"*-LANGUAGES/<family>. Check `path` and `language`, or name a file with `{name}`."
        )

    @property
    def _folder(self) -> Path | None:
        path = self.local(self.path) if isinstance(self.path, str | os.PathLike) else None
        return path if path and path.is_dir() else None

    @property
    def _widths(self) -> dict[str, int]:
        asked = self.max_length if self.pad_to_max_length else None
        return {side: width for side in ("source", "target") if (width := value_for(side, asked))}

    def _languages(self) -> list[str]:
        if self.language and self.language != "all":
            named = [self.language] if isinstance(self.language, str) else self.language
            return list(dict.fromkeys(named))
        found = Folder(self._folder).languages if self._folder else []
        if len(found) > 1 and not self.language:
            raise DataError(
                f"{self._folder} has several languages: {', '.join(found)}. "
                "Set `language` to one, to a list, or to all."
            )
        return found

    def _reader(self, files: list[Path], split: str, keeps_blank_lines: bool = False) -> Reader:
        needs_forms, tags = split in ("train", "val"), self._language_tags(files)
        options = tuple(files), COLUMNS, self.encoding, needs_forms, keeps_blank_lines, tags
        reader = sigmorphon.Inflections(*options)
        table = None
        if are_tables(files, self._is_table):
            columns = {name: name for name in CELLS} | dict(self.columns or {})
            [table] = self.table(files, columns, optional=() if needs_forms else ["form"])
            reader = sigmorphon.InflectionTable(*options, table=table)
        if needs_forms or not (bare := [f for f in files if not reader.has_forms(f)]):
            return reader
        if split == "test":
            lacking = table.lacking if isinstance(table, Table) else {}
            self.warn_unscored(lacking.get("form", f"{bare[0]} has no forms"))
        return replace(reader, names=COLUMNS[:-1])

    def _is_table(self, file: Path) -> bool:
        """Later shared tasks call their files `.tsv`, so only a header makes one a table."""
        if self.columns or plain_suffix(file).lower() != ".tsv":
            return bool(self.columns) or is_table(file)
        return all(self.table([file], {n: n}, optional=[n])[0].names for n in ("tags", "lemma"))

    def _language_tags(self, files: list[Path]) -> tuple[str, ...]:
        if self.language_tag is None:
            self.language_tag = len(self._languages()) > 1
        if not self.language_tag:
            return ()
        if len(languages := self._languages()) == 1:
            return tuple(languages * len(files))
        for file in files:
            if language_of(file) not in languages:
                raise DataError(
                    f"Sources carry a language tag, and {file} is named after none in "
                    f"language={self.language}. Set `language` to this file's, or rename it."
                )
        return tuple(map(language_of, files))
