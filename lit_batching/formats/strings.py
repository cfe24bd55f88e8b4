"""Arrow strings in NumPy, without copying the text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.arrays import Array, Bools, Ints


def to_bytes(strings: pa.Array) -> tuple[Array, Ints]:
    """The strings' UTF-8 bytes, and where each begins, then where the last ends."""
    strings = strings.cast(pa.large_string())
    _, offsets, data = strings.buffers()
    bounds = np.frombuffer(offsets, np.int64)[strings.offset :][: len(strings) + 1]
    return np.frombuffer(data, np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0]


def from_bytes(data: Array, starts: Ints) -> pa.Array:
    """The strings that begin at `starts`. Each ends where the next begins."""
    return from_offsets(data, np.append(starts, len(data)))


def from_offsets(data: Array, offsets: Ints) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def is_filled(texts: pa.Array) -> Bools:
    """False for texts of nothing but whitespace."""
    filled: Bools = pc.binary_length(pc.utf8_ltrim_whitespace(texts)).to_numpy() > 0
    return filled
