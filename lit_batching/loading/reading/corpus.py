"""A split's input: the columns of its readers, aligned row by row."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.arrays import Bools, Ints, offsets_of, ranges
from lit_batching.errors import DataError
from lit_batching.formats.cells import is_list
from lit_batching.formats.databin import DataBin
from lit_batching.formats.reader import Reader
from lit_batching.loading.reading.columns import Columns, filled_rows, load_columns, load_text
from lit_batching.loading.reading.tokens import Tokens
from lit_batching.store.cache import Cache, digest
from lit_batching.store.entry import Blocks, Entry
from lit_batching.store.ragged import Ragged
from lit_batching.text.tokenizers import Tokenizer

UNKNOWN_IN_REFERENCE = "unknownreferenceword"  # one token to any scorer, and in no hypothesis


class Corpus:
    """
    `tokens` and `numbers` hold the columns by name. `members` marks the rows that belong to
    `split` when several splits are carved from these files.
    """

    def __init__(
        self,
        split: str,
        readers: Sequence[Reader],
        tokenizers: Mapping[str, Tokenizer],
        cache: Cache,
    ) -> None:
        self.split, self.readers = split, readers
        self.members: Bools | None = None
        self.tokens: dict[str, Tokens] = {}
        self.numbers: dict[str, Ragged] = {}
        self.cache, self.tokenizers = cache, tokenizers
        self._texts: dict[str, pa.Array] = {}
        loaded = [load_columns(reader, tokenizers, cache) for reader in readers]
        self._file_rows = _shared_rows(readers, loaded, cache)
        self._rows = [self._aligned(columns) for columns in loaded]
        for columns, rows in zip(loaded, self._rows, strict=True):
            self.tokens |= {name: column.select(rows) for name, column in columns.tokens.items()}
            self.numbers |= {name: column.select(rows) for name, column in columns.numbers.items()}
        self.content = digest([cache.content_hash(reader.inputs) for reader in readers])

    def __len__(self) -> int:
        return int(self._file_rows.sum())

    def part(self, split: str, members: Bools | None) -> "Corpus":
        part = copy.copy(self)
        part.split, part.members = split, members
        return part

    def locate(self, row: int, column: str | None = None) -> str:
        """The file and line of a row, for a message."""
        offsets = offsets_of(self._file_rows)
        file = int(np.searchsorted(offsets, row, "right")) - 1
        reader = next((r for r in self.readers if column in r.names), self.readers[0])
        return reader.locate(reader.files[file], row - int(offsets[file]))

    def text(self, column: str, rows: Ints) -> list[Any]:
        """These rows' raw text, uncut. It is cached on first use."""
        number, reader = next(pair for pair in enumerate(self.readers) if column in pair[1].names)
        if isinstance(reader, DataBin):
            return _spelt_out(self.tokens[column], rows)
        if column not in self._texts:
            self._texts[column] = load_text(reader, column, self.cache)
        aligned = self._rows[number]
        texts = self._texts[column].take(rows if isinstance(aligned, slice) else aligned[rows])
        if is_list(texts):
            return list(texts.to_pylist())
        return list(texts.to_numpy(zero_copy_only=False).tolist())  # faster than `to_pylist`

    def word_counts(self, columns: Sequence[str]) -> tuple[pa.Array, Ints]:
        """These columns' words, one column after another, and their counts in this split."""
        held_out = np.flatnonzero(False if self.members is None else ~self.members)
        tokens = [self.tokens[column] for column in columns]
        words = pa.concat_arrays([column.words for column in tokens])
        return words, np.concatenate([column.counts_without(held_out) for column in tokens])

    def derived(self, recipe: object, build: Callable[[], Blocks]) -> Entry:
        """Arrays computed from this corpus, cached for each `repr(recipe)`."""
        columns = [(reader, reader.names) for reader in self.readers]
        inputs = [file for reader in self.readers for file in reader.inputs]
        return self.cache.entry((recipe, columns, self.tokenizers), inputs, build)

    def _aligned(self, columns: Columns) -> Ints | slice:
        if (columns.file_rows[:-1] == self._file_rows[:-1]).all():
            return slice(len(self))
        return ranges(offsets_of(columns.file_rows)[:-1], self._file_rows)


def _shared_rows(readers: Sequence[Reader], loaded: Sequence[Columns], cache: Cache) -> Ints:
    """The rows of each shard. Blank lines past another side's end are no examples."""
    if len({len(reader.files) for reader in readers}) > 1:
        counts = " and ".join(f"{len(r.files)} like {r.files[0]}" for r in readers)
        raise DataError(f"Aligned sides need as many shards each, not {counts}.")
    rows = np.array([columns.file_rows for columns in loaded])
    shared: Ints = rows.min(axis=0)
    for side in np.flatnonzero((rows > shared).any(axis=1)).tolist():
        for file in np.flatnonzero(filled_rows(readers[side], cache) > shared).tolist():
            longer, shorter = (
                readers[side].files[file],
                readers[int(rows[:, file].argmin())].files[file],
            )
            raise DataError(
                f"{longer} has {rows[side, file]} lines but {shorter} has {shared[file]}, so line "
                f"{shared[file] + 1} has no partner. Find the line that one side lost or split: "
                "line i of each must belong together."
            )
    return shared


def _spelt_out(tokens: Tokens, rows: Ints) -> list[str]:
    words = tokens.words.take(tokens.rows.flat(rows)).fill_null(UNKNOWN_IN_REFERENCE)
    lines = pa.ListArray.from_arrays(offsets_of(tokens.rows.lengths[rows]), words)
    return list(pc.binary_join(lines, " ").to_pylist())
