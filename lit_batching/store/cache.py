"""The cache: arrays built once from files, and found again by those files' content."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import xxhash
from filelock import FileLock
from platformdirs import user_cache_path

from lit_batching.errors import DataError
from lit_batching.store.entry import MANIFEST, Blocks, Entry, read_entry, write_entry

LAYOUT = 1  # part of every key: raise it when the same recipe would build other arrays
CLOCK_TICK = 0.02  # seconds within which two writes may get the same file time
ANY_KEY = "[0-9a-f]" * 32

Build = Callable[[Path], Blocks]


def digest(*parts: object) -> str:
    return xxhash.xxh3_128_hexdigest(repr(parts).encode())


@dataclass(frozen=True)
class Listing:
    key: str
    size: int
    sources: list[str]


class Cache:
    """The cache in `folder`; else in `$LIT_BATCHING_CACHE`; else in the user's cache folder."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        folder = folder or os.environ.get("LIT_BATCHING_CACHE") or user_cache_path("lit_batching")
        self.folder = Path(folder).expanduser()

    def entry(self, recipe: object, files: Sequence[Path], build: Callable[[], Blocks]) -> Entry:
        """What `build` yields. It runs once for each `repr(recipe)` and content of `files`."""
        return self._entry(recipe, files, lambda _: build())

    def files(self, recipe: object, files: Sequence[Path], fill: Callable[[Path], None]) -> Path:
        """As `entry`, for a folder of plain files that `fill` writes."""

        def build(partial: Path) -> Blocks:
            (partial / "files").mkdir()
            fill(partial / "files")
            return ()

        return self.folder / f"{self._entry(recipe, files, build).key}.entry" / "files"

    def _entry(self, recipe: object, files: Sequence[Path], build: Build) -> Entry:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            folder = self.folder / f"{self._key(recipe, files)}.entry"
            if entry := read_entry(folder):
                return entry
            with FileLock(folder.with_suffix(".lock")):
                return read_entry(folder) or self._build(folder, recipe, files, build)
        except OSError as error:
            raise DataError(
                f"Could not build the cache in {self.folder}: {error}. "
                "Check that the data is readable, and that cache_dir is writable and has room."
            ) from error

    def entries(self) -> list[Listing]:
        return [
            Listing(
                folder.stem,
                sum(file.stat().st_size for file in folder.rglob("*")),
                json.loads((folder / MANIFEST).read_text())["sources"],
            )
            for folder in sorted(self.folder.glob(f"{ANY_KEY}.entry"))
            if read_entry(folder)
        ]

    def clear(self) -> None:
        """Remove what the cache wrote, and nothing else in its folder."""
        for suffix in ("entry", "partial"):
            for folder in self.folder.glob(f"{ANY_KEY}.{suffix}"):
                with FileLock(folder.with_suffix(".lock")):
                    shutil.rmtree(folder, ignore_errors=True)
        for suffix in ("hash", "lock"):
            for file in self.folder.glob(f"{ANY_KEY}.{suffix}"):
                file.unlink(missing_ok=True)

    def _build(self, folder: Path, recipe: object, files: Sequence[Path], build: Build) -> Entry:
        partial = folder.with_suffix(".partial")
        for leftover in (folder, partial):
            shutil.rmtree(leftover, ignore_errors=True)
        partial.mkdir()
        try:
            write_entry(partial, build(partial), [str(file) for file in files[:8]])
            if self._key(recipe, files) != folder.stem:
                raise DataError(f"{files[0]} changed while it was being read. Run again.")
            partial.rename(folder)  # atomic, so a killed build never looks finished
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        entry = read_entry(folder)
        assert entry
        return entry

    def _key(self, recipe: object, files: Sequence[Path]) -> str:
        return digest(LAYOUT, recipe, self.content_hash(files))

    def content_hash(self, files: Sequence[Path]) -> str:
        """Remembered by path, size and file times, so that a warm start reads no text."""
        stats = [file.stat() for file in files]
        stamps = [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]
        memo = self.folder / f"{digest([os.path.abspath(file) for file in files], stamps)}.hash"
        if memo.exists() and len(known := memo.read_text(errors="replace")) == 32:
            return known
        if any(abs(time.time() - stat.st_ctime) < CLOCK_TICK for stat in stats):
            time.sleep(CLOCK_TICK)  # so that any later edit changes the stamp
        content = digest([_file_hash(file) for file in files])
        memo.write_text(content)
        return content


def _file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
