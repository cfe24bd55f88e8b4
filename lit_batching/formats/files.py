"""The one place where files become text."""

import codecs
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from lit_batching.errors import DataError
from lit_batching.formats.compression import DAMAGE, decompressed, is_compressed

BLOCK_BYTES = 1 << 22
MAX_LINE_CHARACTERS = 1 << 26
CONTROLS = bytes([*range(0x09), *range(0x0E, 0x1B)])  # neither whitespace nor a terminal's escape


def plain_name(path: Path) -> str:
    """The file's name without a compression suffix."""
    return path.stem if is_compressed(path) else path.name


def ends_in(path: Path, suffix: str | None) -> bool:
    """As `train.de.gz` does in `de`."""
    return plain_name(path).endswith(f".{suffix}")


def plain_suffix(path: Path) -> str:
    return Path(plain_name(path)).suffix


def byte_blocks(path: Path) -> Iterator[bytes]:
    """The decompressed content, with a progress bar if it takes a while."""
    size = path.stat().st_size
    with (
        path.open("rb") as raw,
        tqdm(desc=path.name, total=size, unit="B", unit_scale=True, delay=0.3, leave=False) as bar,
    ):
        try:
            stream = decompressed(raw, path.suffix)
            while block := stream.read(BLOCK_BYTES):
                bar.update(raw.tell() - bar.n)
                yield block
        except DAMAGE as error:
            raise DataError(f"{path} cannot be read ({error}). Copy it again.") from error


def utf8_blocks(path: Path, encoding: str, also_after: bytes = b"\n") -> Iterator[bytes]:
    """
    Whole lines of valid UTF-8, each ending in LF. Only LF and CRLF end a line, and a BOM is not
    text. A block may also end with the ASCII character `also_after`.
    """
    blocks = byte_blocks(path)
    if codecs.lookup(encoding).name != "utf-8":
        blocks = (text.encode() for text in codecs.iterdecode(blocks, encoding))
    lines, rest, bom = 0, b"", codecs.BOM_UTF8
    try:
        for data in blocks:
            if bom and _is_utf_16(data):
                raise DataError(
                    f"{path}, line 1: it looks like UTF-16. Set encoding=utf-16 or, if it has "
                    "no byte-order mark, encoding=utf-16-le or encoding=utf-16-be."
                )
            if _is_binary(data):
                raise DataError(
                    f"{path} holds binary data, not {encoding} text. If it is compressed, an "
                    "archive or a table, give it that suffix and name an archive on its own. If it "
                    "is text, copy it again or name its encoding, such as encoding=utf-16-le."
                )
            if _too_long(rest, data, also_after):
                raise DataError(
                    f"{path}, line {lines + 1}: over {MAX_LINE_CHARACTERS:,} characters long. "
                    "Check that the file is text, with lines that end in LF or CRLF."
                )
            if end := max(data.rfind(b"\n"), data.rfind(also_after)) + 1:
                block = _checked((rest + memoryview(data)[:end]).removeprefix(bom))
                rest, bom = data[end:], b""
                lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
                yield block
            else:
                rest += data
        if bom and b"\r" in rest.rstrip():  # no line has ended, and the whole would become one
            raise DataError(f"{path}: its lines end in a lone CR. Save it with LF or CRLF.")
        if rest := rest.removeprefix(bom):
            yield _checked(rest + b"\n")
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            lines += error.object[: error.start].decode(encoding, "replace").count("\n")
        raise DataError(
            f"{path}, line {lines + 1}: not valid {encoding}. Save the file as UTF-8, "
            "or name its encoding, such as encoding=latin-1 or encoding=utf-16."
        ) from error


def text_blocks(path: Path, encoding: str) -> Iterator[str]:
    """`utf8_blocks`, decoded."""
    return (block.decode() for block in utf8_blocks(path, encoding))


def as_string(block: bytes) -> pa.Array:
    """One Arrow string, with no copy and no check."""
    offsets = np.array([0, len(block)], np.int32)
    return pa.Array.from_buffers(pa.string(), 1, [None, *map(pa.py_buffer, (offsets, block))])


def _checked(block: bytes) -> bytes:
    try:
        as_string(block).view(pa.binary()).cast(pa.string())  # unlike `decode`, frees the GIL
    except pa.ArrowInvalid:
        block.decode()  # raises, with the position
    return block.replace(b"\r\n", b"\n") if b"\r" in block else block


def _is_utf_16(data: bytes) -> bool:
    """It may pass as UTF-8, but with a NUL on the same side of every line end."""
    marked = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if not (marked or b"\0" in data):
        return False
    texts = (data.decode(side, "replace").encode() for side in ("utf-16-le", "utf-16-be"))
    ends = data.count(b"\n")
    return any((marked or text.count(b"\n") == ends > 0) and not _is_binary(text) for text in texts)


def _is_binary(data: bytes) -> bool:
    """Crawled text has a stray control character. It has neither many, nor a run of NULs."""
    sample = data[: 1 << 14]
    controls = len(sample) - len(sample.translate(None, CONTROLS))
    return controls > 2 + len(sample) // 50 or (b"\0" in data and bytes(8) in data)


def _too_long(start: bytes, more: bytes, also_after: bytes) -> bool:
    """Whether the line that has this start, and goes on in `more`, is over the limit."""
    if len(start) + len(more) <= MAX_LINE_CHARACTERS:
        return False
    line = start + more.partition(b"\n")[0].partition(also_after)[0]
    return len(line.decode(errors="replace").removesuffix("\r")) > MAX_LINE_CHARACTERS
