"""Asking a file system strictly: a failure is never "not found", and is retried if it may pass."""

import gzip
import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar
from urllib.parse import parse_qsl

import fsspec
from fsspec.callbacks import TqdmCallback

from lit_batching.formats.compression import DAMAGE

P = ParamSpec("P")
T = TypeVar("T")

WEB = ("http://", "https://")
CHILD = re.compile(r"(?:\./)?(?!\.\.?(?:[/?#]|$))([^/?#:]+/?)(?:[?#].*)?")  # a listing's own link
SILENCE = 120  # seconds after which a web server is given up
PAUSES = (0.1, 0.5, 2.0)  # seconds before each further try
LONGEST_PAUSE = 30  # that a server may ask for


def server_at(url: str) -> "Server":
    return (WebServer if url.startswith(WEB) else Server)(*split_query(url))


def split_query(url: str) -> tuple[str, str]:
    """Off the web, a `?` with no `=` after it belongs to a glob."""
    query = re.search(r"[?#].*" if url.startswith(WEB) else r"\?[^/?]*=.*", url)
    return (url[: query.start()], query[0]) if query else (url, "")


def is_refusal(error: Exception) -> bool:
    return isinstance(error, PermissionError) or _status(error) in (401, 403)


def _status(error: BaseException | None) -> int | None:
    return getattr(error, "status", None)


def _may_pass(error: Exception) -> bool:
    if status := _status(error):
        return status in (408, 429) or status >= 500
    return not isinstance(error, FileNotFoundError | PermissionError | ValueError)


def _retried(request: Callable[P, T]) -> Callable[P, T]:
    @wraps(request)
    def persist(*args: P.args, **kwargs: P.kwargs) -> T:
        for pause in PAUSES:
            try:
                return request(*args, **kwargs)
            except Exception as error:
                if not _may_pass(error):
                    raise
                asked = (getattr(error, "headers", None) or {}).get("Retry-After", "")
                time.sleep(min(int(asked), LONGEST_PAUSE) if asked.isdecimal() else pause)
        return request(*args, **kwargs)

    return persist


class Server:
    """Paths have no query. It goes with every request for a file."""

    def __init__(self, address: str, query: str, **options: Any) -> None:
        self.system, self.path = fsspec.url_to_fs(address, **options)
        self.query = query

    @_retried
    def is_file(self, path: str) -> bool:
        try:
            return self._is_file(path + self.query)
        except FileNotFoundError:
            return False

    @_retried
    def entries(self, folder: str) -> tuple[list[str], list[str]]:
        """A folder's files and its subfolders."""
        try:
            names = sorted(set(self._names(f"{folder}/")))
        except (FileNotFoundError, NotADirectoryError):
            names = []
        files = [name for name in names if not name.endswith("/")]
        return files, [name[:-1] for name in names if name.endswith("/") and name[:-1] != folder]

    @_retried
    def fetch(self, path: str, target: Path) -> None:
        self._fetch(path + self.query, target)

    def _is_file(self, url: str) -> bool:
        return bool(self.system.info(url)["type"] == "file")

    def _names(self, folder: str) -> list[str]:
        """A subfolder's ends in a slash."""
        entries = self.system.ls(folder, detail=True)
        return [e["name"].rstrip("/") + "/" * (e["type"] == "directory") for e in entries]

    def _fetch(self, url: str, target: Path, **options: Any) -> None:
        with TqdmCallback({"desc": target.name, "delay": 0.3, "leave": False}) as bar:
            self.system.get_file(url, str(target), callback=bar, **options)


class WebServer(Server):
    def __init__(self, address: str, query: str) -> None:
        from aiohttp import ClientTimeout  # Lightning installs it, and it is slow to import

        # aiohttp by default ignores proxy settings, and ends any download after five minutes.
        timeout = ClientTimeout(total=None, sock_connect=SILENCE, sock_read=SILENCE)
        client = {"timeout": timeout, "trust_env": True}
        super().__init__(address, query.partition("#")[0], client_kwargs=client)
        # fsspec would put a listing's links after its query.
        params = parse_qsl(self.query[1:], keep_blank_values=True)
        self._listings = fsspec.filesystem("http", client_kwargs=client, params=params)

    def _is_file(self, url: str) -> bool:
        """A page is a folder's listing, or else an error or a login."""
        try:
            return bool(self.system.info(url).get("mimetype") != "text/html")
        except FileNotFoundError as error:  # which fsspec makes of any failure
            if error.__cause__ is None or _status(error.__cause__) in (404, 410):
                raise
            raise error.__cause__ from None

    def _names(self, folder: str) -> list[str]:
        links = (link.removeprefix(folder) for link in self._listings.ls(folder, detail=False))
        return [folder + child[1] for child in map(CHILD.fullmatch, links) if child]

    def _fetch(self, url: str, target: Path, **options: Any) -> None:
        """`Content-Encoding: gzip` on a gzip file means the file itself, or one more layer."""
        is_gzip = target.suffix.lower() in (".gz", ".tgz")
        if is_gzip:
            super()._fetch(url, target, auto_decompress=False, headers={"Accept-Encoding": "gzip"})
        if not is_gzip or _is_gzipped_twice(target):
            super()._fetch(url, target)


def _is_gzipped_twice(file: Path) -> bool:
    with suppress(*DAMAGE), gzip.open(file) as content:
        return content.read(2) == b"\x1f\x8b"
    return False
