"""From the options that say where the data is to its corpora, and each split's readers."""

import glob
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from lit_batching.corpus.locations import HuggingFaceDataset, is_path, localize
from lit_batching.corpus.mixing import MIX_OPTIONS
from lit_batching.corpus.options import Location, TextOptions, sizes_to_carve
from lit_batching.corpus.task import Task
from lit_batching.errors import DataError, check_choice
from lit_batching.formats import layout, parallel
from lit_batching.formats.reader import Reader, concatenated
from lit_batching.formats.tables import Table
from lit_batching.options import SPLITS, changed, is_several, with_options
from lit_batching.store.cache import Cache

LOCATIONS = ("path", "train", "val", "test")
OWN_OPTIONS = (*LOCATIONS, "source", "target", "encoding", "delimiter", "quoting", "skip_rows")


def mixes(task: Task) -> bool:
    asked = changed(task, "corpora", *MIX_OPTIONS, "tags", "predict_corpus")
    return task.FOLDERS_ARE_CORPORA or bool(asked)


def corpora_of(task: Task) -> dict[str, "Corpus"]:
    """By name. Data that is no mixture is one corpus."""
    if not mixes(task):
        return {"": Corpus(task)}
    given = task.corpora or _implied(task)
    if not given and task.predict is not None:  # a checkpoint and an input are enough
        given = {task.predict_corpus or "predict": {}}
    if not given and not task.FOLDERS_ARE_CORPORA:
        task._refuse("This data is one corpus, and only `corpora` can be mixed.", *MIX_OPTIONS)
        raise DataError("Tags name corpora, so name this data: corpora={NAME: PATH}.")
    corpora = {str(name): Corpus(_with_own(task, name, own)) for name, own in given.items()}
    if task.corpora and all(map(is_located, task.corpora.values())):
        task._refuse("Each of `corpora` says where it is.", "path")
    return corpora


def _implied(task: Task) -> Mapping[str, Any]:
    """The corpora in `path`, unless it or a named split is one corpus."""
    if task.path is None or changed(task, *LOCATIONS[1:]):
        return {}
    if own := task._corpora_in_path():
        return own
    root = Corpus(task).local(task.path)
    if not root.is_dir() or (not task.FOLDERS_ARE_CORPORA and layout.holds_split(root, "train")):
        return {}
    folders = (item for item in sorted(root.iterdir()) if item.is_dir())
    return {item.name: item for item in folders if not item.name.startswith((".", "__"))}


def is_located(corpus: Any) -> bool:
    """Whether a value of `corpora` has files of its own, and so ignores `path`."""
    return bool(_as_options(corpus).keys() & set(LOCATIONS))


def _as_options(corpus: Any) -> dict[str, Any]:
    are_options = type(corpus) is dict or (isinstance(corpus, Mapping) and "path" in corpus)
    return dict(corpus) if are_options else {"path": corpus}


def _with_own(task: Task, name: str, given: Any) -> Task:
    options = _as_options(given)
    for option in options:
        check_choice(f"an option of the corpus {name}", option, (*OWN_OPTIONS, *task.OF_A_CORPUS))
    if is_located(given):
        options.setdefault("path", None)
    for split in options.keys() & sizes_to_carve(task).keys():
        raise DataError(f"Give `{split}` for the corpus {name} or `{split}_size`, not both.")
    shared = {option: value for option, value in options.items() if option in OWN_OPTIONS}
    checked = TextOptions(**shared)
    return with_options(task, **options | {option: getattr(checked, option) for option in shared})


