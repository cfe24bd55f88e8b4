"""Writes fairseq's binary formats from their description."""

import struct

import numpy as np

from tests.support import write_lines


def write_dictionary(path, words):
    return write_lines(path, [f"{word} 1" for word in words])


def write_binary(prefix, sentences, legacy=False):
    """`sentences` hold ids, without the end marker."""
    sizes = np.array([len(ids) + 1 for ids in sentences], "<i8")
    offsets = np.r_[0, sizes.cumsum()].astype("<i8")
    values = np.array([i for ids in sentences for i in [*ids, 2]])
    count = len(sentences)
    if legacy:
        header = b"TNTIDX\0\0" + struct.pack("<5Q", 1, 4, 4, count, count)
        arrays, values = (
            [np.arange(count + 1, dtype="<i8"), offsets, sizes],
            (values + 1).astype("<i4"),
        )
    else:
        header = b"MMIDIDX\0\0" + struct.pack("<QBQ", 1, 8, count)
        arrays, values = [sizes.astype("<i4"), offsets[:-1] * 2], values.astype("<u2")
    prefix.with_name(f"{prefix.name}.idx").write_bytes(
        header + b"".join(a.tobytes() for a in arrays)
    )
    prefix.with_name(f"{prefix.name}.bin").write_bytes(values.tobytes())


def write_databin(folder, split, pairs, legacy=False, languages=("de", "en")):
    for side, language in enumerate(languages):
        write_dictionary(folder / f"dict.{language}.txt", "abcdef")
        prefix = folder / f"{split}.{'-'.join(languages)}.{language}"
        write_binary(prefix, [pair[side] for pair in pairs], legacy)
    return folder
