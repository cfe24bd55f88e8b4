"""A reader's columns through the cache: as tokens, as numbers, or as raw text."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.ahead import map_ahead
from lit_batching.arrays import Array, Ints, offsets_of, span_sums
from lit_batching.errors import DataError
from lit_batching.formats.cells import is_list
from lit_batching.formats.databin import DataBin
from lit_batching.formats.dictionary import MAX_WORDS
from lit_batching.formats.files import MAX_LINE_CHARACTERS
from lit_batching.formats.reader import Block, Reader
from lit_batching.formats.strings import from_bytes, to_bytes
from lit_batching.loading.reading.tokens import Tokens
from lit_batching.store.cache import Cache
from lit_batching.store.entry import Blocks, Entry
from lit_batching.store.ragged import Ragged, Shards
from lit_batching.text.lexicon import Lexicon
from lit_batching.text.tokenizers import Pieces, Tokenizer

THREADS = 2  # more would only wait for the thread that reads and writes, and hold more blocks


@dataclass(frozen=True)
class Columns:
    tokens: dict[str, Tokens]
    numbers: dict[str, Ragged]
    file_rows: Ints
    """How many rows each of the reader's files has."""


def load_columns(reader: Reader, tokenizers: Mapping[str, Tokenizer], cache: Cache) -> Columns:
    """The text columns that have a tokenizer, and the columns that are lists of numbers."""
    if isinstance(reader, DataBin):
        return _load_in_place(reader, cache)
    # Columns go by position, so that swapping source and target reuses the entry.
    chosen = [tokenizers.get(name) for name in reader.names]
    entry = cache.entry((reader, chosen), reader.inputs, lambda: _encode(reader, chosen))
    tokens, numbers = {}, {}
    for i, name in enumerate(reader.names):
        if (rows := entry.ragged(f"{i}.tokens")) is not None:
            words, counts = _strings(entry, f"{i}.words"), entry.arrays[f"{i}.counts"]
            tokens[name] = Tokens(rows, words, counts, entry.ragged(f"{i}.sentences"))
        elif (rows := entry.ragged(f"{i}.numbers")) is not None:
            numbers[name] = rows
    return Columns(tokens, numbers, entry.arrays["file_rows"])


def load_text(reader: Reader, name: str, cache: Cache) -> pa.Array:
    """A column of strings, or of lists of strings, exactly as the files have it."""
    position = reader.names.index(name)

    def build() -> Blocks:
        for _, block in _numbered_blocks(reader):
            if is_list(column := block.columns[position]):
                yield {"lists": column.value_lengths().to_numpy().astype(np.int32)}
            yield {"text": _ragged(_texts(column))}

    entry = cache.entry(("text", reader, position), reader.inputs, build)
    text = _strings(entry, "text")
    if "lists" in entry.arrays:
        return pa.LargeListArray.from_arrays(offsets_of(entry.arrays["lists"]), text)
    return text


def filled_rows(reader: Reader, cache: Cache) -> Ints:
    """How many rows each file has before its closing blank lines."""

    def build() -> Blocks:
        for file in reader.files:
            filled = np.concatenate([reader.filled(block) for block in reader.blocks(file)])
            yield {"rows": np.array([len(np.trim_zeros(filled, "b"))])}

    return cache.entry(("filled", reader), reader.inputs, build).arrays["rows"]


def _check(block: Block, reader: Reader, file: Path) -> None:
    sizes = [len(column) for column in block.columns]
    if sizes != [len(block.lines)] * len(reader.names):
        raise DataError(
            f"{file}: {type(reader).__name__} gave columns of {', '.join(map(str, sizes))} cells "
            f"for {len(block.lines)} rows. Give each row a cell in {', '.join(reader.names)}."
        )
    for column in block.columns:
        if column.get_total_buffer_size() > MAX_LINE_CHARACTERS and column.type == pa.string():
            over = np.flatnonzero(pc.utf8_length(column).to_numpy() > MAX_LINE_CHARACTERS)
            if len(over):
                raise DataError(
                    f"{file}, line {block.lines[over[0]]}: a cell of over "
                    f"{MAX_LINE_CHARACTERS:,} characters. Cut it into several rows."
                )


