"""One cache entry on disk: named arrays, appended block by block and read by memory map."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from lit_batching.arrays import Array
from lit_batching.store.hashes import backdate, digest, file_hashes
from lit_batching.store.ragged import Ragged

MANIFEST, SEAL = "manifest.json", "entry.seal"

Blocks = Iterable[Mapping[str, Array | Ragged]]


@dataclass(frozen=True)
class Entry:
    key: str
    arrays: dict[str, Array]

    def ragged(self, name: str) -> Ragged | None:
        return self.rows(name) if f"{name}.values" in self.arrays else None

    def rows(self, name: str) -> Ragged:
        return Ragged(*(self.arrays[f"{name}.{part}"] for part in ("values", "starts", "lengths")))


def write_entry(folder: Path, blocks: Blocks, sources: list[str]) -> None:
    """Append each block's arrays to the files of the same names."""
    files: dict[str, BinaryIO] = {}
    dtypes: dict[str, str] = {}
    counts: Counter[str] = Counter()
    with ExitStack() as stack:

        def append(name: str, array: Array) -> None:
            if name not in files:
                files[name] = stack.enter_context((folder / name).open("wb"))
                dtypes[name] = array.dtype.str
            files[name].write(np.ascontiguousarray(array, dtypes[name]).data)
            counts[name] += len(array)

        for block in blocks:
            for name, array in block.items():
                if isinstance(array, Ragged):
                    append(f"{name}.starts", array.starts + counts[f"{name}.values"])
                    append(f"{name}.lengths", array.lengths.astype(np.int32))
                    append(f"{name}.values", np.asarray(array.values))
                else:
                    append(name, array)
    arrays = {name: [dtypes[name], counts[name]] for name in files}
    (folder / MANIFEST).write_text(json.dumps({"sources": sources, "arrays": arrays}))


def seal(folder: Path) -> None:
    """Mark an entry as finished, with the hash of all that it holds."""
    backdate(_files(folder))
    (folder / SEAL).write_text(_hash(folder))


def read_entry(folder: Path) -> Entry | None:
    """None if the entry is absent, unfinished or damaged."""
    try:
        if (folder / SEAL).read_text() != _hash(folder):
            return None
        listed = json.loads((folder / MANIFEST).read_text())["arrays"]
        if any(np.dtype(dtype).hasobject for dtype, _ in listed.values()):
            return None  # a file's bytes would be taken for pointers
        arrays = {name: _mapped(folder / name, *layout) for name, layout in listed.items()}
    except (OSError, ValueError, KeyError):
        return None
    return Entry(folder.stem, arrays)


def _mapped(path: Path, dtype: str, count: int) -> Array:
    """Arrow's maps, unlike Python's, hold no file open, and a corpus may have thousands."""
    with pa.memory_map(str(path)) as file:
        return np.frombuffer(file.read_buffer(), dtype, count) if count else np.empty(0, dtype)


def _hash(folder: Path) -> str:
    files, outside = _files(folder), len(str(folder))
    names = [file[outside:].replace(os.sep, "/") for file in files]
    return digest(folder.stem, names, file_hashes(files, folder.parent))


def _files(folder: Path) -> list[str]:
    """Strings, since an unpacked corpus may have 300,000 files and a `Path` is slow."""
    found = {parent + os.sep + name for parent, _, names in os.walk(folder) for name in names}
    return sorted(found - {str(folder / SEAL)})
