"""Parquet and Arrow files."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from lit_batching.arrays import chunks
from lit_batching.errors import DataError
from lit_batching.formats.cells import Column, MissingColumn, is_list, is_number, next_step
from lit_batching.formats.compression import is_compressed
from lit_batching.formats.files import BLOCK_BYTES, byte_blocks
from lit_batching.formats.reader import Block
from lit_batching.formats.views import without_views

PARQUET_ROWS = 1 << 13
PARQUET, ARROW_FILE = b"PAR1", b"ARRO"


def columnar_blocks(file: Path, columns: Sequence[Column]) -> Iterator[Block]:
    """A block's `lines` are row numbers, from 1."""
    row = 1
    try:
        for batch in _batches(file, columns):
            whole = batch.to_struct_array()
            arrays = [without_views(_find(whole, column, file)) for column in columns]
            size = sum(array.nbytes for array in arrays)
            for part in chunks(len(batch), max(1, len(batch) * BLOCK_BYTES // max(size, 1))):
                pieces = [array[part] for array in arrays]
                for piece in pieces:
                    piece.validate(full=True)
                yield Block(pieces, range(row + part.start, row + part.stop))
            row += len(batch)
    except (pa.ArrowException, OSError) as error:
        raise DataError(f"{file} cannot be read ({error}). Copy it again.") from error


def _batches(file: Path, columns: Sequence[Column]) -> Iterator[pa.RecordBatch]:
    with _opened(file) as source:
        if (magic := _magic(source)) == ARROW_FILE:
            arrow = pa.ipc.open_file(source)
            yield from map(arrow.get_batch, range(arrow.num_record_batches))
        elif magic != PARQUET:
            yield from pa.ipc.open_stream(source)
        else:
            parquet = pyarrow.parquet.ParquetFile(source)
            names = parquet.schema_arrow.names
            steps = [next_step(names, str(column), file) for column in columns]
            needed = list({names[step[0]] for step in steps if step}) if all(steps) else None
            yield from parquet.iter_batches(PARQUET_ROWS, columns=needed)


def _opened(file: Path) -> pa.NativeFile:
    """Parquet that is compressed within is often named .parquet.gz too."""
    source = pa.memory_map(str(file))
    if is_compressed(file) and _magic(source) != PARQUET:
        return pa.BufferReader(b"".join(byte_blocks(file)))
    return source


def _magic(source: pa.NativeFile) -> bytes:
    magic: bytes = source.read(len(PARQUET))
    source.seek(0)
    return magic


def _find(array: pa.Array, column: Column, file: Path) -> pa.Array:
    path, entered = str(column), ""
    while path:
        array = array if pa.types.is_struct(array.type) else without_views(array)
        head, _, rest = path.partition(".")
        names = [field.name for field in array.type] if pa.types.is_struct(array.type) else []
        step = next_step(names, path, file)
        if not step and is_number(head) and int(head) < len(names):
            step = int(head), rest
        if step:
            array, path = pc.struct_field(array, step[0]), step[1]
            entered += f"{names[step[0]]}."
        elif is_list(array) and is_number(head):
            lengths = np.asarray(pc.list_value_length(array).fill_null(0))
            places = pa.array(lengths.cumsum() - lengths + int(head), mask=lengths <= int(head))
            array, path = array.flatten().take(places), rest
        else:
            raise MissingColumn(file, column, [entered + name for name in names])
    return array