def _numbered_blocks(reader: Reader) -> Iterator[tuple[int, Block]]:
    """The blocks that have rows, with their shards' numbers; or else one empty block."""
    lists = None
    for number, file in enumerate(reader.files):
        for block in reader.blocks(file):
            _check(block, reader, file)
            if not len(block.lines):
                continue
            found = [is_list(column) for column in block.columns]
            if (lists := lists or found) != found:
                raise DataError(
                    f"{file}, line {block.lines[0]}: lists are mixed with text in one column. "
                    "Make its cells all text, or all lists."
                )
            yield number, block
    if lists is None:
        yield number, block


def _encode(reader: Reader, tokenizers: list[Tokenizer | None]) -> Blocks:
    def tokenize(item: tuple[int, Block]) -> tuple[int, Block, dict[int, Pieces]]:
        number, block = item
        pieces = {i: cut(_texts(block.columns[i])) for i, cut in enumerate(tokenizers) if cut}
        return number, block, pieces

    lexicons: dict[int, Lexicon] = defaultdict(Lexicon)
    file_rows = np.zeros(len(reader.files), np.int64)
    blocks = _numbered_blocks(reader)
    for number, block, pieces in map_ahead(tokenize, blocks, ahead=THREADS, threads=THREADS):
        file_rows[number] += len(block.lines)
        for i, column in enumerate(block.columns):
            if i in pieces:
                lengths = pieces[i].lengths
                if is_list(column):
                    counts = column.value_lengths().to_numpy()
                    yield {f"{i}.sentences": Ragged.from_lengths(lengths.astype(np.int32), counts)}
                    lengths = span_sums(lengths, counts)
                yield {f"{i}.tokens": Ragged.from_lengths(lexicons[i].add(pieces[i]), lengths)}
                if len(lexicons[i].counts) > MAX_WORDS:
                    raise DataError(
                        f"{reader.files[number]}: over {MAX_WORDS:,} different words by line "
                        f"{block.lines[-1]}. Check that it is text, or set a subword `tokenizer`."
                    )
            elif is_list(column) and _may_be_numbers(values := column.flatten()):
                values = (values if len(values) else pa.array([], pa.int64())).to_numpy()
                counts = column.value_lengths().to_numpy()
                yield {f"{i}.numbers": Ragged.from_lengths(values, counts)}
    for i, lexicon in lexicons.items():
        yield {f"{i}.words": _ragged(lexicon.words), f"{i}.counts": lexicon.counts}
    yield {"file_rows": file_rows}


def _load_in_place(reader: DataBin, cache: Cache) -> Columns:
    """The ids stay in the `.bin` files. The cache holds only the checked index."""

    def build() -> Blocks:
        for number, file in enumerate(reader.files):
            rows = 0
            for block in reader.blocks(file):
                starts, lengths = (column.to_numpy() for column in block.columns)
                yield {"starts": starts + number * Shards.GAP, "lengths": lengths}
                rows += len(lengths)
            yield {"file_rows": np.array([rows])}

    shards, words = reader.open()
    index = cache.entry(reader, reader.inputs, build).arrays
    values = shards[0] if len(shards) == 1 else Shards(shards)
    rows = Ragged(values, index["starts"], index["lengths"])
    uncounted = np.zeros(len(words), np.int64)  # the dictionary is the vocabulary
    return Columns({reader.names[0]: Tokens(rows, words, uncounted)}, {}, index["file_rows"])


def _may_be_numbers(values: pa.Array) -> bool:
    return bool(pa.types.is_integer(values.type) or pa.types.is_null(values.type))


def _texts(column: pa.Array) -> pa.Array:
    values = column.flatten() if is_list(column) else column
    return values.cast(pa.string()) if _may_be_numbers(values) else values


def _ragged(strings: pa.Array) -> Ragged:
    data, offsets = to_bytes(strings)
    return Ragged(data, offsets[:-1], np.diff(offsets))


def _strings(entry: Entry, name: str) -> pa.Array:
    data: Array = entry.arrays[f"{name}.values"]
    return from_bytes(data, entry.arrays[f"{name}.starts"])
