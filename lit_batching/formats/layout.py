"""Finding a split's files: by name in a folder, or from a file, glob or prefix."""

import glob
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PurePosixPath

from lit_batching.errors import DataError

PathLike = str | os.PathLike[str]

SPLIT_WORDS = {"train": "training|train", "val": "validation|valid|val|dev", "test": "test"}


def split_files(folder: Path, split: str) -> list[Path]:
    """Files with names such as `valid.de`, `test_2016_flickr.de` and `train2.de-en.de.bin`."""
    return [file for file in files_in(folder) if names_split(file.name, split)]


def names_split(name: str, *splits: str) -> bool:
    words = "|".join(SPLIT_WORDS[split] for split in splits if split in SPLIT_WORDS)
    return bool(words and re.match(rf"(?:{words})(?![^\W\d_])", name, re.IGNORECASE))


def files_in(folder: Path) -> list[Path]:
    return in_order(Path(entry) for entry in os.scandir(folder) if entry.is_file())


def expand(location: PathLike) -> list[Path]:
    """The file itself, or the files that a glob matches."""
    path = Path(location).expanduser()
    if path.is_file():
        return [path]
    return in_order(Path(match) for match in glob.glob(str(path)) if os.path.isfile(match))


def existing(location: PathLike) -> list[Path]:
    if files := expand(location):
        return files
    raise DataError(f"No file matches {location}. Check the path; it starts from {Path.cwd()}.")


def in_order(files: Iterable[Path]) -> list[Path]:
    """Sorted with numbers as numbers, so that shard 10 follows shard 9."""
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


def one_candidate(split: str, folder: PathLike, names: Sequence[str]) -> list[str]:
    """`names` in order, if they are one name or the consecutively numbered shards of one."""
    numbered = re.compile(rf"({SPLIT_WORDS[split]})(?:[._-]?(\d+))?(.*)", re.IGNORECASE)
    parts = [match for name in names if (match := numbered.fullmatch(name))]
    shards = {int(match[2] or 0): match[0] for match in parts}
    first = min(shards, default=0)
    consecutive = first <= 1 and sorted(shards) == list(range(first, first + len(names)))
    if len(names) > 1 and not (consecutive and len({match.group(1, 3) for match in parts}) == 1):
        raise DataError(
            f"{folder} has several candidates for the {split} split: {', '.join(names)}. "
            f"Name the one you mean with `{split}`."
        )
    return [shards[number] for number in sorted(shards)]


def find_split(folder: Path, split: str, wanted: Callable[[Path], bool]) -> list[Path]:
    """The shards of a split that is held in files of one kind."""
    names = [file.name for file in split_files(folder, split) if wanted(file)]
    return [folder / name for name in one_candidate(split, folder, names)]


def inside(folder: Path, name: str, source: object) -> Path:
    """Where to write a file whose name someone else chose."""
    relative = PurePosixPath(posixpath.normpath(name.replace("\\", "/")))
    if relative.is_absolute() or ".." in relative.parts:
        raise DataError(f"{source} holds {name!r}, which lies outside it. Repack it.")
    (target := folder / relative).parent.mkdir(parents=True, exist_ok=True)
    return target
