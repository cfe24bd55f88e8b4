"""Optional libraries, imported only when they are used."""

import importlib
from typing import Any

from lit_batching.errors import DataError


class MissingExtra(DataError, ImportError):
    pass


def require(library: str) -> Any:
    try:
        return importlib.import_module(library)
    except ImportError as error:
        raise MissingExtra(f"This needs {library} ({error}). Run: pip install {library}") from error
