"""Parallel corpora: a file a language, as `train.de`, `train.de-en.de` or `train.de-en.de.bin`."""

import glob
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from lit_batching.errors import DataError
from lit_batching.formats.databin import DataBin
from lit_batching.formats.files import plain_name
from lit_batching.formats.layout import (
    SPLIT_WORDS,
    PathLike,
    existing,
    expand,
    in_order,
    one_candidate,
    split_files,
)
from lit_batching.formats.lines import Lines
from lit_batching.formats.reader import Reader

T = TypeVar("T")
Pair = tuple[str, str]
Aligned = dict[str, Path]  # a file for each side that has one
Sides = dict[str, list[Path]]  # each side's shards

SIDES = ("source", "target")
CONVENTIONAL_PAIRS = (("src", "tgt"), ("src", "trg"), ("source", "target"))
FIRST_SIDE = re.compile(r".*?\.(.+)-(.+)\.\1")  # as in train.de-en.de


class AmbiguousPair(DataError):
    """The files' names do not tell which is the source."""


def language_pair(files: Sequence[Path], source: str | None, target: str | None) -> Pair:
    """The two suffixes. One that is None is inferred from the files' names, if only one fits."""
    if source and target:
        return source, target
    names = {_text_name(file) for file in files if file.suffix != ".idx"}
    pairs = {(match[1], match[2]) for name in names if (match := FIRST_SIDE.fullmatch(name))}
    suffixes = {name.rpartition(".")[2] for name in names}
    pairs = pairs or {pair for pair in CONVENTIONAL_PAIRS if set(pair) <= suffixes}
    if source or target:
        pairs |= {(b, a) for a, b in pairs}
        pairs = pairs or {(a, b) for a in suffixes for b in suffixes if a != b}
        pairs = {(a, b) for a, b in pairs if a == source or b == target}
    if len(pairs) != 1:
        found = [f"{a}-{b}" for a, b in sorted(pairs)] or sorted(names)[:8]
        raise AmbiguousPair(
            f"The language pair in {files[0].parent} is ambiguous (found {', '.join(found)}). "
            "Set `source` and `target` to the files' suffixes, such as source=de target=en."
        )
    return pairs.pop()


def pair_of(readers: Sequence[Reader], source: str | None, target: str | None) -> Pair | None:
    """The suffixes by which these readers' files were found, if they were."""
    files = [reader.files[0] for side in SIDES for reader in readers if side in reader.names]
    with suppress(AmbiguousPair):
        if files and _text_name(files[0]).endswith(
            f".{(pair := language_pair(files, source, target))[0]}"
        ):
            return pair
    return None


def in_folder(folder: Path, split: str, infer: Callable[[list[Path]], Pair]) -> Sides:
    """Empty if the folder lacks this split."""
    files = {name: split_files(folder, name) for name in SPLIT_WORDS}
    if not files[split]:
        return {}
    pair = infer([file for found in files.values() for file in found])
    shards = {Path(stem).name: shard for stem, shard in _by_stem(files[split], pair).items()}
    return _by_side([shards[name] for name in one_candidate(split, folder, list(shards))], pair)


def at(location: PathLike | Mapping[str, PathLike], infer: Callable[[list[Path]], Pair]) -> Sides:
    """From `{source: FILE, target: FILE}`, a prefix, a glob, or one file of sources."""
    if isinstance(location, Mapping):
        if "source" not in location or not set(location) <= set(SIDES):
            raise DataError(f"Expected {{source: FILE, target: FILE}}, not {dict(location)}.")
        return {side: existing(location[side]) for side in SIDES if side in location}
    prefix, matches = str(Path(location).expanduser()), expand(location)
    if len({_text_name(file).rpartition(".")[2] for file in matches}) == 1:
        return {"source": matches}
    files = (
        matches or expand(f"{glob.escape(prefix)}.*") or expand(f"{prefix}.*") or existing(prefix)
    )
    pair = infer(files)
    if not (shards := _by_stem(files, pair)):
        raise DataError(f"No file at {prefix} ends in .{pair[0]}. Check `source` and `target`.")
    if len(shards) > 1 and not (matches or re.search(r"[*?]", prefix)):
        if prefix not in shards:
            raise DataError(f"The prefix {prefix} fits {', '.join(shards)}. Lengthen it.")
        shards = {prefix: shards[prefix]}
    return _by_side(list(shards.values()), pair)


