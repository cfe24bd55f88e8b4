"""The cache: arrays built once from files, and found again by those files' content."""

import json
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from lit_batching.errors import DataError
from lit_batching.store.entry import MANIFEST, Blocks, Entry, read_entry, seal, write_entry
from lit_batching.store.hashes import digest as digest
from lit_batching.store.hashes import file_hashes

LAYOUT = 3  # part of every key: raise it when the same recipe would build other arrays
ANY_KEY = "[0-9a-f]" * 32

Build = Callable[[Path], Blocks]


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
        self._seen: dict[str, str] = {}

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
            folder = self.folder / f"{digest(LAYOUT, recipe, self.content_hash(files))}.entry"
            if entry := read_entry(folder):
                return entry
            with FileLock(folder.with_suffix(".lock")):
                return read_entry(folder) or self._build(folder, files, build)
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

    def verify(self) -> list[str]:
        """The keys of damaged entries, found by reading them all. Each is rebuilt on next use."""
        for memo in self.folder.glob(f"{ANY_KEY}.hash"):
            memo.unlink(missing_ok=True)
        folders = sorted(self.folder.glob(f"{ANY_KEY}.entry"))
        return [folder.stem for folder in folders if not read_entry(folder)]

    def clear(self) -> None:
        """Remove what the cache wrote, and nothing else in its folder."""
        for suffix in ("entry", "partial"):
            for folder in self.folder.glob(f"{ANY_KEY}.{suffix}"):
                with FileLock(folder.with_suffix(".lock")):
                    shutil.rmtree(folder, ignore_errors=True)
        for suffix in ("hash", "lock"):
            for file in self.folder.glob(f"{ANY_KEY}.{suffix}"):
                file.unlink(missing_ok=True)

    def content_hash(self, files: Sequence[Path]) -> str:
        """
        Of the files as this object first saw them. So each is looked at once, and all that comes
        through one `Cache` belongs to one version of them.
        """
        paths = list(map(str, files))
        if unseen := [path for path in paths if path not in self._seen]:
            self._seen.update(zip(unseen, file_hashes(unseen, self.folder), strict=True))
        return digest([self._seen[path] for path in paths])

    def _build(self, folder: Path, files: Sequence[Path], build: Build) -> Entry:
        partial, paths = folder.with_suffix(".partial"), list(map(str, files))
        for leftover in (folder, partial):
            shutil.rmtree(leftover, ignore_errors=True)
        partial.mkdir()
        try:
            write_entry(partial, build(partial), paths[:8])
            for path, now in zip(paths, file_hashes(paths, self.folder), strict=True):
                if now != self._seen[path]:
                    raise DataError(f"{path} changed while it was being read. Run again.")
            partial.rename(folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        seal(folder)  # last, so a killed build never looks finished
        if not (entry := read_entry(folder)):
            raise OSError(f"{folder.name} cannot be read back")
        return entry
