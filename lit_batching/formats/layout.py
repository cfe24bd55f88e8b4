"""Finding a split's files: by name in a folder, or from a file, glob or prefix."""

import glob
import json
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PurePosixPath

from lit_batching.errors import DataError
from lit_batching.formats.files import plain_suffix

PathLike = str | os.PathLike[str]

SPLIT_WORDS = {
    "train": "training|trainset|train",
    "val": "validation|validset|valid|valset|val|development|devel|devset|dev",
    "test": "testing|testset|test",
}
HELD_OUT_WORDS = "evaluation|eval|devtest|newsdev|newstest|tst[0-9]+|test[ab]|h[eo]ld.?out"
"""Of files that may be either validation or test."""
NO_SHARD = re.compile(r"[._].*|(readme|licen[cs]e)(\.\w+)?", re.IGNORECASE)


def split_files(folder: Path, split: str) -> list[Path]:
    """Files with names such as `valid.de`, `test_2016_flickr.de` and `train2.de-en.de.bin`."""
    return [file for file in files_in(folder) if names_split(file.name, split)]


def names_split(name: str, *splits: str) -> bool:
    words = "|".join(SPLIT_WORDS[split] for split in splits if split in SPLIT_WORDS)
    return bool(words and re.match(rf"(?:{words})(?![^\W\d_])", name, re.IGNORECASE))


def files_in(folder: Path) -> list[Path]:
    return in_order(Path(entry) for entry in os.scandir(folder) if entry.is_file())


def mentions(name: str, words: str) -> bool:
    return bool(re.search(rf"(?<![^\W\d_])(?:{words})(?![^\W\d_])", name, re.IGNORECASE))


def is_saved_dataset(folder: Path) -> bool:
    """Whether Hugging Face's `save_to_disk` wrote one split here."""
    return all((folder / name).is_file() for name in ("state.json", "dataset_info.json"))


def split_folders(folder: Path, split: str) -> list[Path]:
    """The subfolders that are named after a split."""
    return [
        path
        for path in in_order(Path(entry) for entry in os.scandir(folder) if entry.is_dir())
        if names_split(path.name, split)
        and (re.fullmatch(SPLIT_WORDS[split], path.name, re.IGNORECASE) or is_saved_dataset(path))
    ]


def holds_split(folder: Path, split: str) -> bool:
    return bool(split_files(folder, split) or split_folders(folder, split))


def expand(location: PathLike) -> list[Path]:
    """The file itself, a folder's shards, or the files that a glob matches."""
    path = Path(location).expanduser()
    if path.is_file():
        return [path]
    if path.is_dir():
        return _saved_shards(path) if is_saved_dataset(path) else _shards(path)
    return _matches(str(path))


def existing(location: PathLike) -> list[Path]:
    """As `expand`, where every file is to be read in one way."""
    if not (files := expand(location)):
        raise DataError(f"No file matches {location}. Check the path; it starts from {Path.cwd()}.")
    if Path(location).expanduser().is_dir():
        kinds = {re.sub(r"\d+", "0", plain_suffix(file).lower()): file for file in files}
        if len(kinds) > 1:
            raise DataError(
                f"{location} holds files of several kinds: {_listed(kinds.values(), location)}. "
                "Name the shards with a glob."
            )
    return files


def _matches(pattern: str) -> list[Path]:
    matches = glob.glob(pattern, recursive=True)
    return in_order(Path(match) for match in sorted(set(matches)) if os.path.isfile(match))


def _shards(folder: Path) -> list[Path]:
    """The files at any depth, less hidden ones and a README or licence."""
    found = _matches(os.path.join(glob.escape(str(folder)), "**", "*"))
    files = [f for f in found if not any(map(NO_SHARD.fullmatch, f.relative_to(folder).parts))]
    splits = {
        split: file
        for file in files
        for split, words in SPLIT_WORDS.items()
        if mentions(str(file.relative_to(folder)), words)
    }
    if len(set(splits.values())) > 1:
        raise DataError(
            f"{folder} holds files of several splits: {_listed(splits.values(), folder)}. "
            "Give it as `path`, or name one split's files with a glob."
        )
    return files


def _saved_shards(folder: Path) -> list[Path]:
    """Only those that it lists, since `map` leaves its own Arrow files beside them."""
    try:
        listed = json.loads((folder / "state.json").read_bytes())["_data_files"]
        return [file for shard in listed for file in existing(folder / shard["filename"])]
    except (ValueError, LookupError, TypeError) as error:
        raise DataError(f"{folder} is no whole saved dataset ({error}). Save it again.") from error


def _listed(files: Iterable[Path], folder: PathLike) -> str:
    return ", ".join(os.path.relpath(file, os.path.expanduser(folder)) for file in files)


def in_order(files: Iterable[Path]) -> list[Path]:
    """Sorted with numbers as numbers, so that shard 10 follows shard 9."""
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


def one_candidate(split: str, folder: PathLike, names: Sequence[str]) -> list[str]:
    """`names` in order, if they are one name or the consecutively numbered shards of one."""
    if not names:
        return []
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
    if (total := re.search(r"\d-of-(\d+)", names[0])) and int(total[1]) > len(names):
        raise DataError(
            f"{folder} has {len(names)} of the {int(total[1])} shards like {names[0]}. "
            f"Copy the rest, or name these with a glob in `{split}`."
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
