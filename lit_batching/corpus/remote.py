"""Files at an fsspec URL, fetched once into the cache."""

import glob
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import glob_translate

from lit_batching.corpus.servers import is_refusal, server_at
from lit_batching.errors import DataError
from lit_batching.formats.compression import CODECS
from lit_batching.formats.layout import SPLIT_WORDS, inside, names_split
from lit_batching.store.cache import Cache


class Remote:
    """A file, a glob, a folder, or a prefix."""

    def __init__(self, url: str) -> None:
        self.url = url
        with self._explained():
            self.server = server_at(url)
        self.path = self.server.path.rstrip("/")
        self.root = re.split(r"[*?\[]", self.path)[0].rpartition("/")[0]
        self.name = self._name(self.path)

    def local(self, cache: Cache, suffixes: Sequence[str]) -> Path:
        """What stands for the URL here. Once it is in the cache, nothing asks the server."""
        if isinstance(self.server.system, LocalFileSystem):
            return Path(self.path)

        def fetch(folder: Path) -> None:
            with self._explained():
                is_prefix, found = _first(self._matches, lambda: self._prefixed(suffixes))
                self._copy([] if is_prefix else found, folder)
            if not found:
                raise DataError(f"No file was found at {self.url}. Check the URL.")

        def fetch_prefixed(folder: Path) -> None:
            with self._explained():
                self._copy(found := self._prefixed(suffixes), folder)
            if not found:
                raise DataError(f"No file was found at {self.url}. Check `source` and `target`.")

        # Only a prefix's files depend on the suffixes, so only they have them in their key.
        if not any((folder := cache.files(self.url, [], fetch)).iterdir()):
            folder = cache.files((self.url, sorted(suffixes)), [], fetch_prefixed)
        return folder / self.name

    def _copy(self, files: list[str], folder: Path) -> None:
        for file in files:
            self.server.fetch(file, inside(folder, self._name(file), self.url))

    def _matches(self) -> list[str]:
        if glob.has_magic(self.path):
            return self._glob(self.name)
        return self._file(self.path) or self._folder()

    def _file(self, path: str) -> list[str]:
        return [path] if self.server.is_file(path) else []

    def _folder(self) -> list[str]:
        """Where its own files are named after splits, only such subfolders are data."""
        files, folders = self.server.entries(self.path)
        if any(map(_of_a_split, files)):
            folders = list(filter(_of_a_split, folders))
        return files + [file for folder in folders for file in self._walk(folder)]

    def _prefixed(self, suffixes: Sequence[str]) -> list[str]:
        """Tried by name first, as few web servers list their folders."""
        found = []
        for suffix in suffixes:
            names = [f"{self.path}.{suffix}{end}" for end in ("", *CODECS)]
            found += _first(*(partial(self._file, name) for name in names))[1]
        if len(suffixes) < 2 or not found:
            found += _first(lambda: self._glob(f"{self.name}.*"), found.copy)[1]
        return list(dict.fromkeys(found))

    def _glob(self, pattern: str) -> list[str]:
        """fsspec's own passes over a folder that it fails to list."""
        files = self._walk(self.root, math.inf if "**" in pattern else pattern.count("/"))
        return [file for file in files if re.match(glob_translate(pattern), self._name(file))]

    def _walk(self, folder: str, depth: float = math.inf) -> Iterator[str]:
        files, folders = self.server.entries(folder)
        yield from files
        for inner in folders if depth else ():
            yield from self._walk(inner, depth - 1)

    def _name(self, file: str) -> str:
        return unquote(file.removeprefix(self.root).lstrip("/"))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each file system has errors of its own
            reason = f"{type(error).__name__}: {error}"
            raise DataError(f"{self.url} cannot be fetched ({reason}).") from error


def _of_a_split(path: str) -> bool:
    return names_split(path.rpartition("/")[2], *SPLIT_WORDS)


def _first(*searches: Callable[[], list[str]]) -> tuple[int, list[str]]:
    """
    The number of the first search that finds files, and those. Buckets answer 403 for a name
    that they lack, so a refusal counts only if none does.
    """
    refusals = []
    for number, search in enumerate(searches):
        try:
            if files := search():
                return number, files
        except Exception as error:
            if not is_refusal(error):
                raise
            refusals.append(error)
    if refusals:
        raise refusals[0]
    return 0, []
