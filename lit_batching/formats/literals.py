"""TextBox 2's lines, each a Python literal: a string, or a list of strings."""

import ast
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.errors import DataError

WITHOUT_ESCAPES = r"""^(?:'[^'\\]*'|"[^"\\]*"|)$"""


def unquoted(lines: pa.Array, separator: str | None, where: Callable[[int], str]) -> pa.Array:
    """The text of each line. `separator` joins a list's items; without one a list is an error."""
    lines = pc.utf8_trim_whitespace(lines)
    hard = pc.invert(pc.match_substring_regex(lines, WITHOUT_ESCAPES))
    rows = zip(lines.filter(hard).to_pylist(), np.flatnonzero(hard).tolist(), strict=True)
    parsed = pa.array([_parse(line, separator, where(row)) for line, row in rows], lines.type)
    return pc.replace_with_mask(pc.utf8_slice_codeunits(lines, 1, -1), hard, parsed)


def _parse(line: str, separator: str | None, where: str) -> bytes:
    try:
        value = ast.literal_eval(line)  # runs no code
        if not isinstance(value, list):
            return str.encode(value)
        if separator:
            return separator.join(str.replace(item, separator, " ") for item in value).encode()
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        raise DataError(
            f"{where}: not a quoted string. Quote it as Python does, or leave `quoted` off."
        ) from None
    raise DataError(
        f"{where}: a list where text was expected. Say what its items are, with "
        "source_format=sentences, target_format=sentences or target_format=references."
    )