class Corpus:
    """Where one corpus's splits are. `task` has its own options in place."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self._suffixes = task.source, task.target if isinstance(task.target, str) else None
        self._readers: dict[str, list[Reader]] = {}

    def readers(self, split: str) -> list[Reader]:
        if split not in self._readers:
            try:
                self._readers[split] = self._find(split)
            except parallel.AmbiguousPair:
                if split == "train" or not (pair := self.pair("train")):
                    raise
                named = with_options(self.task, source=pair[0], target=pair[1])
                self._readers[split] = Corpus(named).readers(split)
        return self._readers[split]

    def pair(self, split: str) -> parallel.Pair | None:
        """The suffixes of a split's files."""
        return parallel.pair_of(self.readers(split), *self._suffixes)

    def columns(self, *splits: str) -> Sequence[Any]:
        """`source` and `target`: as given, or as the first of these splits that tells has them."""
        given = self.task.source, self.task.target
        return given if all(given) else next(filter(None, map(self.pair, splits)), given)

    def local(self, location: Any) -> Path:
        """The file, folder, glob or prefix on this machine that stands for a location."""
        return localize(location, Cache(self.task.cache_dir), self._suffixes)

    def missing(self, split: str) -> DataError:
        task = self.task
        if task.path is None and all(getattr(task, name) is None for name in SPLITS):
            return DataError(
                "No data was given. Set `path`, or `train`, `val`, `test` or `predict`."
            )
        if not is_path(task.path):
            return DataError(f"There is no {split} split. Give one with `{split}`.")
        if not (folder := self.local(task.path)).is_dir():
            return DataError(f"There is no {split} split, as {folder} is no folder. Set `{split}`.")
        found = ", ".join(file.name for file in layout.files_in(folder)[:8]) or "no file"
        return DataError(
            f"There is no {split} split in {folder}, which holds {found}. "
            f"{task._layout_hint(split)}, or name the split with `{split}`."
        )

    def _find(self, split: str) -> list[Reader]:
        task = self.task
        if is_several(task.target) and not task.TAKES_REFERENCES:
            raise DataError(f"This task has one target, not target={task.target}. Name one.")
        if (location := getattr(task, split)) is not None:
            readers = self._named(location, split)
        elif split == "predict" and not task.FINDS_PREDICT:
            readers = []
        else:
            paths = task.path if is_several(task.path) else [task.path]
            readers = concatenated([self._in_path(path, split) for path in paths])
        for table in tables_among(readers) if split == "test" else ():
            if reason := table.lacking.get("target"):
                task._unscored(f"{reason}. Name its column, or a list of them, with `target`")
        return readers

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
        if folder and self.task.train is not None:
            raise DataError(f"{path} is no folder, so it has no {split} split. Check `path`.")
        return []

    def _in_layout(self, folder: Path, split: str) -> list[Reader]:
        """As the task finds them, or else from the subfolder that is named after the split."""
        readers, inner = self.task.in_folder(folder, split), layout.split_folders(folder, split)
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
                self.task._warn(
                    f"There is no {split} split in {where}. If it is among "
                    f"{', '.join(unread[:8])}, name it with `{split}`."
                )

    def _named(self, location: Any, split: str) -> list[Reader]:
        parts = [
            {side: self.local(file) for side, file in part.items()}
            if isinstance(part, Mapping) and not isinstance(part, HuggingFaceDataset)
            else self.local(part)
            for part in _parts(location, split)
        ]
        paired = parallel.paired(parts, *self._suffixes)
        readers = concatenated([self._at(part, split) for part in paired])
        return [reader.keeping_blanks() for reader in readers] if split == "predict" else readers

    def _at(self, location: Location, split: str) -> list[Reader]:
        """A task that takes a folder or a glob for a file gets the files one by one."""
        task = self.task
        if not isinstance(location, Path) or location.is_file():
            return task.at(location, split)
        if location.is_dir() and layout.expand(f"{glob.escape(f'{location}.{task.source}')}*"):
            raise DataError(
                f"{location} is both a folder and a prefix. Give {location}/* or {location}.*"
            )
        readers = task.at(location, split)
        if any(reader.inputs == [location] for reader in readers):
            return concatenated([task.at(file, split) for file in layout.existing(location)])
        return readers


def tables_among(readers: Iterable[Reader]) -> Iterator[Table]:
    for reader in readers:
        yield from [reader] if isinstance(reader, Table) else tables_among(reader.wrapped.values())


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
