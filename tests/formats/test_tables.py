import csv
import gzip
import io
import json
from unittest import mock

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lit_batching import DataError
from lit_batching.formats import files
from lit_batching.formats.tables import Table, is_table

TYPED = [("NA", "null"), ("007", "2024-01-02"), ("1.50", "true"), (" für ", "12:00 中")]
HEADER = ("source", "target")


def read(path, columns=HEADER, **options):
    """The rows, and the line of each."""
    table = Table((path,), tuple(map(str, columns)), tuple(columns), **options)
    blocks = list(table.blocks(path))
    rows = [row for b in blocks for row in zip(*(c.to_pylist() for c in b.columns), strict=True)]
    return rows, [int(line) for block in blocks for line in block.lines]


def saved(folder, name, content):
    (path := folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def as_text(suffix, rows, header=HEADER):
    records = [dict(zip(header, row, strict=True)) for row in rows]
    if suffix == "json":
        return json.dumps(records, indent=1) + "\n"
    if suffix == "jsonl":
        return "".join(json.dumps(record) + "\n" for record in records)
    return "".join({"csv": ",", "tsv": "\t"}[suffix].join(row) + "\n" for row in [header, *rows])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


SAVES = {
    "clean": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "no final newline": lambda text: text[:-1],
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n") + " \n",
    "header": lambda text: text.replace("source", " Source ").replace("target", "TARGET"),
}


@pytest.mark.parametrize("save", SAVES)
@pytest.mark.parametrize("suffix", ["csv", "tsv", "json", "jsonl"])
def test_cells_stay_as_typed_however_the_file_was_saved(tmp_path, suffix, save):
    path = saved(tmp_path, f"données 中.{suffix}", SAVES[save](as_text(suffix, TYPED)))
    assert read(path)[0] == TYPED


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_tables_may_be_compressed_and_in_any_encoding(tmp_path, suffix):
    content = gzip.compress(as_text(suffix, TYPED).encode("utf-16"))
    path = saved(tmp_path, f"a.{suffix.upper()}.gz", content)
    assert is_table(path)
    assert read(path, encoding="utf-16")[0] == TYPED
    with pytest.raises(DataError, match=r"line 1: it looks like UTF-16.*encoding="):
        read(path)


def plain_csv(text):
    """By the standard library: the rows of two cells with their lines, or None if it is faulty."""
    reader, rows, lines, line = csv.reader(io.StringIO(text), strict=True), [], [], 1
    try:
        for row in reader:
            if text.split("\n")[line - 1].strip(", "):
                rows, lines = [*rows, tuple(row)], [*lines, line]
            line = reader.line_num + 1
    except csv.Error:
        return None
    return (rows[1:], lines[1:]) if {len(row) for row in rows} == {2} else None


@given(st.lists(st.tuples(*[st.text('",\n aé')] * 2), max_size=8), st.integers(1, 40))
def test_csv_gives_back_what_the_standard_library_wrote(folder, rows, block):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([HEADER, *rows])
    with mock.patch.object(files, "BLOCK_BYTES", block):
        assert read(saved(folder, "a.csv", text.getvalue())) == plain_csv(text.getvalue())


@given(st.lists(st.tuples(*[st.text('""a,\n', max_size=4)] * 2), max_size=3), st.integers(1, 40))
def test_any_quoting_is_read_or_refused_as_by_the_standard_library(folder, rows, block):
    path = saved(folder, "a.csv", text := as_text("csv", rows))
    with mock.patch.object(files, "BLOCK_BYTES", block):
        if (expected := plain_csv(text)) is None:
            with pytest.raises(DataError, match=r"a\.csv, line \d"):
                read(path)
        else:
            assert read(path) == expected


@given(
    st.lists(st.tuples(st.text(), st.lists(st.text('",]}\\\n a'))), max_size=6),
    st.sampled_from([None, 1, "lines"]),
    st.integers(1, 80),
)
def test_json_gives_back_what_the_standard_library_wrote(folder, rows, layout, block):
    records = [
        {"source": a, "other": [i, "x"][i % 2], "target": b} for i, (a, b) in enumerate(rows)
    ]
    if layout == "lines":
        text = "\n".join(json.dumps(record, ensure_ascii=False) for record in records)
    else:
        text = json.dumps(records, indent=layout)
    with mock.patch.object(files, "BLOCK_BYTES", block):
        found, lines = read(saved(folder, "a.json", text))
    assert found == rows
    step = [n + 1 for n, line in enumerate(text.split("\n")) if line.lstrip(" ").startswith("{")]
    assert lines == ([1] * len(rows) if layout is None else step)


def test_quotes_in_tsv_are_text_or_quoting_as_asked(tmp_path):
    path = saved(tmp_path, "a.tsv", 'source\ttarget\n"Go\tlone\rCR\non."\t"a ""b"""\n')
    assert read(path, quoting=False)[0] == [('"Go', "lone\rCR"), ('on."', '"a ""b"""')]
    assert read(path, quoting=True)[0] == [("Go\tlone\rCR\non.", 'a "b"')]


def test_numbers_choose_the_columns_of_a_file_with_no_header(tmp_path):
    assert read(saved(tmp_path, "a.txt", "a\tb\tc\nd\te\tf"), [2, "0"])[0] == [
        ("c", "a"),
        ("f", "d"),
    ]
    assert read(saved(tmp_path, "a.jsonl", '["a", "b"]\n["c", "d"]'), [1])[0] == [("b",), ("d",)]


def test_json_numbers_are_text_and_null_is_empty(tmp_path):
    text = '{"source": 7, "target": null}\n{"source": 1.50, "target": true}\n'
    assert read(saved(tmp_path, "a.jsonl", text))[0] == [("7", ""), ("1.50", "true")]


NESTED = [
    {"pair": {"en": "a", "de": "b"}, "x.y": "c", "all": ["d", "e"], "n": [1], "t": [["f", "g"]]},
    {"pair": {"en": "h", "de": None}, "x.y": "i", "all": ["j"], "n": [], "t": [["k"], []]},
]
WRITERS = {
    "jsonl": lambda table, path: path.write_text("\n".join(map(json.dumps, table.to_pylist()))),
    "json": lambda table, path: path.write_text(json.dumps(table.to_pylist())),
    "parquet": lambda table, path: pyarrow.parquet.write_table(table, path, row_group_size=1),
    "feather": lambda table, path: pyarrow.feather.write_feather(table, path),
}


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("pair.en", ["a", "h"]),
        ("Pair.DE", ["b", ""]),
        ("x.y", ["c", "i"]),
        ("all", [["d", "e"], ["j"]]),
        ("all.1", ["e", ""]),
        ("n", [[1], []]),
        ("t", [["f g"], ["k", ""]]),
    ],
)
def test_nested_columns_and_lists_are_read(tmp_path, suffix, column, cells):
    WRITERS[suffix](pa.Table.from_pylist(NESTED), path := tmp_path / f"a.{suffix}")
    assert [cell for (cell,) in read(path, [column])[0]] == cells


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_wrong_column_is_answered_with_the_right_ones(tmp_path, suffix):
    WRITERS[suffix](pa.Table.from_pylist(NESTED), path := tmp_path / f"a.{suffix}")
    with pytest.raises(DataError, match=r"no column 'pair.fr' \(it has 'pair.en', 'pair.de'\)"):
        read(path, ["pair.fr"])
    with pytest.raises(DataError, match="Name a field inside it"):
        read(path, ["pair"])


