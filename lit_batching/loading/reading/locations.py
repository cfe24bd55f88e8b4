"""URLs, zips and in-memory tables, turned into local files once, so that tasks see only paths."""

import errno
import os
import re
import shutil
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeGuard, runtime_checkable

import pyarrow as pa
import xxhash

from lit_batching.errors import DataError
from lit_batching.formats.layout import PathLike, inside, names_split
from lit_batching.loading.reading.remote import Remote
from lit_batching.store.cache import Cache

URL = re.compile(r"(\w+::)*[A-Za-z][\w+.-]+://")
IN_ZIP = re.compile(r"(.*?\.zip)(?:/(.*))?", re.IGNORECASE)
CHAINED_ZIP = re.compile(r"zip://(.*?)::(.+)")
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
    if chained := CHAINED_ZIP.fullmatch(text):
        return _in_zip(_local(chained[2], cache, ()), chained[1], cache)
    if (match := IN_ZIP.fullmatch(text)) and (zipped := _local(match[1], cache, ())).is_file():
        return _in_zip(zipped, match[2] or "", cache)
    return _local(text, cache, suffixes)


def is_path(location: object) -> TypeGuard[PathLike]:
    return isinstance(location, str | os.PathLike)


def _local(location: str, cache: Cache, suffixes: Sequence[str | None]) -> Path:
    if URL.match(location):
        return Remote(location).local(cache, [suffix for suffix in suffixes if suffix])
    return Path(location).expanduser()


def _in_zip(archive: Path, member: str, cache: Cache) -> Path:
    """A member; or with none, the zip's content less the folders that only wrap it."""

    def unpack(folder: Path) -> None:
        try:
            with zipfile.ZipFile(archive) as zipped:
                for item in zipped.infolist():
                    if not item.is_dir() and not re.search(r"__MACOSX/|\.DS_Store", item.filename):
                        target = inside(folder / archive.name, item.filename, archive)
                        with zipped.open(item) as source, target.open("wb") as copy:
                            shutil.copyfileobj(source, copy)
        except Exception as error:  # a damaged zip can raise nearly anything, or seek before byte 0
            disk_failed = isinstance(error, OSError) and error.errno not in (errno.EINVAL, None)
            if disk_failed or isinstance(error, DataError):
                raise
            raise DataError(f"{archive} cannot be unpacked ({error}). Copy it again.") from error

    if not archive.is_file():
        raise DataError(f"There is no zip at {archive}. Check the path.")
    path = cache.files(("zip", archive.name), [archive], unpack) / archive.name / member
    while not member and path.is_dir() and len(entries := list(path.iterdir())) == 1:
        if entries[0].is_file() and names_split(entries[0].name, "val", "test"):
            break
        path = entries[0]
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
