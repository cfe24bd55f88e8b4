"""From the options that say where the data is to each split's readers."""

import glob
import logging
from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from lit_batching.errors import DataError
from lit_batching.formats import layout
from lit_batching.formats.cells import Column
from lit_batching.formats.parallel import paired
from lit_batching.formats.reader import Reader, concatenated
from lit_batching.formats.tables import Table
from lit_batching.loading.ranks import process_group
from lit_batching.loading.reading.locations import HuggingFaceDataset, is_path, localize
from lit_batching.loading.text_options import Location, TextOptions, is_several
from lit_batching.store.cache import Cache

log = logging.getLogger("lit_batching")


@dataclass(kw_only=True, eq=False, repr=False)
class Locating(TextOptions):
    """The part of `TextDataModule` that finds its files."""

    TAKES_REFERENCES: ClassVar[bool] = False
    """Whether `target` may be a list of columns."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._warned: set[str] = set()

    @abstractmethod
    def in_folder(self, folder: Path, split: str) -> list[Reader]:
        """The readers of a split in the task's usual layout, or none."""

    @abstractmethod
    def at(self, location: Location, split: str) -> list[Reader]:
        """The readers of a split that the user has named."""

    def table(
        self,
        files: Sequence[Path],
        columns: Mapping[str, Column | Sequence[Column]],
        optional: Collection[str] = (),
        join_lists: bool = False,
    ) -> list[Reader]:
        """The readers of a table's shards, less the `optional` names whose columns it lacks."""
        if not files:
            return []
        options = self.encoding, self.delimiter, self.quoting, self.skip_rows, join_lists
        wanted = tuple(c if isinstance(c, Column) else tuple(c) for c in columns.values())
        return [Table(tuple(files), tuple(columns), wanted, *options).narrowed(optional)]

    def local(self, location: Any) -> Path:
        """The file, folder, glob or prefix on this machine that stands for a location."""
        return localize(location, Cache(self.cache_dir), self._suffixes)

    def readers(self, split: str) -> list[Reader]:
        if self.several_targets and not self.TAKES_REFERENCES:
            raise DataError(f"This task has one target, not target={self.target}. Name one.")
        if (location := getattr(self, split)) is not None:
            readers = self._named(location, split)
        else:
            paths = self.path if is_several(self.path) else [self.path]
            readers = concatenated([self._in_path(path, split) for path in paths])
        for table in _tables(readers) if split == "test" else ():
            if reason := table.lacking.get("target"):
                self.warn_unscored(f"{reason}. Name its column, or a list of them, with `target`")
        return readers

    def warn_unscored(self, reason: str) -> None:
        self._warn("unscored", f"The test is unscored: {reason}.")

    def _warn(self, topic: str, message: str) -> None:
        if topic not in self._warned and not process_group()[0]:
            log.warning(message)
        self._warned.add(topic)

    @property
    def _suffixes(self) -> tuple[str | None, str | None]:
        return self.source, None if self.several_targets else self.one_target

    def _in_path(self, path: Any, split: str) -> list[Reader]:
        if isinstance(path, Mapping):
            names = [name for name in path if layout.names_split(name, split)]
            chosen = layout.one_candidate(split, "`path`", names)
            if not chosen:
                self._warn_unread(list(path), "`path`", split)
            return self._named([path[name] for name in chosen], split) if chosen else []
        folder = self.local(path) if is_path(path) else None
        if folder and folder.is_dir() and not layout.is_saved_dataset(folder):
            return self._in_layout(folder, split)
        if path is not None and split == "train":
            return self._named(path, split)
        if folder and self.train is not None:
            raise DataError(f"{path} is no folder, so it has no {split} split. Check `path`.")
        return []

    def _in_layout(self, folder: Path, split: str) -> list[Reader]:
        """As the task finds them, or else from the subfolder that is named after the split."""
        readers, inner = self.in_folder(folder, split), layout.split_folders(folder, split)
        if not readers and inner:
            names = layout.one_candidate(split, folder, [path.name for path in inner])
            return self._named([folder / name for name in names], split)
        if not readers:
            self._warn_unread([file.name for file in layout.files_in(folder)], folder, split)
        elif inner and (file := readers[0].inputs[0]).parent == folder:
            layout.one_candidate(split, folder, [file.name, f"{inner[0].name}/"])
        return readers

    def _warn_unread(self, names: Sequence[str], where: object, split: str) -> None:
        """Of what may have been meant as a split that was not found."""
        if split in ("val", "test"):
            words = f"{layout.SPLIT_WORDS[split]}|{layout.HELD_OUT_WORDS}"
            if unread := [name for name in names if layout.mentions(name, words)]:
                self._warn(
                    f"{where} {split}",
                    f"There is no {split} split in {where}. If it is among "
                    f"{', '.join(unread[:8])}, name it with `{split}`.",
                )

    def _named(self, location: Any, split: str) -> list[Reader]:
        parts = [
            {side: self.local(file) for side, file in part.items()}
            if isinstance(part, Mapping) and not isinstance(part, HuggingFaceDataset)
            else self.local(part)
            for part in _parts(location, split)
        ]
        readers = concatenated([self._at(part, split) for part in paired(parts, *self._suffixes)])
        return [reader.keeping_blanks() for reader in readers] if split == "predict" else readers

    def _at(self, location: Location, split: str) -> list[Reader]:
        """A task that takes a folder or a glob for a file gets the files one by one."""
        if not isinstance(location, Path) or location.is_file():
            return self.at(location, split)
        if location.is_dir() and layout.expand(f"{glob.escape(f'{location}.{self.source}')}*"):
            raise DataError(
                f"{location} is both a folder and a prefix. Give {location}/* or {location}.*"
            )
        readers = self.at(location, split)
        if any(reader.inputs == [location] for reader in readers):
            return concatenated([self.at(file, split) for file in layout.existing(location)])
        return readers


def _parts(location: Any, split: str) -> list[Any]:
    """The items of a list. `{source: LIST, target: LIST}` is a list of pairs."""
    parts = list(location) if is_several(location) else [location]
    if isinstance(location, Mapping) and any(map(is_several, location.values())):
        sides = [_parts(files, split) for files in location.values()]
        if len(set(map(len, sides))) > 1:
            raise DataError(f"The sides of `{split}` need as many files each, not {location}.")
        parts = [dict(zip(location, files, strict=True)) for files in zip(*sides, strict=True)]
    if not parts:
        raise DataError(f"`{split}` has an empty list. Name its files.")
    return parts


def _tables(readers: Collection[Reader]) -> Iterator[Table]:
    for reader in readers:
        yield from [reader] if isinstance(reader, Table) else _tables(reader.wrapped.values())