@pytest.mark.parametrize(
    ("name", "content", "hint", "option"),
    [
        ("a.csv", "source;target\na;b\n", "delimiter=';'", {"delimiter": ";"}),
        ("a.csv", "source\ttarget\na\tb\n", "tabs: set delimiter", {"delimiter": "\t"}),
        ("a.csv", "My corpus\n\nsource,target\na,b\n", "skip_rows=2", {"skip_rows": 2}),
        ("a.tsv", '"source"\t"target"\n"a"\t"b"\n', "quoting=true", {"quoting": True}),
        ("a.csv", "source,target\na,b".encode("utf-16-le"), "utf-16-le", {"encoding": "utf-16-le"}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_reads_it(tmp_path, name, content, hint, option):
    with pytest.raises(DataError, match=hint):
        read(path := saved(tmp_path, name, content))
    assert read(path, **option)[0] == [("a", "b")]


GOOD = '{"source": "a", "target": "b"}'


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'source,target\n"a\nb",c\nd,e,f\n', "line 4: 3 cells, but line 1 has 2"),
        ("a.csv", 'source,target\na,b\n"c,d\ne,f\n', "line 3: a quote opens a cell and never"),
        ("a.csv", 'source,target\n"a,b\n"c" d,e\n', "line 2: .* closing quote on line 3"),
        ("a.csv", "source,source,target\na,b,c\n", "2 columns called 'source'"),
        ("a.csv", "source,target\ra,b\r", "lone CR"),
        ("a.tsv", "a\tb\nc\td\n", "number them from 0"),
        ("a.jsonl", f'{GOOD}\n\n{{"source": "a"}}\n', "line 3 has no column 'target'"),
        ("a.jsonl", f"{GOOD}\n{GOOD[:-1]}\n{GOOD}", "line 2: not valid JSON"),
        ("a.jsonl", f"{GOOD}\n{GOOD} {GOOD}\n", "line 2: not valid JSON"),
        ("a.jsonl", f'{GOOD}\n{{"source": ["a"], "target": ""}}\n{GOOD}', "line 2: 'source' can"),
        ("a.jsonl", f'{GOOD}\n{{"source": "\\ud800", "target": ""}}', "line 2: 'source' can"),
        ("a.json", f"[{GOOD},\n{GOOD}\n{GOOD}]", "line 3: not valid JSON"),
        ("a.json", f"[{GOOD},\n{GOOD}", "line 2: the JSON array never closes"),
        ("a.json", "[" * 100_000, "line 1: not valid JSON"),
        ("a.parquet", "PAR1 and no more", "cannot be read"),
        ("a.arrow", "", "cannot be read"),
    ],
    ids=lambda value: value[:40],
)
def test_a_faulty_table_is_refused_with_its_line(tmp_path, name, content, message):
    with pytest.raises(DataError, match=f"{name}.*{message}"):
        read(saved(tmp_path, name, content))
