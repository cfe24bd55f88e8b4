"""URLs, archives and in-memory tables, turned into local files once, so tasks see only paths."""

import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeGuard, runtime_checkable

import pyarrow as pa
import xxhash

from lit_batching.corpus.remote import Remote
from lit_batching.corpus.servers import split_query
from lit_batching.errors import DataError
from lit_batching.formats.archives import ARCHIVE, unpack
from lit_batching.formats.layout import PathLike, names_split
from lit_batching.formats.views import has_views, without_views
from lit_batching.store.cache import Cache

URL = re.compile(r"(\w+::)*[A-Za-z][\w+.-]+://")
IN_ARCHIVE = re.compile(rf"((?:\w+://[^/]*/)?+.*?{ARCHIVE})(?:/(.*))?", re.IGNORECASE)
CHAINED = re.compile(r"(zip|tar)://(.*?)::(.+)")
BATCH_ROWS = 1 << 13


@runtime_checkable
class HuggingFaceDataset(Protocol):
    def with_format(self, type: str) -> Any: ...


InMemory: TypeAlias = pa.Table | HuggingFaceDataset


def localize(
    location: PathLike | InMemory, cache: Cache, suffixes: Sequence[str | None] = ()
) -> Path:
    """The local file, folder, glob or prefix. A URL that is a prefix is tried with `suffixes`."""
    if isinstance(location, pa.Table | HuggingFaceDataset):
        return _spilled(location, cache)
    if not is_path(location):
        raise DataError(
            f"Expected a path, a URL, an Arrow table or a Hugging Face Dataset, not "
            f"{type(location).__name__}. For a DataFrame, give pyarrow.table(frame)."
        )
    text = os.fspath(location)
    if chained := CHAINED.fullmatch(text):
        return _in_archive(_local(chained[3], cache, ()), chained[2], chained[1] == "zip", cache)
    address, query = split_query(text) if URL.match(text) else (text, "")
    match = IN_ARCHIVE.fullmatch(address)
    if match and (archive := _local(match[1] + query, cache, ())).is_file():
        return _in_archive(archive, match[2] or "", archive.suffix.lower() == ".zip", cache)
    return _local(text, cache, suffixes)


def is_path(location: object) -> TypeGuard[PathLike]:
    return isinstance(location, str | os.PathLike)


def _local(location: str, cache: Cache, suffixes: Sequence[str | None]) -> Path:
    if URL.match(location):
        return Remote(location).local(cache, [suffix for suffix in suffixes if suffix])
    return Path(location).expanduser()


def _in_archive(archive: Path, member: str, is_zip: bool, cache: Cache) -> Path:
    """A member; or with none, the archive's content less the folders that only wrap it."""

    def fill(folder: Path) -> None:
        unpack(archive, folder / archive.name, is_zip)

    if not archive.is_file():
        raise DataError(f"There is no archive at {archive}. Check the path.")
    path = cache.files(("archive", archive.name), [archive], fill) / archive.name / member
    while not member and path.is_dir() and len(entries := list(path.iterdir())) == 1:
        name = entries[0].name
        if names_split(name, "val", "test") and (entries[0].is_file() or name.isalpha()):
            break
        path = entries[0]
    return path


class _Hashing(io.RawIOBase):
    """A file that keeps only the hash of what is written to it."""

    def __init__(self) -> None:
        self.hash = xxhash.xxh3_128()

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.hash.update(data)
        return len(data)


def _spilled(table: InMemory, cache: Cache) -> Path:
    """An Arrow file, found again by the hash of all that it would hold."""

    def write(sink: object) -> None:
        batches = _batches(table)
        first = next(batches, pa.record_batch({}))
        with pa.ipc.new_stream(sink, first.schema) as writer:
            writer.write_batch(first)
            for batch in batches:
                writer.write_batch(batch)

    write(pa.PythonFile(content := _Hashing(), "w"))
    name, recipe = "in-memory.arrow", ("table", content.hash.hexdigest())
    return cache.files(recipe, [], lambda folder: write(str(folder / name))) / name


def _batches(table: InMemory) -> Iterator[pa.RecordBatch]:
    if isinstance(table, Mapping):
        raise DataError(f"Give one split here, not a whole {type(table).__name__}.")
    # Iterating, unlike `.data`, respects a Dataset's `select`, `shuffle` and `filter`.
    parts = [table] if isinstance(table, pa.Table) else table.with_format("arrow").iter(BATCH_ROWS)
    for part in parts:
        for i, column in enumerate(part.schema):
            if has_views(column.type) and len(part):
                plain = pa.chunked_array(map(without_views, part[i].chunks))
                part = part.set_column(i, column.name, plain)
        for start in range(0, len(part), BATCH_ROWS):
            yield from part.slice(start, BATCH_ROWS).combine_chunks().to_batches()
