"""Vocabulary files as other systems write them: a token a line, with or without its count."""

import re
from pathlib import Path
from typing import NamedTuple

from lit_batching.errors import DataError
from lit_batching.formats.files import text_blocks

MAX_WORDS = 1 << 24
OVERWRITE = " #fairseq:overwrite"
COUNTED = re.compile(rf"(.+)(?: -?\d+|\t-?\d[\d.e+-]*)({OVERWRITE})?[ \t]*", re.DOTALL)


class Wordlist(NamedTuple):
    tokens: list[str]
    counted: bool
    """Whether each token has a count, or a score as in SentencePiece's `.vocab`."""
    fairseq: bool
    """Whether it is surely fairseq's, whose four special tokens precede all that it lists."""


def read_dictionary(path: Path) -> list[str]:
    return read_listing(path).tokens


def read_listing(path: Path) -> Wordlist:
    """The tokens in file order. Ids follow from line numbers, so no line may be skipped."""
    if not path.is_file():
        raise DataError(f"The vocabulary {path} does not exist. Put it there, or correct the path.")
    lines: list[str] = []
    for block in text_blocks(path, "utf-8"):
        lines += block[:-1].split("\n")
        if len(lines) > MAX_WORDS:
            raise DataError(f"{path} has over {MAX_WORDS:,} lines. Check that it is a vocabulary.")
    counted = COUNTED.fullmatch(lines[0]) if lines else None
    # Without counts, a last line of one space is a character's token.
    while lines and not lines[-1].strip(" \t") and (counted or lines[-1] != " "):
        lines.pop()
    tokens: list[str] = []
    first_seen: dict[str, int] = {}
    for number, line in enumerate(lines, start=1):
        match = COUNTED.fullmatch(line) if counted else None
        if not line or (counted and not match):
            expected = "a token, a space and its count" if counted else "a token"
            raise DataError(f"{path}, line {number}: expected {expected}, not {line[:60]!r}.")
        token = match[1] if match else line.rstrip(" \t") or line
        if first_seen.setdefault(token, number) != number and not (match and match[2]):
            raise DataError(
                f"{path}, line {number}: {token!r} is also on line {first_seen[token]}. "
                "Remove one, or end the later line with ' #fairseq:overwrite'."
            )
        tokens.append(token)
    fairseq = path.name.startswith("dict.") or any(OVERWRITE in line for line in lines)
    return Wordlist(tokens, bool(counted), bool(counted) and fairseq)
