"""Inflection and trees read tables as they read their own files."""

import json

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

from lit_batching import DataError, InflectionDataModule, TreeDataModule
from tests.support import decoded_pairs, flat, indices, write_lines, write_pairs
from tests.tasks.inflection_support import random_rows, write_rows
from tests.trees import nodes_in, nodes_of, random_trees, spell

ROWS = random_rows(20)
INFLECTIONS = pa.table(list(zip(*ROWS, strict=True)), ["lemma", "form", "tags"])
TREES = random_trees(20)
SOURCES = [f"sentence {number}" for number in range(20)]

each_form = pytest.mark.parametrize("suffix", [None, "csv", "jsonl", "parquet"])


def located(table, folder, suffix):
    file = folder / f"train.{suffix}"
    if suffix == "csv":
        pyarrow.csv.write_csv(table, file)
    elif suffix == "jsonl":
        write_lines(file, map(json.dumps, table.to_pylist()))
    elif suffix == "parquet":
        pyarrow.parquet.write_table(table, file)
    return {"path": folder} if suffix else {"train": table}


def inflections(**options):
    return decoded_pairs(InflectionDataModule(**options))


@each_form
def test_a_table_of_inflections_equals_the_file(tmp_path, suffix):
    wanted = inflections(train=write_rows(tmp_path / "rows.txt", ROWS))
    assert inflections(**located(INFLECTIONS, tmp_path, suffix)) == wanted


def test_inflection_columns_may_have_other_names_and_tags_may_be_lists():
    table = pa.table({"base": ["go"], "form": ["went"], "features": [["V", "PST"]]})
    columns = {"lemma": "base", "tags": "features"}
    assert inflections(train=table, columns=columns) == [("go[V][PST]", "went")]
    with pytest.raises(DataError, match=r"no column 'lemma' \(it has 'base'.*with `columns`"):
        inflections(train=table)


def test_a_tsv_of_inflections_may_have_a_header_or_not(tmp_path):
    rows = [("tag", "tags", "N;PL"), ("lemma", "lemma", "N;SG")]
    wanted = [("tag[N][PL]", "tags"), ("lemma[N][SG]", "lemma")]
    assert inflections(train=write_rows(tmp_path / "a.tsv", rows)) == wanted
    headed = write_rows(tmp_path / "b.tsv", [("Lemma", "Form", "Tags"), *rows])
    assert inflections(train=headed) == wanted


def test_only_test_and_prediction_tables_may_lack_forms(tmp_path):
    covered = INFLECTIONS.drop_columns("form")
    pyarrow.csv.write_csv(covered, tmp_path / "test.csv")
    data = InflectionDataModule(**located(INFLECTIONS, tmp_path, "csv"))
    for loader in (data.test_dataloader(), data.predict_dataloader()):
        assert [(len(batch.index), batch.target_out) for batch in loader] == [(20, None)]
    with pytest.raises(DataError, match="no column 'form'"):
        inflections(train=covered)


@pytest.mark.parametrize(("lemma", "message"), [("a\tV", "line 1: a tab"), (["a"], "is a list")])
def test_a_lemma_that_would_be_misread_is_refused(lemma, message):
    with pytest.raises(DataError, match=message):
        inflections(train=pa.table({"lemma": [lemma], "form": ["b"], "tags": ["N"]}))


@each_form
def test_a_table_of_pretty_trees_equals_the_aligned_files(tmp_path, suffix):
    cells = [spell(tree, 0) for tree in TREES]
    pairs = list(zip(SOURCES, map(spell, TREES), strict=True))
    text = TreeDataModule(path=write_pairs(tmp_path / "text", "train", pairs), order="file")
    table = pa.table({"source": SOURCES, "target": cells})
    data = TreeDataModule(**located(table, tmp_path, suffix), order="file")
    [batch], [wanted] = data.train_dataloader(), text.train_dataloader()
    assert nodes_in(batch, data) == nodes_of(TREES)
    assert batch.source.tolist() == wanted.source.tolist()
    assert data.texts("train", "target", range(20)) == cells


def test_each_cell_is_one_row_whether_or_not_it_parses():
    cells = ["(A (B c)", ")", "", None, "(A a) (B b)", "(A (B c)", " (C d))", "\n(A c)\n"]
    table = pa.table({"tree": cells})
    data = TreeDataModule(train=table, val=table, target="tree")
    with pytest.raises(DataError, match="row 1: not a tree: unbalanced"):
        data.setup("fit")
    data = TreeDataModule(train=table, target="tree")
    assert flat(indices(data.train_dataloader())) == [7]


def test_a_named_source_column_must_exist():
    with pytest.raises(DataError, match="no column 'de'"):
        TreeDataModule(train=pa.table({"target": ["(A c)"]}), source="de").setup("fit")


def test_a_table_with_only_a_header_has_no_trees(tmp_path):
    data = TreeDataModule(train=write_lines(tmp_path / "trees.csv", ["source,target"]))
    assert len(data.feed.supply.input("train")) == 0
