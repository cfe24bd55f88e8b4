"""Experiments fetch their publishers' files, here from a server that lists no folder."""

import json

import pytest

from tests.support import random_pairs, train_py, web_server, write_lines, write_pairs
from tests.tasks.inflection_support import random_rows

SHORT = ["model.layers=1", "model.width=16", "trainer.max_steps=2", "model.beam=1"]
MULTI30K = ["experiment=multi30k", "data.vocab_size=30"]
SPLITS = {"train": 60, "val": 7, "test_2016_flickr": 5, "test_2017_flickr": 3}


@pytest.fixture
def server(tmp_path):
    site = tmp_path / "site"
    for name, count in SPLITS.items():
        pairs = random_pairs(count, count)
        write_pairs(site / "data/task1/tok", f"{name}.lc.norm.tok", pairs, ("en", "de"))
    family = "DEVELOPMENT-LANGUAGES/germanic"
    for name, count in {
        f"{family}/deu.trn": 40,
        f"{family}/deu.dev": 6,
        "GOLD-TEST/deu.tst": 4,
    }.items():
        write_lines(site / name, map("\t".join, random_rows(count, count)))
    with web_server(site, listing=False) as running:
        yield running


def counts(folder, *overrides):
    train_py(folder, "stage=report", *overrides)
    splits = json.loads((folder / "report.json").read_text())["splits"]
    return {name: numbers["read"] for name, numbers in splits.items()}


@pytest.mark.parametrize(
    ("experiment", "tested"),
    [(MULTI30K, 5), (["experiment=sigmorphon2020", "data.language=deu"], 4)],
    ids=["multi30k", "sigmorphon2020"],
)
def test_an_experiment_fetches_its_data_once(tmp_path, server, experiment, tested):
    url, stop = server
    done, fitted = train_py(tmp_path, *experiment, f"base_url={url}", *SHORT)
    assert url in done.stdout and (tmp_path / "predictions.txt").read_text().count("\n") == tested
    stop()
    _, again = train_py(
        tmp_path / "again", "stage=test", f"ckpt_path={tmp_path}/checkpoints/best.ckpt"
    )
    assert again["test/loss"] == pytest.approx(fitted["test/loss"])


def test_what_the_user_names_wins(tmp_path, server):
    experiment = [*MULTI30K, f"base_url={server[0]}"]
    own = write_pairs(tmp_path / "own", "train", random_pairs(33), ("en", "de"))
    assert counts(tmp_path, *experiment) == {"train": 60, "val": 7, "test": 5}
    assert counts(tmp_path, *experiment, f"data.path={own}") == {"train": 33}
    assert counts(tmp_path, *experiment, f"data.train={own}/train") == {"train": 33}
    others = [f"data.test={own}/train", "data.val_size=10"]
    assert counts(tmp_path, *experiment, *others) == {"train": 50, "val": 10, "test": 33}


def test_a_language_of_another_family_is_reported(tmp_path, server):
    wrong = ["experiment=sigmorphon2020", "data.language=kaz", f"base_url={server[0]}"]
    done, _ = train_py(tmp_path, *wrong, check=False)
    assert "No file was found at" in done.stderr and "germanic/kaz.trn" in done.stderr
