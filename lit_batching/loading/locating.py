"""From the options that say where the data is to each split's readers."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lit_batching.errors import DataError
from lit_batching.formats.cells import Column
from lit_batching.formats.layout import names_split, one_candidate
from lit_batching.formats.reader import Reader
from lit_batching.formats.tables import Table
from lit_batching.loading.reading.locations import HuggingFaceDataset, is_path, localize
from lit_batching.loading.text_options import Location, TextOptions
from lit_batching.store.cache import Cache


@dataclass(kw_only=True, eq=False, repr=False)
class Locating(TextOptions):
    """The part of `TextDataModule` that finds its files."""

    @abstractmethod
    def in_folder(self, folder: Path, split: str) -> list[Reader]:
        """The readers of a split in the task's usual layout, or none."""

    @abstractmethod
    def at(self, location: Location, split: str) -> list[Reader]:
        """The readers of a split that the user has named."""

    def table(
        self,
        files: Sequence[Path],
        columns: Mapping[str, Column],
        optional: Collection[str] = (),
        join_lists: bool = False,
    ) -> list[Reader]:
        """The readers of a table's shards, less the `optional` names whose columns it lacks."""
        if not files:
            return []
        options = self.encoding, self.delimiter, self.quoting, self.skip_rows, join_lists
        table = Table(tuple(files), tuple(columns), tuple(columns.values()), *options)
        kept = {name: c for name, c in columns.items() if name not in optional or table.has(c)}
        return [replace(table, names=tuple(kept), columns=tuple(kept.values()))]

    def local(self, location: Any) -> Path:
        """The file, folder, glob or prefix on this machine that stands for a location."""
        return localize(location, Cache(self.cache_dir), (self.source, self.target))

    def readers(self, split: str) -> list[Reader]:
        location = getattr(self, split)
        if location is None and isinstance(self.path, Mapping):
            names = [name for name in self.path if names_split(name, split)]
            chosen = one_candidate(split, "`path`", names)
            location = self.path[chosen[0]] if chosen else None
        elif location is None and is_path(self.path) and (path := self.local(self.path)).is_dir():
            return self.in_folder(path, split)
        elif location is None and split == "train":
            location = self.path
        elif location is None and is_path(self.path) and self.train is not None:
            raise DataError(f"{self.path} is no folder, so it has no {split} split. Check `path`.")
        if isinstance(location, Mapping) and not isinstance(location, HuggingFaceDataset):
            return self.at({side: self.local(file) for side, file in location.items()}, split)
        readers = [] if location is None else self.at(self.local(location), split)
        return [reader.keeping_blanks() for reader in readers] if split == "predict" else readers
