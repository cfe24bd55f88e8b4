"""What a release wrote opens in every later one. Never write a version's folder again."""

import json
from pathlib import Path

import pytest

from lit_batching import Seq2SeqDataModule, TokenBudgetSampler, Vocab
from tests.released.runs import examples_in, watched
from tests.support import flat, indices, train_py

FOLDER = Path(__file__).with_name("version_1")  # by 7d75e60
RESULTS = json.loads((FOLDER / "results.json").read_text())


@pytest.fixture(autouse=True)
def beside_the_data(monkeypatch):
    monkeypatch.chdir(FOLDER)


@pytest.mark.parametrize("name", RESULTS["runs"])
def test_a_checkpoint_scores_and_predicts_the_same(name, tmp_path):
    stored, file = RESULTS["runs"][name], tmp_path / "predictions.txt"
    _, metrics = train_py(tmp_path, "stage=test", f"ckpt_path={name}.ckpt")
    assert {key: metrics[key] for key in stored["metrics"]} == pytest.approx(
        stored["metrics"], rel=1e-4
    )
    assert (file.read_text().splitlines() if file.exists() else None) == stored["predictions"]


@pytest.mark.parametrize(
    ("name", "change"),
    [(name, "trainer.max_epochs=1") for name in RESULTS["runs"]]
    + [(name, "data.max_tokens=100") for name in ("padded", "packed", "mixed", "lm")],
)
def test_a_checkpoint_finishes_its_epoch_with_the_unseen_examples(name, change, tmp_path):
    options = "trainer.max_epochs=1", "trainer.limit_test_batches=0", change
    train_py(tmp_path, f"ckpt_path={name}.ckpt", *options, watched(tmp_path / "seen.txt"))
    assert examples_in(tmp_path / "seen.txt") == RESULTS["runs"][name]["unseen"]


@pytest.mark.parametrize("name", RESULTS["loaders"])
def test_a_loaders_state_finishes_its_epoch(name):
    stored = RESULTS["loaders"][name]
    loader = Seq2SeqDataModule(**stored["options"]).train_dataloader()
    loader.load_state_dict(stored["state"])
    assert sorted(flat(indices(loader))) == stored["unseen"]


def test_a_samplers_state_finishes_its_epoch():
    sampler = TokenBudgetSampler(**RESULTS["sampler"]["options"])
    sampler.load_state_dict(RESULTS["sampler"]["state"])
    assert sorted(flat(sampler)) == RESULTS["sampler"]["unseen"]


@pytest.mark.parametrize("name", RESULTS["vocabs"])
def test_a_saved_vocabulary_gives_the_same_ids(name):
    stored, vocab = RESULTS["vocabs"][name], Vocab.load(f"{name}.json")
    assert vocab.encode(stored["text"]) == stored["ids"]
    assert vocab.decode(stored["ids"]) == stored["decoded"]
