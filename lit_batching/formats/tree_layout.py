"""Finding tree files: alone under any suffix, or beside the source text they are aligned with."""

import glob
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lit_batching.errors import DataError
from lit_batching.formats import parallel
from lit_batching.formats.cells import is_number
from lit_batching.formats.files import byte_blocks, ends_in, plain_suffix
from lit_batching.formats.layout import PathLike, existing, expand, find_split, split_files
from lit_batching.formats.tables import is_table

TREE_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*\(")


@dataclass(frozen=True)
class TreeLayout:
    """The suffixes of the source text and of the trees. The trees are the side `target`."""

    source: str | None
    target: str | None

    def in_folder(self, folder: Path, split: str) -> parallel.Sides:
        if self._alone(split_files(folder, split)):
            files = find_split(folder, split, self._has_trees)
            return {"target": files} if files else {}
        return _with_trees(parallel.in_folder(folder, split, self._pair))

    def at(self, location: PathLike | Mapping[str, PathLike]) -> parallel.Sides:
        if isinstance(location, Mapping):
            if set(location) == {"target"}:
                return {"target": existing(location["target"])}
        elif self._alone(files := expand(location)) and (files or self.target):
            beside = expand(f"{glob.escape(str(location))}.{self.target}*")
            named = list(filter(self._has_trees, files or beside))
            return {"target": named or existing(location)}
        return _with_trees(parallel.at(location, self._pair))

    def is_table(self, file: Path) -> bool:
        """By a column number, or by its suffix unless it opens as a tree does."""
        if plain_suffix(file)[1:] in (self.source, self.target):
            return False
        return is_number(self.target) or (
            is_table(file) and not TREE_START.match(next(byte_blocks(file), b""))
        )

    def _alone(self, files: list[Path]) -> bool:
        suffixes = {plain_suffix(file) for file in files}
        return self.source is None and (self.target is not None or len(suffixes) <= 1)

    def _has_trees(self, file: Path) -> bool:
        return self.target is None or ends_in(file, self.target)

    def _pair(self, files: list[Path]) -> parallel.Pair:
        return parallel.language_pair(files, self.source, self.target)


def _with_trees(sides: parallel.Sides) -> parallel.Sides:
    if sides and "target" not in sides:
        raise DataError(
            f"{sides['source'][0]} is not one of a pair of source text and trees. Check the "
            "suffixes `source` and `target`, and give a prefix or {source: FILE, target: FILE}."
        )
    return sides