def paired(locations: Sequence[T], source: str | None, target: str | None) -> list[T | Aligned]:
    """With the two files whose names differ in the language alone as one item."""
    files = [location for location in locations if isinstance(location, Path)]
    pairs = [(source, target)] if source and target else CONVENTIONAL_PAIRS
    shards = [s for pair in pairs for s in _by_stem(files, pair).values() if len(s) == 2]
    sources, targets = ({shard[side]: shard for shard in shards} for side in SIDES)
    return [
        sources.get(location, location) if isinstance(location, Path) else location
        for location in locations
        if not (isinstance(location, Path) and location in targets)
    ]


def reader(side: str, files: Sequence[Path], encoding: str) -> Reader:
    if files[0].suffix not in (".bin", ".idx"):
        return Lines(tuple(files), (side,), encoding)
    binaries = tuple(in_order({file.with_suffix(".bin") for file in files}))
    return DataBin(binaries, (side,), dictionary_of(files[0]))


def dictionary_of(file: Path, language: str | None = None) -> Path:
    """Where fairseq keeps a language's dictionary: by default, that of `train.de-en.de.bin`."""
    parts = _text_name(file).split(".")
    languages = [language] if language else [".".join(parts[i:]) for i in range(len(parts))]
    paths = [file.with_name(f"dict.{name}.txt") for name in languages]  # a language may hold dots
    return next((path for path in paths if path.is_file()), paths[-1])


def _by_side(shards: Sequence[Aligned], pair: Pair) -> Sides:
    """Targets may be absent altogether, but no shard may lack a side that another has."""
    sides = SIDES if any("target" in shard for shard in shards) else SIDES[:1]
    for shard in shards:
        for side, language in zip(sides, pair, strict=False):
            if side not in shard:
                raise DataError(
                    f"{next(iter(shard.values()))} has no .{language} file beside it. "
                    "Add the file, or check `source` and `target`."
                )
    return {side: [shard[side] for shard in shards] for side in sides} if shards else {}


def _text_name(file: Path) -> str:
    return file.stem if file.suffix in (".bin", ".idx") else plain_name(file)


def _of_another_pair(shard: Aligned, pair: Pair) -> bool:
    """As train.de-fr.de is, for de and en."""
    side, file = next(iter(shard.items()))
    name, own = _text_name(file), re.escape(pair[SIDES.index(side)])
    ours = len(shard) == 2 or any(f".{a}-{b}." in name for a, b in (pair, pair[::-1]))
    return not ours and bool(re.fullmatch(rf".*\.(?:{own}-.+|.+-{own})\.{own}", name))


def _by_stem(files: Sequence[Path], pair: Pair) -> dict[str, Aligned]:
    """Pair up the files whose names differ in the language alone."""
    source, target = pair
    endings = {"source": f".{source}", "target": f".{target}"}
    shards: dict[str, Aligned] = {}
    for file in files:
        name, binary = _text_name(file), file.suffix in (".bin", ".idx")
        sides = [(len(end), side) for side, end in endings.items() if name.endswith(end)]
        if not sides:
            continue
        length, side = max(sides)
        stem = str(file.with_name(name[:-length] + ".bin" * binary))
        file = file.with_suffix(".bin") if binary else file
        if (other := shards.setdefault(stem, {}).setdefault(side, file)) != file:
            raise DataError(f"{other} and {file} are two candidates for one split. Keep one.")
    shards = {stem: shard for stem, shard in shards.items() if not _of_another_pair(shard, pair)}
    # Where a folder holds both directions, the one asked for wins.
    forward = {stem: shard for stem, shard in shards.items() if f".{target}-{source}" not in stem}
    return forward if any(f".{source}-{target}" in stem for stem in shards) else shards
