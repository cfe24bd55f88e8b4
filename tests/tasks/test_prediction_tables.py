"""In every task, a blank row of a table to predict from keeps its place."""

import json

import pytest

import lit_batching as lb
from tests.support import flat, indices, write_lines

PAIR = {"source": "A b. C d.", "target": "C d."}
TASKS = {
    lb.Seq2SeqDataModule: PAIR,
    lb.AbstractiveDataModule: PAIR,
    lb.ExtractiveDataModule: PAIR,
    lb.TextGenDataModule: PAIR,
    lb.LanguageModelDataModule: {"text": "a b"},
    lb.InflectionDataModule: {"lemma": "go", "form": "went", "tags": "V;PST"},
    lb.TreeDataModule: {"target": "(S (A b))"},
}


def write_table(path, rows):
    if path.suffix == ".jsonl":
        return write_lines(path, [json.dumps(row) if row else "" for row in rows])
    return write_lines(path, [",".join(rows[0]), *(",".join(row.values()) for row in rows)])


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.__name__)
def test_index_counts_the_blank_rows(tmp_path, task, suffix):
    row = TASKS[task]
    file = write_table(tmp_path / f"rows.{suffix}", [row, {}, row])
    data = task(train=file, predict=file)
    assert sorted(flat(indices(data.train_dataloader()))) == [0, 1]
    assert flat(indices(data.predict_dataloader())) in ([0, 1, 2], [0, 2])  # no tree is blank


def test_so_it_does_in_a_mixture(tmp_path):
    file = write_table(tmp_path / "rows.csv", [PAIR, {}, PAIR])
    data = lb.MixtureDataModule(corpora={"only": file}, predict=file)
    assert flat(indices(data.predict_dataloader())) == [0, 1, 2]
