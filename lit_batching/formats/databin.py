"""fairseq's binary datasets, in the mmap and the legacy format, mapped where they lie."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from lit_batching.arrays import Array, Bools, Ints, chunks, offsets_of
from lit_batching.errors import DataError
from lit_batching.formats.dictionary import read_dictionary
from lit_batching.formats.reader import Block, Reader

MMAP_MAGIC, LEGACY_MAGIC = b"MMIDIDX\0\0", b"TNTIDX\0\0"
TYPES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2", 9: "<u4", 10: "<u8"}
SPECIALS, END = 4, 2
REMAKE = "Copy it again, or rerun fairseq-preprocess."


@dataclass(frozen=True)
class Binary:
    """Item i has `sizes[i]` values from `pointers[i] // unit`, each `shift` above its id."""

    values: Array
    pointers: Ints
    sizes: Ints
    unit: int
    shift: int


@dataclass(frozen=True)
class DataBin(Reader):
    """`files` are the `.bin` files. Blocks hold the start and length of each sentence's words."""

    dictionary: Path = field(repr=False)

    @property
    def inputs(self) -> list[Path]:
        return [*self.files, *(file.with_suffix(".idx") for file in self.files), self.dictionary]

    def values(self, file: Path) -> Array:
        return _open_shard(file).values

    @cached_property
    def words(self) -> pa.Array:
        """The word for each stored value. Special ids have none."""
        if len(shifts := {_open_shard(file).shift for file in self.files}) > 1:
            raise DataError(f"The shards of {self.files[0]} mix legacy and mmap formats. {REMAKE}")
        return pa.array([None] * (SPECIALS + shifts.pop()) + self._words, pa.string())

    def blocks(self, file: Path) -> Iterator[Block]:
        shard = _open_shard(file)
        self._check_ids(file, shard)
        end = 0
        for part in list(chunks(len(shard.sizes))) or [slice(0, 0)]:
            sizes = shard.sizes[part].astype(np.int32)
            # fairseq writes each sentence right after the last, so any other pointer is damage.
            bounds = offsets_of(sizes) + end
            starts, end = bounds[:-1], int(bounds[-1])
            wrong = (starts * shard.unit != shard.pointers[part]) | (sizes != shard.sizes[part])
            if (wrong := wrong | (sizes < 0) | (bounds[1:] > len(shard.values))).any():
                where = self.locate(file, part.start + int(wrong.argmax()))
                raise DataError(f"{where}: its .idx points outside the sentence. {REMAKE}")
            filled = np.flatnonzero(sizes)
            sizes[filled] -= shard.values[(starts + sizes - 1)[filled]] == END + shard.shift
            yield Block([pa.array(starts), pa.array(sizes)], range(part.start + 1, part.stop + 1))

    def locate(self, file: Path, row: int) -> str:
        return f"{file}, sentence (line) {row + 1}"

    def filled(self, block: Block) -> Bools:
        return np.asarray(block.columns[1]) > 0

    @cached_property
    def _words(self) -> list[str]:
        return read_dictionary(self.dictionary)

    def _check_ids(self, file: Path, shard: Binary) -> None:
        size = SPECIALS + len(self._words)
        for part in chunks(len(shard.values)):
            ids = shard.values[part].astype(np.int64) - shard.shift
            if (beyond := (ids < 0) | (ids >= size)).any():
                at = int(beyond.argmax())
                row = np.searchsorted(shard.pointers, (part.start + at) * shard.unit, "right") - 1
                raise DataError(
                    f"{self.locate(file, int(row))}: id {ids[at]} is beyond the {size} entries of "
                    f"{self.dictionary}. Use the dictionary that the data was binarised with."
                )


def _open_shard(file: Path) -> Binary:
    index_file = file.with_suffix(".idx")
    index = _map(index_file, "u1")
    legacy = index[:8].tobytes() == LEGACY_MAGIC
    if not legacy and not MMAP_MAGIC.startswith(index[:9].tobytes()):
        raise DataError(f"{index_file} does not begin as a fairseq index does. {REMAKE}")
    try:
        if legacy:
            version, code, _, count, _ = struct.unpack_from("<5Q", index.data, 8)
            pointers = np.frombuffer(index, "<i8", count, 48 + 8 * (count + 1))
            sizes = np.frombuffer(index, "<i8", count, 48 + 16 * (count + 1))
        else:
            version, code, count = struct.unpack_from("<QBQ", index.data, 9)
            sizes = np.frombuffer(index, "<i4", count, 26)
            pointers = np.frombuffer(index, "<i8", count, 26 + 4 * count)
    except (struct.error, ValueError, OverflowError):
        raise DataError(f"{index_file} is truncated at {len(index)} bytes. {REMAKE}") from None
    if version != 1 or code not in TYPES:
        raise DataError(f"{index_file} is not a version 1 index of token ids. {REMAKE}")
    values = _map(file, TYPES[code])
    unit = 1 if legacy else values.itemsize
    needed = int(pointers[-1]) // unit + int(sizes[-1]) if count else 0
    if len(values) != needed:
        state = "is truncated" if len(values) < needed else "is longer than its index"
        raise DataError(f"{file} {state}: {len(values):,} ids, not {needed:,}. {REMAKE}")
    return Binary(values, pointers, sizes, unit, shift=int(legacy))


def _map(path: Path, dtype: str) -> Array:
    if not path.is_file():
        raise DataError(f"{path} is missing: a .bin and its .idx belong together. {REMAKE}")
    with pa.memory_map(str(path)) as file:  # unlike Python's map, it outlives its descriptor
        return np.frombuffer(file.read_buffer(), dtype, file.size() // np.dtype(dtype).itemsize)
