"""The toy tales, and a few of them shouted."""

from pathlib import Path

from lit_batching.cli.toys import lm
from lit_batching.cli.toys.mixture import SMALLER

OPTIONS = lm.OPTIONS


def write(folder: Path) -> None:
    for name in ("told", "shouted"):
        (folder / name).mkdir()
    lm.write(folder / "told")
    for file in (folder / "told").iterdir():
        lines = file.read_text().upper().splitlines(keepends=True)
        (folder / "shouted" / file.name).write_text("".join(lines[::SMALLER]))
