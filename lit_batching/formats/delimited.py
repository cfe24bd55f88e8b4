"""
CSV and TSV, cut with NumPy. Arrow's own reader gives no line numbers, ends a row at a lone CR,
and lets a stray quote swallow the rows after it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.arrays import Array, Bools, Ints, offsets_of
from lit_batching.errors import DataError
from lit_batching.formats.cells import Column, MissingColumn, find_name, is_number
from lit_batching.formats.files import MAX_LINE_CHARACTERS, utf8_blocks
from lit_batching.formats.reader import Block
from lit_batching.formats.strings import from_bytes

QUOTE, NEWLINE = b'"\n'
DELIMITERS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars"}
QUOTE_FIX = 'Quote the whole cell and double its quotes (""), or set quoting=false.'
QUOTED, DOUBLED, LEFT_OPEN = r'^"(?:[^"]|"")*"$', r'^"(?:[^"]*"")+[^"]*"$', r'^"(?:[^"]|"")*$'


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoting: bool | None
    """None: quotes are text, and a file that looks as if they were not is refused."""
    skip_rows: int
    keep_blank: bool = False


@dataclass(frozen=True)
class Rows:
    """Row i has `widths[i]` of the `cells` from `firsts[i]`. Each ends in a delimiter. Blank: 0."""

    cells: pa.Array
    firsts: Ints
    widths: Ints
    lines: Ints
    quoting: bool

    def select(self, rows: slice | Bools) -> "Rows":
        firsts, widths, lines = self.firsts[rows], self.widths[rows], self.lines[rows]
        return replace(self, firsts=firsts, widths=widths, lines=lines)

    def texts(self, positions: Ints) -> pa.Array:
        cells = pc.binary_slice(self.cells.take(positions).cast(pa.binary()), 0, -1)
        if self.quoting and pc.any(quoted := pc.starts_with(cells, '"')).as_py():
            inner = pc.replace_substring(pc.binary_slice(cells, 1, -1), '""', '"')
            cells = pc.if_else(quoted, inner, cells)
        return cells.view(pa.string())

    def row(self, number: int) -> list[str]:
        return list(self.texts(self.firsts[number] + np.arange(self.widths[number])).to_pylist())


def delimited_blocks(
    file: Path, columns: Sequence[Column], encoding: str, dialect: Dialect
) -> Iterator[Block]:
    """The first row is the header, unless the columns are numbers."""
    numbered, header = all(map(is_number, columns)), None
    positions = [0] * len(columns)
    for rows in _rows(file, encoding, dialect):
        if header is None and rows.widths.any():
            first = rows.select(rows.widths > 0)
            header = first.row(0)
            positions = [_position(column, first, file, dialect) for column in columns]
            rows = rows if numbered else rows.select(rows.lines > first.lines[0])
        if not dialect.keep_blank or (header is None and not numbered):
            rows = rows.select(rows.widths > 0)
        filled = rows.widths > 0
        if header and (uneven := filled & (rows.widths != len(header))).any():
            row = uneven.argmax()
            fix = QUOTE_FIX if dialect.quoting else "If a spreadsheet wrote it, set quoting=true."
            raise DataError(
                f"{file}, line {rows.lines[row]}: {rows.widths[row]} cells, but line "
                f"{first.lines[0]} has {len(header)}. Look for a missing or extra "
                f"{dialect.delimiter!r}. {fix}"
            )
        cells = [rows.texts(rows.firsts + position * filled) for position in positions]
        if dialect.quoting is None:
            for column in cells:
                _refuse_quoted(column, rows, file)
        yield Block(
            cells if filled.all() else [pc.if_else(filled, c, "") for c in cells], rows.lines
        )


def _refuse_quoted(cells: pa.Array, rows: Rows, file: Path) -> None:
    """Corpora have quotes as text, but neither double them nor put them around every cell."""
    opening = pc.starts_with(cells, '"')
    if opening.true_count > 1 and not opening.false_count:
        pattern = QUOTED if pc.all(pc.match_substring_regex(cells, QUOTED)).as_py() else DOUBLED
    else:  # with several columns, a line break in a cell has already made a row too short
        pattern = DOUBLED if rows.widths.max(initial=0) > 1 else f"{DOUBLED}|{LEFT_OPEN}"
    suspects = np.flatnonzero(pc.match_substring_regex(cells.filter(opening), pattern))
    if len(suspects):
        row = np.flatnonzero(opening)[suspects[0]]
        raise DataError(
            f"{file}, line {rows.lines[row]}: {cells[row].as_py()[:60]} is quoted as csv, pandas "
            "and spreadsheets write cells. Set quoting=true or, if quotes are text, quoting=false."
        )


def _position(column: Column, rows: Rows, file: Path, dialect: Dialect) -> int:
    header = rows.row(0)
    found = int(column) if is_number(column) else find_name(header, str(column), file)
    if found is None or found >= len(header):
        raise MissingColumn(file, column, header, _cause(column, rows, dialect))
    return found


def _cause(column: Column, rows: Rows, dialect: Dialect) -> str:
    """Why the header might lack a column."""
    header = "".join(rows.row(0))
    for row in range(1, 0 if is_number(column) else min(len(rows.lines), 20)):
        if find_name(list(set(map(str.lower, rows.row(row)))), str(column), "") is not None:
            line = rows.lines[row]
            return f"Line {line} looks like the header: set skip_rows={line - 1}."
    other = max(DELIMITERS.keys() - {dialect.delimiter}, key=header.count)
    if rows.widths[0] == 1 and other in header:
        return f"Its cells seem to be separated by {DELIMITERS[other]}: set delimiter={other!r}."
    if not dialect.quoting and header.startswith('"'):
        return "If a spreadsheet wrote it, set quoting=true."
    return (
        "Name the columns with `source` and `target`, or number them from 0 if there is no header."
    )


def _rows(file: Path, encoding: str, dialect: Dialect) -> Iterator[Rows]:
    """A quoted cell that a block leaves open waits for the next."""
    line, rest = 1, b""
    for text in utf8_blocks(file, encoding):
        while line <= dialect.skip_rows and text:
            line, text = line + 1, text.partition(b"\n")[2]
        if not text:
            continue
        data = np.frombuffer(rest + text, np.uint8)
        ends = np.flatnonzero((data == ord(dialect.delimiter)) | (data == NEWLINE))
        newlines = ends[data[ends] == NEWLINE]
        if dialect.quoting:
            quotes, inside, stray = _quote_runs(data, ord(dialect.delimiter))
            if len(stray):
                opened, closed = line + np.searchsorted(newlines, stray[0])
                raise DataError(
                    f"{file}, line {opened}: a cell opens with a quote, and text follows its "
                    f"closing quote on line {closed}. {QUOTE_FIX}"
                )
            ends = ends[~inside[np.searchsorted(quotes, ends)]]
        row_ends = np.flatnonzero(data[ends] == NEWLINE) + 1
        cell_starts, bounds = np.append(0, ends + 1), np.append(0, row_ends)
        starts = cell_starts[bounds]
        lines = line + np.searchsorted(newlines, starts)
        cells = from_bytes(data[: starts[-1]], cell_starts[: bounds[-1]])
        rows = Rows(cells, bounds[:-1], np.diff(bounds), lines[:-1], bool(dialect.quoting))
        yield replace(rows, widths=rows.widths * _filled(data, starts, dialect))
        line, rest = int(lines[-1]), data[starts[-1] :].tobytes()
        if len(rest) > MAX_LINE_CHARACTERS:
            break
    if rest:
        raise DataError(f"{file}, line {line}: a quote opens a cell and never closes. {QUOTE_FIX}")


def _filled(data: Array, starts: Ints, dialect: Dialect) -> Bools:
    """False for rows of nothing but delimiters and spaces."""
    lines = from_bytes(data[: starts[-1]], starts[:-1])
    left = pc.ascii_ltrim(lines, f"{dialect.delimiter} \t\r\n")
    return np.asarray(pc.binary_length(left)) > 0


def _quote_runs(data: Array, delimiter: int) -> tuple[Ints, Bools, Ints]:
    """
    Where each run of quotes starts; whether the text before each run, and after the last, is
    inside quotes; and the opening and closing positions of cells that go on after closing.
    """
    quotes = np.flatnonzero(data == QUOTE)
    firsts = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
    starts, sizes = quotes[firsts], np.diff(firsts, append=len(quotes))
    leads = np.isin(data[starts - 1], (delimiter, NEWLINE))  # data[-1] is a newline too
    # An odd run opens or closes after a delimiter. Anywhere else it closes, or is plain text.
    odd = sizes % 2 == 1
    flips = offsets_of((odd & leads).astype(np.int64))
    inside = (flips - np.maximum.accumulate(flips * np.append(True, odd & ~leads))) % 2 == 1
    opens = ~inside[:-1] & leads
    closes = (inside[:-1] | opens) & ~inside[1:]
    stray = closes & ~np.isin(data[starts + sizes], (delimiter, NEWLINE))
    return starts, inside, np.stack([np.maximum.accumulate(starts * opens), starts], 1)[stray]
