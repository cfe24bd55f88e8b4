"""The toy translation corpus, and a small one in its reverse direction."""

from pathlib import Path

from lit_batching.cli.toys import seq2seq

OPTIONS = seq2seq.OPTIONS
SMALLER = 10


def write(folder: Path) -> None:
    for name in ("forward", "backward"):
        (folder / name).mkdir()
    seq2seq.write(folder / "forward")
    for file in (folder / "forward").iterdir():
        lines = file.read_text().splitlines(keepends=True)
        other = file.with_suffix(".tgt" if file.suffix == ".src" else ".src").name
        (folder / "backward" / other).write_text("".join(lines[::SMALLER]))
