"""A list of target columns gives several references, and a test with none says so."""

import json

import numpy as np
import pytest

import lit_batching as lb
from lit_batching import DataError
from tests.support import decoded_pairs, train_py, write_lines

COLUMNS = {"source": "text", "target": ["summary", "summary1", "summary2", "summary3"]}
REFERENCES = [["one", "two", "three"], ["four"]]


@pytest.fixture(params=["csv", "jsonl"])
def folder(tmp_path, request):
    if request.param == "csv":
        write_lines(tmp_path / "train.csv", ["text,summary", "a b,b"])
        rows = ["text,summary1,summary2,summary3", "a,one,two,three", "b,,four,"]
    else:
        write_lines(tmp_path / "train.jsonl", ['{"text": "a b", "summary": "b"}'])
        first = {"text": "a", "summary1": "one", "summary2": "two", "summary3": "three"}
        rows = map(json.dumps, [first, {"text": "b", "summary2": "four"}])
    write_lines(tmp_path / f"test.{request.param}", rows)
    return tmp_path


@pytest.mark.parametrize(
    "kind",
    [lb.Seq2SeqDataModule, lb.AbstractiveDataModule, lb.ExtractiveDataModule, lb.TextGenDataModule],
)
def test_a_test_without_the_target_says_once_that_it_is_unscored(folder, caplog, kind):
    data = kind(path=folder, source="text", target="summary")
    data.prepare_data()
    data.setup()
    data.load_state_dict(data.state_dict())
    data.setup("test")
    [warning] = [record for record in caplog.records if "unscored" in record.message]
    assert (warning.name, warning.levelname) == ("lit_batching", "WARNING")
    assert "'summary1', 'summary2', 'summary3'" in warning.message


def test_a_test_with_no_target_file_says_so(tmp_path, caplog):
    lb.Seq2SeqDataModule(test=write_lines(tmp_path / "test.de", ["a"])).feed.supply.input("test")
    assert "test is unscored" in caplog.text


def test_each_split_has_the_references_of_the_columns_that_it_holds(folder, caplog):
    pairs = lb.Seq2SeqDataModule(path=folder, **COLUMNS)
    assert decoded_pairs(pairs) == [("a b", "b")]
    assert pairs.texts("test", "target", [0, 1]) == REFERENCES
    assert lb.TextGenDataModule(path=folder, **COLUMNS).references("test") == REFERENCES
    for kind in lb.AbstractiveDataModule, lb.ExtractiveDataModule:
        data = kind(path=folder, **COLUMNS)
        data.setup()
        assert data.documents("test").references(np.arange(2)) == REFERENCES
    assert "unscored" not in caplog.text


def test_a_mixtures_corpora_may_differ_in_their_references(folder):
    plain = {"test": {"source": (file := write_lines(folder / "a", ["x"])), "target": file}}
    data = lb.MixtureDataModule(corpora={"several": {"path": folder, **COLUMNS}, "one": plain})
    assert data.texts("test", "target", range(3)) == [*REFERENCES, ["x"]]


def test_a_checkpoint_with_one_target_is_tested_on_several(folder):
    trained = lb.TextGenDataModule(path=folder, source="text", target="summary")
    data = lb.TextGenDataModule(path=folder, **COLUMNS)
    data.load_state_dict(trained.state_dict())
    assert data.references("test") == data.texts("test", "target", [0, 1]) == REFERENCES


def test_training_needs_one_of_the_columns(folder):
    with pytest.raises(DataError, match=r"no column 'a' \(it has 'text', 'summary'\)"):
        lb.Seq2SeqDataModule(path=folder, source="text", target=["a", "b"]).setup("fit")


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (lb.LanguageModelDataModule, "one target"),
        (lb.TreeDataModule, "one target"),
        (lb.Seq2SeqDataModule, "no table"),
        (lb.AbstractiveDataModule, "no table"),
    ],
)
def test_a_list_of_targets_is_refused_where_it_cannot_act(tmp_path, kind, message):
    for suffix in "ab":
        write_lines(tmp_path / f"train.{suffix}", ["x"])
    with pytest.raises(DataError, match=message):
        kind(path=tmp_path, target=["a", "b"]).setup("fit")


@pytest.mark.parametrize("folder", ["csv"], indirect=True)
@pytest.mark.parametrize(("task", "score"), [("seq2seq", "bleu"), ("abstractive", "rouge1")])
def test_the_command_line_scores_against_a_list_of_columns(folder, task, score):
    data = [f"data={task}", f"data.path={folder}", "data.source=text"]
    data += ["data.target=[summary,summary1,summary2,summary3]"]
    tiny = ["model.layers=1", "model.width=16", "trainer.max_steps=1"]
    assert f"test/{score}" in train_py(folder / "run", *data, *tiny)[1]
