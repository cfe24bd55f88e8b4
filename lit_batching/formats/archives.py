"""Zip and tar archives, unpacked in one pass."""

import errno
import posixpath
import shutil
import tarfile
import zipfile
from pathlib import Path
from typing import IO

from lit_batching.errors import DataError
from lit_batching.formats.compression import COMPRESSED, decompressed, is_litter
from lit_batching.formats.files import BLOCK_BYTES
from lit_batching.formats.layout import inside

SHORT_FORMS = {".tgz": ".gz", ".tbz": ".bz2", ".tbz2": ".bz2", ".txz": ".xz", ".tzst": ".zst"}
ARCHIVE = rf"(?:\.zip|\.tar{COMPRESSED}|\.(?:{'|'.join(end[1:] for end in SHORT_FORMS)}))"
"""A pattern for the end of a name."""


def unpack(archive: Path, folder: Path, is_zip: bool) -> None:
    try:
        (_unzip if is_zip else _untar)(archive, folder)
    except Exception as error:  # a damaged one can raise nearly anything, or seek before byte 0
        disk_failed = isinstance(error, OSError) and error.errno not in (errno.EINVAL, None)
        if disk_failed or isinstance(error, DataError):
            raise
        raise DataError(f"{archive} cannot be unpacked ({error}). Copy it again.") from error


def _unzip(archive: Path, folder: Path) -> None:
    with zipfile.ZipFile(archive) as zipped:
        for item in zipped.infolist():
            if not (item.is_dir() or is_litter(item.filename)):
                _copy(zipped.open(item), inside(folder, item.filename, archive))


def _untar(archive: Path, folder: Path) -> None:
    """As a stream, since a compressed one would be decompressed again for every step back."""
    suffix, links = archive.suffix.lower(), []
    with (
        archive.open("rb") as raw,
        tarfile.open(None, "r|", decompressed(raw, SHORT_FORMS.get(suffix, suffix))) as tar,
    ):
        for item in (item for item in tar if not is_litter(item.name)):
            if item.issym() or item.islnk():
                links.append(item)
            elif content := tar.extractfile(item):
                _copy(content, inside(folder, item.name, archive))
        # tarfile takes a cut or damaged header for the end, where a whole archive has only zeros.
        stream = tar.fileobj
        assert stream is not None
        rest = [any(block) for block in iter(lambda: stream.read(BLOCK_BYTES), b"")]
    if not rest or any(rest):
        raise EOFError("it does not end as a tar archive does")
    for link in links:
        start = posixpath.dirname(link.name) if link.issym() else ""
        if not (linked := inside(folder, posixpath.join(start, link.linkname), archive)).is_file():
            raise DataError(f"{archive}: {link.name} links to no file in it. Repack it with -h.")
        _copy(linked.open("rb"), inside(folder, link.name, archive))


def _copy(source: IO[bytes], target: Path) -> None:
    with source, target.open("wb") as copy:
        shutil.copyfileobj(source, copy)
