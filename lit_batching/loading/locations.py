"""URLs, zips and in-memory tables, turned into local files once, so that tasks see only paths."""

import glob
import posixpath
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from lzma import LZMAError
from pathlib import Path, PurePosixPath
from typing import Any, Protocol, TypeAlias, runtime_checkable
from urllib.parse import unquote, urlsplit

import fsspec
import pyarrow as pa
import xxhash
from fsspec.implementations.local import LocalFileSystem

from lit_batching.errors import DataError
from lit_batching.formats.layout import PathLike, names_split
from lit_batching.store.cache import Cache

URL = re.compile(r"(\w+::)*[A-Za-z][\w+.-]+://")
IN_ZIP = re.compile(r"(.*?\.zip)(?:/(.*))?", re.IGNORECASE)
CHAINED_ZIP = re.compile(r"zip://(.*?)::(.+)")
COMPRESSIONS = ("", ".gz", ".bz2", ".xz")
BATCH_ROWS = 1 << 13


@runtime_checkable
class HuggingFaceDataset(Protocol):
    def with_format(self, type: str) -> Any: ...


InMemory: TypeAlias = pa.Table | HuggingFaceDataset


def localize(location: PathLike | InMemory, cache: Cache, suffixes: Sequence[object] = ()) -> Path:
    """The local file, folder, glob or prefix. A URL that is a prefix is tried with `suffixes`."""
    if isinstance(location, pa.Table | HuggingFaceDataset):
        return _spilled(location, cache)
    if not isinstance(location, str) and not hasattr(location, "__fspath__"):
        raise DataError(
            f"Expected a path, a URL, an Arrow table or a Hugging Face Dataset, not "
            f"{type(location).__name__}. For a DataFrame, give pyarrow.table(frame)."
        )
    text = location if isinstance(location, str) else location.__fspath__()
    if chained := CHAINED_ZIP.fullmatch(text):
        return _in_zip(_local(chained[2], cache, ()), chained[1], cache)
    if (match := IN_ZIP.fullmatch(text)) and (zipped := _local(match[1], cache, ())).is_file():
        return _in_zip(zipped, match[2] or "", cache)
    return _local(text, cache, suffixes)


def _local(location: str, cache: Cache, suffixes: Sequence[object]) -> Path:
    if not URL.match(location):
        return Path(location).expanduser()
    try:
        remote, path = fsspec.url_to_fs(location)
    except (ImportError, ValueError) as error:
        raise DataError(f"{location} cannot be opened: {error}") from error
    if isinstance(remote, LocalFileSystem):
        return Path(path)
    root, pattern = _split(path)

    def fetch(folder: Path) -> None:
        try:
            found = _matches(remote, path, pattern, suffixes)
            for file in found:
                target = _inside(folder, _name(file.removeprefix(root)), location)
                remote.get_file(file, str(target))
        except Exception as error:  # each file system has errors of its own
            raise DataError(
                f"{location} cannot be fetched: {type(error).__name__}: {error}"
            ) from error
        if not found:
            raise DataError(f"No file was found at {location}. Check the URL and the connection.")

    wanted = [suffix for suffix in suffixes if suffix is not None]
    return cache.files(("url", location, wanted), [], fetch) / _name(pattern)


def _split(path: str) -> tuple[str, str]:
    """The folder that holds every match, and the rest."""
    path = path.rstrip("/")
    plain = re.split(r"[*?\[]", path)[0]
    root = plain[: plain.rfind("/") + 1]
    return root, path.removeprefix(root)


def _name(relative: str) -> str:
    """Without a URL's query, so that the suffix still tells the format."""
    return unquote(urlsplit(f"/{relative.lstrip('/')}").path[1:]) if "=" in relative else relative


def _matches(remote: Any, path: str, pattern: str, suffixes: Sequence[object]) -> list[str]:
    """The file itself, a glob's matches, a folder's files, or the files that have this prefix."""
    if glob.has_magic(_name(pattern)):
        return _files(remote.glob(path, detail=True).values())
    if remote.exists(path):
        info = remote.info(path)
        if info["type"] == "file" and info.get("mimetype") != "text/html":
            return [path]
        return _files(remote.ls(path.rstrip("/") + "/", detail=True))
    found = []
    for suffix in suffixes:  # tried by name, as few web servers list their folders
        names = (f"{path}.{suffix}{ending}" for ending in COMPRESSIONS if suffix is not None)
        found += [name] if (name := next(filter(remote.exists, names), None)) else []
    return found or _files(remote.glob(f"{path}.*", detail=True).values())


def _files(entries: Any) -> list[str]:
    return [entry["name"] for entry in entries if entry["type"] == "file"]


def _inside(folder: Path, name: str, source: object) -> Path:
    """Where to write a file whose name someone else chose."""
    relative = PurePosixPath(posixpath.normpath(name.replace("\\", "/")))
    if relative.is_absolute() or ".." in relative.parts:
        raise DataError(f"{source} holds {name!r}, which lies outside it. Repack it.")
    (target := folder / relative).parent.mkdir(parents=True, exist_ok=True)
    return target


def _in_zip(archive: Path, member: str, cache: Cache) -> Path:
    """A member; or with none, the zip's content less the folders that only wrap it."""

    def unpack(folder: Path) -> None:
        try:
            with zipfile.ZipFile(archive) as zipped:
                for item in zipped.infolist():
                    if not item.is_dir() and not re.search(r"__MACOSX/|\.DS_Store", item.filename):
                        target = _inside(folder / archive.name, item.filename, archive)
                        with zipped.open(item) as source, target.open("wb") as copy:
                            shutil.copyfileobj(source, copy)
        except (zipfile.BadZipFile, zlib.error, LZMAError, EOFError, RuntimeError) as error:
            raise DataError(f"{archive} cannot be unpacked ({error}). Copy it again.") from error

    if not archive.is_file():
        raise DataError(f"There is no zip at {archive}. Check the path.")
    path = cache.files(("zip", archive.name), [archive], unpack) / archive.name / member
    while not member and path.is_dir() and len(inside := list(path.iterdir())) == 1:
        if inside[0].is_file() and names_split(inside[0].name, "val", "test"):
            break
        path = inside[0]
    return path


def _spilled(table: InMemory, cache: Cache) -> Path:
    """An Arrow file, found again by the table's content."""
    content = xxhash.xxh3_128()
    for batch in _batches(table):
        content.update(batch.schema.remove_metadata().serialize())
        content.update(batch.serialize())
        for column in batch.columns:
            if pa.types.is_dictionary(column.type):  # `serialize` writes only the indices
                content.update(pa.record_batch({"": column.dictionary}).serialize())

    def write(folder: Path) -> None:
        batches = _batches(table)
        first = next(batches, pa.record_batch({}))
        with pa.ipc.new_stream(str(folder / "in-memory.arrow"), first.schema) as writer:
            writer.write_batch(first)
            for batch in batches:
                writer.write_batch(batch)

    return cache.files(("table", content.hexdigest()), [], write) / "in-memory.arrow"


def _batches(table: InMemory) -> Iterator[pa.RecordBatch]:
    if isinstance(table, Mapping):
        raise DataError(f"Give one split here, not a whole {type(table).__name__}.")
    # Iterating, unlike `.data`, respects a Dataset's `select`, `shuffle` and `filter`.
    parts = [table] if isinstance(table, pa.Table) else table.with_format("arrow").iter(BATCH_ROWS)
    for part in parts:
        for start in range(0, len(part), BATCH_ROWS):
            yield from part.slice(start, BATCH_ROWS).combine_chunks().to_batches()
