"""Seeded toy corpora in the real file formats: a module for each `data` choice."""

import importlib
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any


def toy_options(task: str, folder: Path) -> dict[str, Any]:
    """Write the task's toy corpus, and return the DataModule options that suit it."""
    module = importlib.import_module(f"{__name__}.{task}")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        (draft := Path(scratch, "toy")).mkdir()
        module.write(draft)
        with suppress(OSError):  # another rank or an earlier run has put the same files there
            draft.rename(folder)
    return {"path": str(folder), **module.OPTIONS}
