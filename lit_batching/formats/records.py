"""JSON Lines and JSON arrays."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from lit_batching.errors import DataError
from lit_batching.formats.cells import Column, MissingColumn, is_number, next_step
from lit_batching.formats.files import MAX_LINE_CHARACTERS, utf8_blocks
from lit_batching.formats.lines import Lines
from lit_batching.formats.reader import Block

NUMBER = re.compile(r"-?[\d.]+([eE][-+]?\d+)?")
DECODER = json.JSONDecoder(parse_float=str, parse_constant=str)  # 1.50 stays as typed
SPACE = re.compile(r"[ \t\r\n]*")

Keys = tuple[str | int, ...]
Record = tuple[int, Any]  # with its line


def json_blocks(
    file: Path, columns: Sequence[Column], encoding: str, sparse: Collection[Column] = ()
) -> Iterator[Block]:
    """A record may lack the `sparse` columns, which are then null."""
    if _is_array(file, encoding):
        for part in _array_records(file, encoding):
            yield _from_records(part, columns, file, sparse)
        return
    for block in Lines((file,), ("line",), encoding).blocks(file):
        filled = np.asarray(pc.binary_length(pc.ascii_ltrim_whitespace(block.columns[0]))) > 0
        if filled.any():
            texts, lines = block.columns[0].filter(filled), np.asarray(block.lines)[filled]
            fast = _by_arrow(texts, columns, file, int(lines[0]))
            records = _line_records(zip(map(int, lines), texts, strict=True), file)
            yield Block(fast, lines) if fast else _from_records([*records], columns, file, sparse)


def _stretches(file: Path, encoding: str) -> Iterator[str]:
    """The text, cut at commas too, since an array is often one long line."""
    return (block.decode() for block in utf8_blocks(file, encoding, b","))


def _is_array(file: Path, encoding: str) -> bool:
    """By the first character, unless a second line opens another array."""
    start = next((text for text in _stretches(file, encoding) if text.strip()), "").lstrip()
    return start.startswith("[") and not re.match(r"\[[^\n]*\]\s*\n\[", start)


def _by_arrow(texts: pa.Array, columns: Sequence[Column], file: Path, line: int) -> list[pa.Array]:
    """The columns, if every record is shaped like the first. Eight times as fast as `json`."""
    [(_, first)] = _line_records([(line, texts[0])], file)
    try:
        found = [_find(first, column, file, line) for column in columns]
    except MissingColumn:
        return []
    if any(isinstance(key, int) for keys, _ in found for key in keys):
        return []
    wanted: dict[Any, Any] = {}
    with suppress(pa.ArrowException, OverflowError, TypeError, UnicodeError):
        for keys, value in found:
            parent = wanted
            for key in keys[:-1]:
                parent = parent.setdefault(key, {})
            parent[keys[-1]] = value
        # With a schema, Arrow neither turns dates into timestamps nor minds the other fields.
        options = pyarrow.json.ParseOptions(pa.schema(pa.scalar(wanted).type), False, "ignore")
        text = pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), "\n")[0].as_buffer()
        reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
        table = pyarrow.json.read_json(pa.BufferReader(text), reading, options)
        records = table.to_struct_array().combine_chunks()
        arrays = [pc.struct_field(records, list(keys)) for keys, _ in found]
        if len(records) == len(texts) and not any(array.null_count for array in arrays):
            records.validate(full=True)
            return arrays
    return []


def _line_records(lines: Iterable[tuple[int, pa.Scalar]], file: Path) -> Iterator[Record]:
    for line, text in lines:
        try:
            yield line, DECODER.decode(text.as_py())
        except (ValueError, RecursionError) as error:
            raise _invalid(file, line, error) from None


def _array_records(file: Path, encoding: str) -> Iterator[list[Record]]:
    """The items of one array, without ever holding all of its text."""
    text, line, expected = "", 1, "["
    for more in chain(_stretches(file, encoding), [None]):
        text, at, records = text + (more or ""), 0, []
        last = more is None or len(text) > MAX_LINE_CHARACTERS
        try:
            while (start := _skip_space(text, at)) < len(text):
                if text[start] == "]" and expected in (",", "item or ]"):
                    end, after = start + 1, "nothing"
                elif text[start] == expected:
                    end, after = start + 1, "item" if expected == "," else "item or ]"
                elif expected.startswith("item"):
                    (record, end), after = DECODER.raw_decode(text, start), ","
                    records.append((line + text.count("\n", at, start), record))
                else:
                    raise json.JSONDecodeError(f"Expecting {expected}", text, start)
                line, at, expected = line + text.count("\n", at, end), end, after
        except (ValueError, RecursionError) as error:
            if last:  # until then, the item may only be unfinished
                line += text.count("\n", at, getattr(error, "pos", at))
                raise _invalid(file, line, error) from None
        text = text[at:]
        if records:
            yield records
    if expected != "nothing":
        raise DataError(f"{file}, line {line}: the JSON array never closes. Copy the file again.")


def _skip_space(text: str, at: int) -> int:
    space = SPACE.match(text, at)
    assert space
    return space.end()


def _invalid(file: Path, line: int, error: Exception) -> DataError:
    return DataError(
        f"{file}, line {line}: not valid JSON ({getattr(error, 'msg', error)}). "
        "The file must hold an object on each line, or one array of objects."
    )


def _from_records(
    records: list[Record], columns: Sequence[Column], file: Path, sparse: Collection[Column]
) -> Block:
    arrays = []
    for column in columns:
        find = _find_or_null if column in sparse else _find
        values = [find(record, column, file, line)[1] for line, record in records]
        try:
            arrays.append(_array(values))
        except (pa.ArrowException, OverflowError, UnicodeError, RecursionError) as error:
            raise DataError(
                f"{file}, line {records[_first_odd(values)][0]}: {column!r} cannot be read like "
                f"the cells before it ({error}). Make them all text, or all lists."
            ) from None
    return Block(arrays, np.array([line for line, _ in records]))


def _array(values: list[Any]) -> pa.Array:
    if len({isinstance(value, list) for value in values if value is not None}) > 1:
        raise pa.ArrowTypeError("lists are mixed with other values")
    cells = [json.dumps(v) if isinstance(v, int) else v for v in values]
    items = [item for cell in cells if isinstance(cell, list) for item in cell]
    if {int, str} <= set(map(type, items)) and all(NUMBER.fullmatch(str(item)) for item in items):
        cells = [cell and list(map(str, cell)) for cell in cells]  # [1, 0.5], whose 0.5 is text
    return pa.array(cells)


def _first_odd(values: list[Any]) -> int:
    """Where the values first stop making one array."""
    good, bad = 0, len(values)
    while bad - good > 1:
        try:
            _array(values[: (middle := (good + bad) // 2)])
            good = middle
        except (pa.ArrowException, OverflowError, UnicodeError, RecursionError):
            bad = middle
    return good


def _find_or_null(record: Any, column: Column, file: Path, line: int) -> tuple[Keys, Any]:
    with suppress(MissingColumn):
        return _find(record, column, file, line)
    return (), None


def _find(record: Any, column: Column, file: Path, line: int) -> tuple[Keys, Any]:
    """The keys that lead to a column's cell, and the cell."""
    keys: Keys = ()
    value, path = record, str(column)
    while path and (value is not None or not keys):
        head, _, rest = path.partition(".")
        names = list(value) if isinstance(value, dict) else []
        if path in names:
            key: str | int = path
            path = ""
        elif step := next_step(names, path, file):
            key, path = names[step[0]], step[1]
        elif isinstance(value, list) and is_number(head):
            if int(head) >= len(value):
                return (*keys, int(head)), None
            key, path = int(head), rest
        else:
            found = [".".join(map(str, (*keys, name))) for name in names]
            raise MissingColumn(f"{file}, line {line}", column, found)
        keys, value = (*keys, key), value[key]
    return (*keys, 0) if path else keys, value
