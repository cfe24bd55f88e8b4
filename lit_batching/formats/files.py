"""The one place where files become text."""

import codecs
import zlib
from collections.abc import Iterator
from itertools import islice
from lzma import LZMAError
from pathlib import Path

from fsspec.compression import compr
from fsspec.utils import infer_compression
from tqdm import tqdm

from lit_batching.errors import DataError

BLOCK_BYTES = 1 << 23
MAX_LINE_CHARACTERS = 1 << 26


def plain_name(path: Path) -> str:
    """The file's name without a compression suffix."""
    return path.stem if infer_compression(path.name) else path.name


def byte_blocks(path: Path) -> Iterator[bytes]:
    """The decompressed content, with a progress bar if it takes a while."""
    size = path.stat().st_size
    with (
        path.open("rb") as raw,
        tqdm(desc=path.name, total=size, unit="B", unit_scale=True, delay=0.3, leave=False) as bar,
    ):
        try:
            stream = compr[infer_compression(path.name)](raw, mode="rb")
            while block := stream.read(BLOCK_BYTES):
                bar.update(raw.tell() - bar.n)
                yield block
        except (OSError, EOFError, zlib.error, LZMAError) as error:
            raise DataError(f"{path} cannot be read ({error}). Copy it again.") from error


def decoded_blocks(path: Path, encoding: str) -> Iterator[str]:
    """The text, cut anywhere. A BOM is not text."""
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    lines = 0
    try:
        for text in codecs.iterdecode(byte_blocks(path), "utf-8-sig" if is_utf8 else encoding):
            lines += text.count("\n")
            yield text
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            lines += error.object[: error.start].decode(encoding, "replace").count("\n")
        raise DataError(
            f"{path}, line {lines + 1}: not valid {encoding}. Save the file as UTF-8, "
            "or name its encoding, such as encoding=latin-1 or encoding=utf-16."
        ) from error


def text_blocks(path: Path, encoding: str) -> Iterator[str]:
    """Whole lines, each ending in LF. Only LF and CRLF end a line."""
    rest = ""
    for number, text in enumerate(decoded_blocks(path, encoding)):
        whole, newline, rest = (rest + text).rpartition("\n")
        if len(rest) > MAX_LINE_CHARACTERS:
            lines = sum(seen.count("\n") for seen in islice(decoded_blocks(path, encoding), number))
            raise DataError(
                f"{path}, line {lines + 1}: over {MAX_LINE_CHARACTERS:,} characters long. "
                "Check that the file is text, with lines that end in LF or CRLF."
            )
        if block := whole + newline:
            yield block.replace("\r\n", "\n") if "\r" in block else block
    if rest:
        yield rest + "\n"
