"""Compressed files, known by their suffixes."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from lit_batching.errors import DataError

DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
"""What the codecs raise for a damaged file."""


def _only_member(raw: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(raw)
    members = [
        item for item in archive.infolist() if not (item.is_dir() or is_litter(item.filename))
    ]
    if len(members) != 1:
        raise DataError(
            f"{raw.name} is an archive of {len(members)} files. Give it on its own or in a list, "
            "or name a member, as in corpus.zip/train.txt."
        )
    return archive.open(members[0])


CODECS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".lzma": lzma.open,
    ".zst": partial(pa.CompressedInputStream, compression="zstd"),
    ".zstd": partial(pa.CompressedInputStream, compression="zstd"),
    ".lz4": partial(pa.CompressedInputStream, compression="lz4"),
    ".zip": _only_member,
}
COMPRESSED = f"(?:{'|'.join(CODECS)})?".replace(".", r"\.")
"""A pattern for the end of a name."""


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in CODECS


def decompressed(raw: IO[bytes], suffix: str) -> IO[bytes]:
    """`raw` itself, unless the suffix is a codec's."""
    if (codec := CODECS.get(suffix.lower())) is None:
        return raw
    if not raw.read(1):  # some codecs take this for empty content
        raise EOFError("it has 0 bytes")
    raw.seek(0)
    stream: IO[bytes] = codec(raw)
    return stream


def is_litter(member: str) -> bool:
    """What macOS adds to an archive."""
    *folders, name = member.split("/")
    return "__MACOSX" in folders or name.startswith(("._", ".DS_Store"))
