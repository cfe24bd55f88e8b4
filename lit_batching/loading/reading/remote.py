"""Files at an fsspec URL, fetched once into the cache."""

import glob
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import fsspec
from fsspec.callbacks import TqdmCallback
from fsspec.implementations.local import LocalFileSystem

from lit_batching.errors import DataError
from lit_batching.formats.layout import inside
from lit_batching.store.cache import Cache

COMPRESSIONS = ("", ".gz", ".bz2", ".xz")
QUERY = re.compile(r"\?[^/?]*=.*")
SILENCE = 120  # seconds after which a web server is given up


class Remote:
    """A file, a glob, a folder's own files, or a prefix."""

    def __init__(self, url: str) -> None:
        self.url = url
        with self._explained():
            self.system, self.path = fsspec.url_to_fs(url, **_options(url))
        path = self.path.rstrip("/")
        self.root = re.split(r"[*?\[]", path)[0].rpartition("/")[0]
        self.name = self._name(path)

    def local(self, cache: Cache, suffixes: Sequence[str]) -> Path:
        """What stands for the URL here. Once it is in the cache, nothing asks the server."""
        if isinstance(self.system, LocalFileSystem):
            return Path(self.path)

        def fetch(folder: Path) -> None:
            with self._explained():
                found = self._copy(self._matches(), folder) or self._prefixed(suffixes)
            if not found:
                raise DataError(f"No file was found at {self.url}. Check the URL.")

        def fetch_prefixed(folder: Path) -> None:
            with self._explained():
                found = self._copy(self._prefixed(suffixes), folder)
            if not found:
                raise DataError(f"No file was found at {self.url}. Check `source` and `target`.")

        # Only a prefix's files depend on the suffixes, so only they have them in their key.
        if not any((folder := cache.files(self.url, [], fetch)).iterdir()):
            folder = cache.files((self.url, sorted(suffixes)), [], fetch_prefixed)
        return folder / self.name

    def _copy(self, files: list[str], folder: Path) -> list[str]:
        for file in files:
            name = self._name(file)
            with TqdmCallback({"desc": name, "delay": 0.3, "leave": False}) as bar:
                self.system.get_file(file, str(inside(folder, name, self.url)), callback=bar)
        return files

    def _matches(self) -> list[str]:
        if glob.has_magic(self.name):
            return _files(self.system.glob(self.path, detail=True).values())
        if not self.system.exists(self.path):
            return []
        info = self.system.info(self.path)
        if info["type"] == "file" and info.get("mimetype") != "text/html":
            return [self.path]
        return _files(self.system.ls(self.path.rstrip("/") + "/", detail=True))

    def _prefixed(self, suffixes: Sequence[str]) -> list[str]:
        """Tried by name first, as few web servers list their folders."""
        tries = ([f"{self.path}.{suffix}{end}" for end in COMPRESSIONS] for suffix in suffixes)
        found = [name for names in tries if (name := next(filter(self.system.exists, names), ""))]
        if len(suffixes) < 2 or not found:
            found += _files(self.system.glob(f"{self.path}.*", detail=True).values())
        return list(dict.fromkeys(found))

    def _name(self, file: str) -> str:
        """Without a query, so that the suffix still tells the format."""
        return unquote(QUERY.sub("", file.removeprefix(self.root).lstrip("/")))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each file system has errors of its own
            reason = f"{type(error).__name__}: {error}"
            raise DataError(f"{self.url} cannot be fetched ({reason}).") from error


def _options(url: str) -> dict[str, Any]:
    """aiohttp by default ignores proxy settings, and ends any download after five minutes."""
    if not url.startswith(("http://", "https://")):
        return {}
    from aiohttp import ClientTimeout  # Lightning installs it, and it is slow to import

    timeout = ClientTimeout(total=None, sock_connect=SILENCE, sock_read=SILENCE)
    return {"client_kwargs": {"timeout": timeout, "trust_env": True}}


def _files(entries: Iterable[dict[str, Any]]) -> list[str]:
    return [entry["name"] for entry in entries if entry["type"] == "file"]
