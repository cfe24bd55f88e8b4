"""Hashes of files' content, remembered on disk by size and file times."""

import hashlib
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import xxhash

CLOCK_TICK = 0.02  # seconds within which two writes may get the same file time


def digest(*parts: object) -> str:
    return xxhash.xxh3_128_hexdigest(repr(parts).encode())


def file_hashes(files: Sequence[str], memos: Path) -> list[str]:
    """Reads the files only if `memos` has not seen them with these paths, sizes and times."""
    stamps = [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(os.stat, files)]
    memo = memos / f"{digest(list(map(os.path.abspath, files)), stamps)}.hash"
    with suppress(OSError, ValueError):
        check, *known = memo.read_text(encoding="ascii").split()
        if check == digest(memo.name, known):
            return known
    now = time.time()
    if any(abs(now - modified / 1e9) < CLOCK_TICK for _, modified, _ in stamps):
        time.sleep(CLOCK_TICK)  # so that any later edit changes the stamp
    hashes = list(map(_file_hash, files))
    with suppress(OSError):  # a full or read-only cache still serves what it holds
        memo.write_text(" ".join([digest(memo.name, hashes), *hashes]), encoding="ascii")
    return hashes


def backdate(files: Sequence[str]) -> None:
    """Spares files that were just written the wait for the clock to tick."""
    earlier = time.time() - 1
    for file in files:
        os.utime(file, (earlier, earlier))


def _file_hash(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
