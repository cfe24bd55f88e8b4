"""What a task says about its files and their columns. The defaults suit most."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from lit_batching.arrays import Array, Ints
from lit_batching.corpus.alike import ties
from lit_batching.corpus.corpora import Corpora
from lit_batching.corpus.drawing import equal_rows
from lit_batching.corpus.options import Location, TextOptions
from lit_batching.corpus.view import View
from lit_batching.errors import DataError, IdleOption
from lit_batching.formats import parallel
from lit_batching.formats.cells import Column, is_number
from lit_batching.formats.databin import DataBin
from lit_batching.formats.documents import document_files, without_blanks
from lit_batching.formats.files import ends_in, plain_suffix
from lit_batching.formats.layout import (
    PathLike,
    existing,
    expand,
    find_split,
    one_candidate,
    split_files,
)
from lit_batching.formats.lines import Lines
from lit_batching.formats.reader import Reader
from lit_batching.formats.tables import Table, are_tables, is_table
from lit_batching.options import changed, is_several, value_for, with_options
from lit_batching.text.tokenizers import Labels, Tokenizer
from lit_batching.text.vocab import Vocab

log = logging.getLogger("lit_batching")

Columns = Mapping[str, Column | Sequence[Column]]
FirstReaders = Callable[[], Sequence[Reader]]
"""Finds the readers of the first split that there is."""


@dataclass(kw_only=True, eq=False, repr=False)
class Task(TextOptions, ABC):
    """These methods see the options in force: a checkpoint's and, in finding, a corpus's own."""

    CHECKPOINTED: ClassVar[tuple[str, ...]] = ()
    """A task's options that a trained model depends on. A checkpoint's values win."""
    REMEMBERED: ClassVar[tuple[str, ...]] = ()
    """Those that a checkpoint restores unless they are given."""
    OF_A_CORPUS: ClassVar[tuple[str, ...]] = ()
    """Those that each corpus of a mixture may have for itself."""
    TAKES_REFERENCES: ClassVar[bool] = False
    """Whether `target` may be a list of columns."""
    FINDS_PREDICT: ClassVar[bool] = False
    """Whether `in_folder` may find other files for `predict` than the test split's."""
    FOLDERS_ARE_CORPORA: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for split in changed(self, "train", "val", "test"):
            reason = f"`{split}` belongs to a corpus: corpora={{NAME: {{{split}: ...}}}}."
            if self.FOLDERS_ARE_CORPORA:
                raise DataError(reason)
            self._refuse(reason, "corpora")
        self._warned: set[str] = set()

    @property
    @abstractmethod
    def text_tokenizer(self) -> Tokenizer: ...

    @property
    @abstractmethod
    def vocabs(self) -> dict[str, Vocab]: ...

    def table_columns(self) -> Columns:
        """A table's column for each name. Only training and validation need more than the first."""
        return {"source": self.source or "source", "target": self.target or "target"}

    def tokenizers(self) -> dict[str, Tokenizer]:
        """The columns to tokenise. Each has a vocabulary of the same name."""
        return {side: self.text_tokenizer.for_side(side) for side in parallel.SIDES}

    def groups(self, corpus: Corpora) -> Array:
        """Rows with equal values here are never carved apart. By default, equal sources."""
        return equal_rows(corpus, next(iter(corpus.tokens)))

    def view(self, corpus: Corpora, limits: Mapping[str, int]) -> View:
        """The examples that the rows make."""
        return View(corpus)

    def in_folder(self, folder: Path, split: str) -> list[Reader]:
        """The readers of a split in the task's usual layout, or none."""
        if len(self.table_columns()) == 1:
            return self._documents(document_files(folder, split, self._is_document), split)
        if not (tables := find_split(folder, split, self._is_table)):
            return self._aligned(parallel.in_folder(folder, split, self._pair), split)
        if lines := [f for f in split_files(folder, split) if ends_in(f, self.source)]:
            one_candidate(split, folder, [tables[0].name, lines[0].name])
        return self._tables(tables, split)

    def at(self, location: Location, split: str) -> list[Reader]:
        """The readers of a split that the user has named."""
        if len(self.table_columns()) == 1:
            if isinstance(location, Mapping):
                raise DataError(f"This data has no sides. Give `{split}` as a file or a glob.")
            return self._documents(existing(location), split)
        files = [] if isinstance(location, Mapping) else expand(location)
        if are_tables(files, self._is_table) and not self._are_sources(files, split):
            return self._tables(files, split)
        return self._aligned(parallel.at(location, self._pair), split)

    def table(
        self,
        files: Sequence[Path],
        columns: Columns,
        optional: Collection[str] = (),
        join_lists: bool = False,
    ) -> list[Reader]:
        """The readers of a table's shards, less the `optional` names whose columns it lacks."""
        if not files:
            return []
        options = self.encoding, self.delimiter, self.quoting, self.skip_rows, join_lists
        wanted = tuple(c if isinstance(c, Column) else tuple(c) for c in columns.values())
        return [Table(tuple(files), tuple(columns), wanted, *options).narrowed(optional)]

    def _inferred(self, readers: FirstReaders) -> dict[str, Any]:
        """Values for the options that the data decides. A checkpoint brings them instead."""
        return {}

    def _corpora_in_path(self) -> Mapping[str, Any]:
        """If the task's layout has several, other than a folder each."""
        return {}

    def _served(self, corpus: Corpora) -> Corpora:
        """A split as it has been read, less any rows that are no examples of their own."""
        return corpus

    def _ties(self, corpus: Corpora) -> Ints:
        """(N, 2) Rows that are carved together, beyond `groups`."""
        return ties(corpus)

    def _vocab_file(self, name: str, readers: FirstReaders) -> PathLike | Vocab | None:
        if isinstance(self.tokenizers()[name], Labels) and not isinstance(self.vocab, Mapping):
            return None
        file: PathLike | Vocab | None = value_for(name, self.vocab)
        return file

    def _load_vocab(self, file: PathLike | Vocab) -> Vocab:
        if self.vocab_size is not None or self.min_count > 1:
            raise DataError(
                "vocab_size and min_count shape a vocabulary that is built, but this data comes "
                "with one, whose ids are kept. Remove those options."
            )
        return file if isinstance(file, Vocab) else Vocab.load(file, self.special_ids)

    def _tables(self, files: list[Path], split: str, join_lists: bool = True) -> list[Reader]:
        columns = self._columns_of(files, split)
        optional = () if split in ("train", "val") else list(columns)[1:]
        return self.table(files, columns, optional, join_lists)

    def _columns_of(self, files: list[Path], split: str) -> Columns:
        """Names that suit the training files, such as suffixes, need not suit another table."""
        named = self.table_columns()
        usual = with_options(self, source=None, target=None).table_columns()

        def has(columns: Columns) -> bool:
            name, column = next(iter(columns.items()))
            return bool(self.table(files, {name: column}, [name])[0].names)

        return (
            usual
            if split != "train" and named != usual and not has(named) and has(usual)
            else named
        )

    def _aligned(self, sides: parallel.Sides, split: str) -> list[Reader]:
        """The readers of a source file and a target file, which are the first two columns."""
        if "target" in sides and is_several(self.target):
            raise self._no_table()
        if sides and "target" not in sides and split in ("train", "val"):
            raise DataError(
                f"{sides['source'][0]} has no target file, which the {split} split needs. Check "
                "`source` and `target`, and give a prefix or {source: FILE, target: FILE}."
            )
        if sides and "target" not in sides and split == "test":
            self._unscored(f"{sides['source'][0]} has no target file")
        named = zip(self.table_columns(), sides.values(), strict=False)
        readers = [parallel.reader(name, files, self.encoding) for name, files in named]
        if readers and isinstance(readers[0], DataBin):
            for_text = "source_prefix", "lowercase", "normalize"
            characters = ["tokenizer"] * (self.tokenizer == "characters")
            self._refuse(f"{readers[0].files[0]} is tokenised already.", *for_text, *characters)
        return readers

    def _documents(self, files: list[Path], split: str) -> list[Reader]:
        if all(map(self._is_table, files)):
            readers = self._tables(files, split) if files else []
        else:
            readers = [Lines(tuple(files), tuple(self.table_columns()), self.encoding)]
        return [without_blanks(reader, split) for reader in readers]

    def _is_table(self, file: Path) -> bool:
        """Column numbers make any file a table, and a language suffix makes it plain text."""
        if plain_suffix(file)[1:] in (self.source, self.target):
            return False
        return is_table(file) or is_number(self.source)

    def _is_document(self, file: Path) -> bool:
        return True

    def _are_sources(self, files: list[Path], split: str) -> bool:
        """A model trained on numbered columns still predicts from plain lines, blanks included."""
        if split != "predict" or is_table(files[0]):
            return False
        return not self.table(files, {"second": 1}, optional=["second"])[0].names

    def _pair(self, files: list[Path]) -> parallel.Pair:
        return parallel.language_pair(files, self.source, self._one_target)

    @property
    def _one_target(self) -> str | None:
        if self.target is None or isinstance(self.target, str):
            return self.target
        raise self._no_table()

    def _no_table(self) -> DataError:
        return DataError(
            f"target={self.target} lists columns, but this is no table. Give one name."
        )

    def _layout_hint(self, split: str) -> str:
        return "Check `source` and `target`"

    def _refuse(self, reason: str, *options: str) -> None:
        """Any of these options that is not at its default."""
        for option in changed(self, *options):
            raise IdleOption(option, reason)

    def _unscored(self, reason: str) -> None:
        self._warn(f"The test is unscored: {reason}.", topic="unscored")

    def _warn(self, message: str, topic: str = "") -> None:
        if (topic or message) not in self._warned:
            log.warning(message)
        self._warned.add(topic or message)
