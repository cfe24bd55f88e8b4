import json
import random
import sys

import numpy as np
import pytest
import torch

from lit_batching import (
    AbstractiveDataModule,
    DataError,
    LanguageModelDataModule,
    Seq2SeqDataModule,
    TokenBudgetDataModule,
)
from lit_batching.cli.report import write_report
from tests.formats.databin_files import write_databin
from tests.support import (
    Probe,
    flat,
    indices,
    random_pairs,
    rows_by_index,
    trainer,
    write_corpus,
    write_lines,
    write_pairs,
)

FAULTY = [("a", "b"), ("", "b"), ("a " * 9, "b " * 9), ("a", "b " * 9), ("a", ""), ("a a", "b")]


def lines_of(citations):
    return {
        reason: (cited["count"], [int(place.split()[-1]) for place in cited["first"]])
        for reason, cited in citations.items()
    }


def test_each_lost_example_has_a_reason_and_a_line(tmp_path):
    write_pairs(tmp_path, "train", FAULTY * 2)
    report = Seq2SeqDataModule(path=tmp_path, max_length=5, max_examples=3).report()
    train = report["train"]
    assert lines_of(train["dropped"]) == {
        "empty": (4, [2, 5, 8]),
        "source over max_length=5": (2, [3, 9]),
        "target over max_length=5": (2, [4, 10]),
    }
    assert [train[key] for key in ("read", "past_max_examples", "kept", "served")] == [12, 1, 3, 3]
    file = tmp_path / "train.src"
    assert f"4 dropped, empty (first: {file}, line 2, line 5, line 8)" in str(report)


def test_each_cut_example_counts_once_under_the_first_limit_it_is_over(tmp_path):
    write_pairs(tmp_path, "train", FAULTY)
    limits = {"max_length": {"source": np.int64(5)}, "max_tokens": 8, "overlong": "truncate"}
    train = Seq2SeqDataModule(path=tmp_path, **limits).report()["train"]
    assert lines_of(train["truncated"]) == {
        "source over max_length=5": (1, [3]),
        "target over max_tokens=8": (1, [4]),
    }
    assert train["length_limits"] == {"source": 5, "target": 8}


def test_carved_splits_count_their_own_rows_and_share_none(tmp_path):
    write_pairs(tmp_path, "train", random_pairs(100, longest=2, words=9))
    report = Seq2SeqDataModule(path=tmp_path, val_size=20).report()
    assert (report["train"]["read"], report["val"]["read"]) == (80, 20)
    assert lines_of(report["val"]["in_training"]) == {"source": (0, []), "example": (0, [])}


def test_unknown_tokens_are_those_of_the_batches(tmp_path):
    options = {"vocab_size": 20, "max_length": 11, "overlong": "drop", "val_size": 10}
    write_pairs(tmp_path, "train", random_pairs(200))
    data = Seq2SeqDataModule(path=write_pairs(tmp_path, "test", random_pairs(30, 1)), **options)
    report = data.report()
    for split in ("train", "val", "test"):
        for side, field in ("source", "source"), ("target", "target_out"):
            rows = rows_by_index(getattr(data, f"{split}_dataloader")(), field).values()
            ids = flat(row[:-1] for row in rows)
            unknown, count = report[split]["unknown"][side], ids.count(data.vocabs[side].unk_id)
            assert (unknown["count"], unknown["tokens"]) == (count, len(ids))
            assert 0 < unknown["rate"] == count / len(ids)


def test_examples_are_decoded_and_the_commonest_unknown_words_named(tmp_path):
    write_pairs(tmp_path, "train", [("A b", "c")])
    write_pairs(tmp_path, "val", [("x a y y", "c \x1b[2J"), ("b", "c")])
    report = Seq2SeqDataModule(path=tmp_path, lowercase=True).report(samples=1)
    (sample,) = report["val"]["samples"]
    assert sample["text"] == {"source": "<unk> a <unk> <unk>", "target": "c <unk>"}
    assert report["val"]["unknown"]["source"]["commonest"] == ["y", "x"]
    assert "\x1b" not in str(report)


def test_a_data_bin_has_unknown_tokens_and_overlap_too(tmp_path):
    write_databin(tmp_path, "train", [([4, 3, 5], [6]), ([7], [8, 9])])
    write_databin(tmp_path, "valid", [([5], [6]), ([7], [8, 9]), ([7], [8])])
    report = Seq2SeqDataModule(path=tmp_path).report()
    unknown = report["train"]["unknown"]["source"]
    assert (unknown["rate"], unknown["commonest"]) == (1 / 4, ["<unk>"])
    assert [cited["count"] for cited in report["val"]["in_training"].values()] == [2, 1]


@pytest.mark.parametrize("seed", range(5))
def test_overlap_is_that_of_the_text_with_the_examples_trained_on(seed, tmp_path):
    train = random_pairs(300, seed, longest=7, words=2)
    val = [*random_pairs(200, seed + 9, longest=7, words=3), *train[::30], ("", "")]
    write_pairs(write_pairs(tmp_path, "train", train), "val", val)
    data = Seq2SeqDataModule(path=tmp_path, vocab_size=5, max_examples=250)
    found = lines_of(data.report()["val"]["in_training"])
    for kind, key in ("source", lambda pair: pair[0]), ("example", tuple):
        seen = set(map(key, train[:250]))
        lines = [line for line, pair in enumerate(val, 1) if key(pair) in seen]
        assert found[kind] == (len(lines), lines[:3])


def test_a_split_with_one_side_is_compared_by_that_side(tmp_path):
    write_pairs(tmp_path, "train", [("a b", "c"), ("d", "e")])
    new = write_lines(tmp_path / "new.src", ["x", "d"])
    report = Seq2SeqDataModule(path=tmp_path, predict=new).report()
    assert lines_of(report["predict"]["in_training"]) == {"source": (1, [2])}
    report = LanguageModelDataModule(train=tmp_path / "train.src", val=new).report()
    assert lines_of(report["val"]["in_training"]) == {"example": (1, [2])}


