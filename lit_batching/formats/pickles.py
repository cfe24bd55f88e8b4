"""Pickles of plain containers, read without running any code."""

import io
import pickle
from pathlib import Path
from typing import Any

from lit_batching.errors import DataError
from lit_batching.formats.files import byte_blocks

# Only built-in types are handed out: a pickle can set attributes on a class written in Python.
PLAIN = {
    ("collections", "Counter"): dict,
    ("collections", "OrderedDict"): dict,
    **{
        (module, kind.__name__): kind
        for module in ("builtins", "__builtin__")
        for kind in (dict, list, tuple, set, frozenset)
    },
}


class _PlainUnpickler(pickle._Unpickler):
    """Written in Python: the one in C fills gigabytes for one damaged index into its memo."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in PLAIN:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}")
        return PLAIN[module, name]


def load_plain(path: Path) -> Any:
    """Containers of strings and numbers. A `Counter` or `OrderedDict` comes back as a dict."""
    if not path.is_file():
        raise DataError(f"{path} does not exist. Check the path; it starts from {Path.cwd()}.")
    content = io.BytesIO(b"".join(byte_blocks(path)))
    try:
        return _PlainUnpickler(content, encoding="utf-8").load()  # Python 2's strings are bytes
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise DataError(
            f"{path} is not a pickle of plain lists and dicts ({error}), and anything else could "
            "run code. Save its content as a list, a dict or a text file."
        ) from error
