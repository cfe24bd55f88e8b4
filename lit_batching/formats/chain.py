"""Several corpora, in any formats, read one after another as the shards of one."""

import filecmp
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lit_batching.errors import DataError
from lit_batching.formats.databin import DataBin
from lit_batching.formats.reader import Block, Reader
from lit_batching.formats.references import References


@dataclass(frozen=True)
class Chain(Reader):
    """Reads one column. Shard i is column `positions[i]` of `readers[i]`."""

    readers: tuple[Reader, ...]
    positions: tuple[int, ...]

    def blocks(self, file: Path) -> Iterator[Block]:
        shard = self._shard(file)
        for block in self.readers[shard].blocks(file):
            yield Block([block.columns[self.positions[shard]]], block.lines)

    def locate(self, file: Path, row: int) -> str:
        return self.readers[self._shard(file)].locate(file, row)

    def _shard(self, file: Path) -> int:
        """By identity, since two corpora may take other columns of one file."""
        return next(shard for shard, own in enumerate(self.files) if own is file)


def chained(corpora: Mapping[str, Sequence[Reader]]) -> list[Reader]:
    """A reader for each column, which all of these corpora must have."""
    if any(isinstance(reader, References) for readers in corpora.values() for reader in readers):
        corpora = {name: list(map(References.of, readers)) for name, readers in corpora.items()}
    by_column = {
        corpus: {name: reader for reader in readers for name in reader.names}
        for corpus, readers in corpora.items()
    }
    names = dict.fromkeys(name for columns in by_column.values() for name in columns)
    for corpus, columns in by_column.items():
        first = corpora[corpus][0].files[0]
        if lacking := names.keys() - columns.keys():
            raise DataError(f"{first} of {corpus} has no {min(lacking)}, but other corpora do.")
        if len({len(reader.files) for reader in columns.values()}) > 1:
            raise DataError(f"The sides of {corpus} need as many shards each. See {first}.")
    return [_chain(name, [columns[name] for columns in by_column.values()]) for name in names]


def _chain(name: str, readers: list[Reader]) -> Reader:
    files = tuple(Path(file) for reader in readers for file in reader.files)
    if binarised := [reader for reader in readers if isinstance(reader, DataBin)]:
        dictionary = binarised[0].dictionary
        for reader in readers:
            if not (
                isinstance(reader, DataBin) and filecmp.cmp(reader.dictionary, dictionary, False)
            ):
                raise DataError(
                    f"{reader.files[0]} is no data-bin with the dictionary {dictionary}. A mixture "
                    "has one vocabulary: binarise every corpus with it, or give text for all."
                )
        return replace(binarised[0], files=files)
    shards = tuple(reader for reader in readers for _ in reader.files)
    return Chain(files, (name,), shards, tuple(shard.names.index(name) for shard in shards))
