"""What the cache holds of a reader's files: tokens and numbers, raw text, or a data-bin's index."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.ahead import map_ahead
from lit_batching.arrays import Array, span_sums
from lit_batching.errors import DataError
from lit_batching.formats.cells import is_list
from lit_batching.formats.dictionary import MAX_WORDS
from lit_batching.formats.files import MAX_LINE_CHARACTERS
from lit_batching.formats.reader import Block, Reader
from lit_batching.formats.strings import from_bytes, to_bytes
from lit_batching.store.entry import Blocks, Entry
from lit_batching.store.ragged import Ragged
from lit_batching.text.lexicon import Lexicon
from lit_batching.text.tokenizers import Pieces, Tokenizer

THREADS = 2  # more would only wait for the thread that reads and writes, and hold more blocks
MIXED = "lists are mixed with text in one column. Make its cells all text, or all lists."


def raw(reader: Reader, files: Sequence[Path], position: int) -> Blocks:
    """A column of strings, or of lists of strings, exactly as the files have it."""
    for _, block in numbered_blocks(reader, files):
        if is_list(column := block.columns[position]):
            yield {"lists": column.value_lengths().to_numpy().astype(np.int32)}
        yield {"text": _ragged(_texts(column))}


def indexed(reader: Reader, file: Path) -> Blocks:
    """A data-bin's ids stay in the `.bin` file. The cache holds only the checked index."""
    for block in reader.blocks(file):
        starts, lengths = (column.to_numpy() for column in block.columns)
        yield {"starts": starts, "lengths": lengths}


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


def numbered_blocks(reader: Reader, files: Sequence[Path]) -> Iterator[tuple[int, Block]]:
    """The blocks that have rows, with their shards' numbers; or else one empty block."""
    lists = None
    for number, file in enumerate(files):
        for block in reader.blocks(file):
            _check(block, reader, file)
            if not len(block.lines):
                continue
            found = [is_list(column) for column in block.columns]
            if (lists := lists or found) != found:
                raise DataError(f"{file}, line {block.lines[0]}: {MIXED}")
            yield number, block
    if lists is None:
        yield number, block


def tokenized(reader: Reader, files: Sequence[Path], tokenizers: list[Tokenizer | None]) -> Blocks:
    """The text columns that have a tokenizer, and the columns that are lists of numbers."""

    def tokenize(item: tuple[int, Block]) -> tuple[int, Block, dict[int, Pieces]]:
        number, block = item
        pieces = {i: cut(_texts(block.columns[i])) for i, cut in enumerate(tokenizers) if cut}
        return number, block, pieces

    lexicons: dict[int, Lexicon] = defaultdict(Lexicon)
    file_rows = np.zeros(len(files), np.int64)
    blocks = numbered_blocks(reader, files)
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
                        f"{files[number]}: over {MAX_WORDS:,} different words by line "
                        f"{block.lines[-1]}. Check that it is text, or set a subword `tokenizer`."
                    )
            elif is_list(column) and _may_be_numbers(values := column.flatten()):
                values = (values if len(values) else pa.array([], pa.int64())).to_numpy()
                counts = column.value_lengths().to_numpy()
                yield {f"{i}.numbers": Ragged.from_lengths(values, counts)}
    for i, lexicon in lexicons.items():
        yield {f"{i}.words": _ragged(lexicon.words), f"{i}.counts": lexicon.counts}
    yield {"file_rows": file_rows}


def _may_be_numbers(values: pa.Array) -> bool:
    return bool(pa.types.is_integer(values.type) or pa.types.is_null(values.type))


def _texts(column: pa.Array) -> pa.Array:
    values = column.flatten() if is_list(column) else column
    return values.cast(pa.string()) if _may_be_numbers(values) else values


def _ragged(strings: pa.Array) -> Ragged:
    data, offsets = to_bytes(strings)
    return Ragged(data, offsets[:-1], np.diff(offsets))


def strings(entry: Entry, name: str) -> pa.Array:
    data: Array = entry.arrays[f"{name}.values"]
    return from_bytes(data, entry.arrays[f"{name}.starts"])
