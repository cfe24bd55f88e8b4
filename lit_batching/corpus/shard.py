"""A file of each of a corpus's readers, aligned row by row and cached by itself."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.arrays import Ints, offsets_of, ranges
from lit_batching.corpus import encoding
from lit_batching.corpus.tokens import Tokens
from lit_batching.errors import DataError
from lit_batching.formats.databin import DataBin
from lit_batching.formats.reader import Reader
from lit_batching.store.cache import Cache
from lit_batching.store.entry import Blocks, Entry
from lit_batching.store.ragged import Ragged
from lit_batching.text.tokenizers import Tokenizer

MOST_SHARDS = 512  # more files than this share entries, each of which costs a millisecond to open
UNKNOWN_IN_REFERENCE = "unknownreferenceword"  # one token to any scorer, and in no hypothesis


def shards_of(
    readers: Sequence[Reader], tokenizers: Mapping[str, Tokenizer], cache: Cache
) -> list["Shard"]:
    if len({len(reader.files) for reader in readers}) > 1:
        counts = " and ".join(f"{len(r.files)} like {r.files[0]}" for r in readers)
        raise DataError(f"Aligned sides need as many shards each, not {counts}.")
    files = readers[0].files
    run = 1 if isinstance(readers[0], DataBin) else 1 << (len(files) // MOST_SHARDS).bit_length()
    # A run ends by a file's name and not its place, so that a new file changes one run.
    cuts = [i for i, file in enumerate(files) if not i or zlib.crc32(bytes(file)) % run == 0]
    return [Shard(readers, slice(*cut), tokenizers, cache) for cut in pairwise([*cuts, len(files)])]


class Shard:
    """`tokens` and `numbers` hold the columns by name. `part` says which files these are."""

    def __init__(
        self,
        readers: Sequence[Reader],
        part: slice,
        tokenizers: Mapping[str, Tokenizer],
        cache: Cache,
    ) -> None:
        self.readers, self.tokenizers, self._cache = readers, tokenizers, cache
        # These only name the cache's entries. Reading is left to the readers as they were made.
        self._own = [r.shards(part) if len(r.files) > 1 else r for r in readers]
        self._texts: dict[str, tuple[pa.Array, Ints | slice]] = {}
        self.tokens: dict[str, Tokens] = {}
        self.numbers: dict[str, Ragged] = {}
        rows = np.array([self._load(*pair) for pair in zip(readers, self._own, strict=True)])
        self._file_rows = self._shared(rows)
        self._rows = list(map(self._aligned, rows))
        self.tokens = {n: c.select(self._rows[self._side(n)]) for n, c in self.tokens.items()}
        self.numbers = {n: c.select(self._rows[self._side(n)]) for n, c in self.numbers.items()}

    def __len__(self) -> int:
        return int(self._file_rows.sum())

    def locate(self, row: int, column: str | None = None) -> str:
        offsets, side = offsets_of(self._file_rows), self._side(column)
        file = int(np.searchsorted(offsets, row, "right")) - 1
        return self.readers[side].locate(self._own[side].files[file], row - int(offsets[file]))

    def text(self, column: str, rows: Ints) -> pa.Array:
        """It is cached on first use."""
        if column not in self._texts:
            reader, own = self.readers[side := self._side(column)], self._own[side]
            if isinstance(reader, DataBin):
                return _spelt_out(self.tokens[column], rows)
            position = reader.names.index(column)
            build = partial(encoding.raw, reader, own.files, position)
            entry = self._cache.entry(("text", own, position), own.inputs, build)
            text = encoding.strings(entry, "text")
            if "lists" in entry.arrays:
                text = pa.LargeListArray.from_arrays(offsets_of(entry.arrays["lists"]), text)
            self._texts[column] = text, self._rows[side]
        text, aligned = self._texts[column]
        return text.take(rows if isinstance(aligned, slice) else aligned[rows])

    def derived(self, recipe: object, build: Callable[[], Blocks]) -> Entry:
        """Arrays computed from this shard, cached for each `repr(recipe)`."""
        columns = [(reader, reader.names) for reader in self._own]
        inputs = [file for reader in self._own for file in reader.inputs]
        return self._cache.entry((recipe, columns, self.tokenizers), inputs, build)

    def _side(self, column: str | None) -> int:
        return next((i for i, reader in enumerate(self.readers) if column in reader.names), 0)

    def _load(self, reader: Reader, own: Reader) -> Ints:
        """Takes in the reader's columns, and tells how many rows each of its files has."""
        if isinstance(reader, DataBin):
            build = partial(encoding.indexed, reader, own.files[0])
            index = self._cache.entry(own, own.inputs, build).arrays
            stored = Ragged(reader.values(own.files[0]), index["starts"], index["lengths"])
            uncounted = np.zeros(len(reader.words), np.int64)  # the dictionary is the vocabulary
            self.tokens[reader.names[0]] = Tokens(stored, reader.words, uncounted)
            return np.array([len(stored)])
        # Columns go by position, so that swapping source and target reuses the entry.
        chosen = [self.tokenizers.get(name) for name in reader.names]
        build = partial(encoding.tokenized, reader, own.files, chosen)
        entry = self._cache.entry((own, chosen), own.inputs, build)
        for i, name in enumerate(reader.names):
            if (rows := entry.ragged(f"{i}.tokens")) is not None:
                words, counts = encoding.strings(entry, f"{i}.words"), entry.arrays[f"{i}.counts"]
                self.tokens[name] = Tokens(rows, words, counts, entry.ragged(f"{i}.sentences"))
            elif (rows := entry.ragged(f"{i}.numbers")) is not None:
                self.numbers[name] = rows
        return entry.arrays["file_rows"]

    def _shared(self, rows: Ints) -> Ints:
        """From each side's rows of each file. Blank lines past another side's end are no rows."""
        shared: Ints = rows.min(axis=0)
        for side in np.flatnonzero((rows > shared).any(axis=1)).tolist():
            for file in np.flatnonzero(self._filled_rows(side) > shared).tolist():
                shorter = self._own[int(rows[:, file].argmin())].files[file]
                raise DataError(
                    f"{self._own[side].files[file]} has {rows[side, file]} lines but {shorter} has "
                    f"{shared[file]}, so line {shared[file] + 1} has no partner. Find the line "
                    "that one side lost or split: line i of each must belong together."
                )
        return shared

    def _filled_rows(self, side: int) -> Ints:
        reader, own = self.readers[side], self._own[side]

        def build() -> Blocks:
            for file in own.files:
                filled = np.concatenate([reader.filled(block) for block in reader.blocks(file)])
                yield {"rows": np.array([len(np.trim_zeros(filled, "b"))])}

        return self._cache.entry(("filled", own), own.inputs, build).arrays["rows"]

    def _aligned(self, file_rows: Ints) -> Ints | slice:
        if (file_rows[:-1] == self._file_rows[:-1]).all():
            return slice(len(self))
        return ranges(offsets_of(file_rows)[:-1], self._file_rows)


def _spelt_out(tokens: Tokens, rows: Ints) -> pa.Array:
    words = tokens.words.take(tokens.rows.flat(rows)).fill_null(UNKNOWN_IN_REFERENCE)
    lines = pa.ListArray.from_arrays(offsets_of(tokens.rows.lengths[rows]), words)
    return pc.binary_join(lines, " ")