@pytest.mark.parametrize(
    ("options", "limit"),
    [
        ({"max_tokens": 60}, "max_tokens (target)"),
        ({"max_tokens": {"source": 8, "target": 60}}, "max_tokens (source)"),
        ({"max_tokens": 60, "batch_size": 4}, "batch_size"),
        ({"max_tokens": 60, "max_attention": 72}, "max_attention"),
        ({"max_tokens": 60, "pack": True, "max_shapes": 1}, "max_tokens (target)"),
        ({"batch_size": 4}, "batch_size"),
    ],
)
def test_the_limit_that_binds_is_named(options, limit, tmp_path):
    write_pairs(tmp_path, "train", [("a", "b b b b b")] * 41)
    train = Seq2SeqDataModule(path=tmp_path, **options).report()["train"]
    assert train["binds"][limit] == train["batches"] == sum(train["binds"].values())


def test_limits_that_bind_together_are_both_named(tmp_path):
    write_pairs(tmp_path, "train", [("a", "b")] * 8)
    train = Seq2SeqDataModule(path=tmp_path, max_tokens=8).report()["train"]
    assert train["binds"] == {"max_tokens (source)": 2, "max_tokens (target)": 2}


def test_updates_are_those_of_a_trainer_and_reporting_changes_nothing(tmp_path):
    options = {"path": write_corpus(tmp_path), "max_tokens": 40, "tokens_per_update": 120}
    data, model, run = Seq2SeqDataModule(**options), Probe(), trainer(max_epochs=1)
    data.report(devices=4)
    train = data.report()["train"]
    run.fit(model, datamodule=data)
    assert (train["updates"], train["steps"]) == (run.global_step, len(model.seen))
    assert train["steps"] == 3 * train["updates"]
    assert model.seen[train["heaviest"]["step"]][1] == train["heaviest"]["index"]
    plain = Seq2SeqDataModule(**options).train_dataloader()
    assert [index for _, index in model.seen] == indices(plain)


def test_a_users_dataset_is_read_only_for_the_samples():
    read = []

    class Noisy:
        def __len__(self):
            return 50

        def __getitem__(self, number):
            read.append(number)
            return number + torch.rand(1).item() * random.random() // 1

    data = TokenBudgetDataModule(train=Noisy(), sizes=np.arange(1, 51), collate_fn=list)
    before = random.getstate(), torch.get_rng_state().tolist()
    samples = data.report(samples=2)["train"]["samples"]
    assert [sample["text"] for sample in samples] == [{"data": "[0.0]"}, {"data": "[1.0]"}]
    assert read == [0, 1]
    assert before == (random.getstate(), torch.get_rng_state().tolist())


def test_an_automatic_budget_is_said_to_be_a_guess(tmp_path):
    report = Seq2SeqDataModule(path=write_corpus(tmp_path), max_tokens="auto").report()
    assert "max_tokens=auto needs a model, so this report assumes 4096" in str(report)


def test_an_empty_prediction_file_is_reported(tmp_path):
    data = Seq2SeqDataModule(path=write_corpus(tmp_path), predict=write_lines(tmp_path / "x", []))
    report = data.report(devices=2)
    assert report["predict"]["read"] == 0 and "predict" in str(report)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"devices": 0}, "devices"),
        ({"devices": 200}, "train split has 120 usable examples, too few for 200 device"),
        ({"accumulate_grad_batches": 0}, "accumulate_grad_batches"),
        ({"epoch": -1}, "epoch"),
    ],
)
def test_a_run_that_could_not_start_is_refused(options, message, tmp_path):
    with pytest.raises(DataError, match=message):
        Seq2SeqDataModule(path=write_corpus(tmp_path)).report(**options)


def test_the_picture_draws_the_real_lengths_and_shapes(tmp_path):
    pytest.importorskip("matplotlib")
    data = Seq2SeqDataModule(path=write_corpus(tmp_path), max_tokens=64)
    panels = {panel.get_title(): panel for panel in data.report().figure("val").axes}
    batches = list(data.val_dataloader())
    dots = panels["target: batch shapes"].collections[0].get_offsets().tolist()
    assert {(rows, width) for width, rows in dots} == {tuple(b.target_out.shape) for b in batches}
    bars = panels["source: lengths"].patches[0].get_data().values
    assert bars.tolist() == torch.cat([b.source_lengths for b in batches]).bincount().tolist()


@pytest.mark.parametrize("draws", [True, False])
def test_the_command_line_prints_and_writes_the_report(draws, tmp_path, capsys, monkeypatch):
    if draws:
        pytest.importorskip("matplotlib")
    else:
        monkeypatch.setitem(sys.modules, "matplotlib", None)
    data = Seq2SeqDataModule(path=write_corpus(tmp_path / "größe"), max_tokens=64, pack=True)
    write_report(data, 2, tmp_path, 3)
    report = data.report(devices=2, accumulate_grad_batches=3)
    assert capsys.readouterr().out == f"{report}\n"
    assert json.loads((tmp_path / "report.json").read_bytes()) == report.numbers
    assert (tmp_path / "report.png").exists() == draws


def test_the_known_leak_in_a_real_corpus_is_found(corpora):
    path = next((corpora / "bbc_news_summary").glob("*.zip"))
    report = AbstractiveDataModule(path=path, source="document", target="summary").report()
    # 24 validation articles are exact copies, and one more differs only in its whitespace.
    assert [report[s]["in_training"]["source"]["count"] for s in ("val", "test")] == [25, 31]
