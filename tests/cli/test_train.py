"""`python train.py`, as its users run it."""

import json
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch

from tests.formats.databin_files import write_databin
from tests.support import ROOT, run_train_py, train_py, write_corpus, write_lines

TINY = ["model.layers=1", "model.width=16", "trainer.max_epochs=1"]
QUIET = ["trainer.accelerator=cpu", "trainer.enable_progress_bar=false"]


def test_with_no_data_it_learns_a_toy_says_so_and_prints_no_warning(tmp_path):
    done, metrics = train_py(tmp_path, "data=seq2seq", "trainer.max_epochs=6")
    assert "toy corpus" in done.stdout
    assert not any(noise in done.stdout + done.stderr for noise in ("Warning", ".py:", "Tip"))
    assert metrics["test/bleu"] > 70 and metrics["val/loss"] < 0.4
    assert (tmp_path / "predictions.txt").read_text().count("\n") == 200
    assert "tok:13a" in (tmp_path / "bleu_signature.txt").read_text()
    assert {file.name for file in (tmp_path / "checkpoints").iterdir()} == {
        "best.ckpt",
        "last.ckpt",
    }


def test_a_checkpoint_and_an_input_are_all_that_later_stages_need(tmp_path):
    data = write_corpus(tmp_path / "data")
    options = [
        f"data.path={data}",
        "data.lowercase=true",
        "data.max_tokens=64",
        "tokens_per_update=128",
    ]
    _, fitted = train_py(tmp_path / "fit", *options, *TINY)
    checkpoint = tmp_path / "fit/checkpoints/best.ckpt"
    _, tested = train_py(tmp_path / "test", "stage=test", f"ckpt_path={checkpoint}")
    assert tested == {name: fitted[name] for name in ("test/loss", "test/bleu")}

    sources = (data / "test.src").read_text().upper().splitlines()
    shutil.rmtree(data)
    new = write_lines(tmp_path / "new.txt", ["", *sources])
    train_py(
        tmp_path / "predict", "stage=predict", f"ckpt_path={checkpoint}", f"data.predict={new}"
    )
    answers = [
        (tmp_path / f"{run}/predictions.txt").read_text().splitlines() for run in ("fit", "predict")
    ]
    assert answers[1][1:] == answers[0]

    data.mkdir()
    other = write_databin(data, "train", [([4, 5], [6])] * 4)
    train_py(
        tmp_path / "tuned", f"init_from={checkpoint}", f"data.path={other}", "trainer.max_epochs=1"
    )
    first, second = (
        torch.load(p, weights_only=True)
        for p in (checkpoint, tmp_path / "tuned/checkpoints/last.ckpt")
    )
    assert second["global_step"] == 1 < first["global_step"]
    assert second["Seq2SeqDataModule"]["vocabs"] == first["Seq2SeqDataModule"]["vocabs"]


def test_a_terminated_run_resumes_to_the_unbroken_runs_weights(tmp_path):
    options = [*TINY, "trainer.max_epochs=2", "data.max_tokens=200", "trainer.limit_test_batches=0"]
    command = [sys.executable, ROOT / "train.py", f"hydra.run.dir={tmp_path}/cut", *QUIET, *options]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while not (tmp_path / "cut/logs/metrics.csv").exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
    last = "checkpoints/last.ckpt"
    train_py(tmp_path / "resumed", f"ckpt_path={tmp_path}/cut/{last}", *options[-3:])
    train_py(tmp_path / "whole", *options)
    cut, resumed, whole = (
        torch.load(tmp_path / run / last, weights_only=True) for run in ("cut", "resumed", "whole")
    )
    assert 0 < cut["global_step"] < whole["global_step"]
    torch.testing.assert_close(resumed["state_dict"], whole["state_dict"], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.order=tigth", "Use one of: tight"),
        ("data.max_tokenz=5", "max_tokenz"),
        ("data.encoding=hex", "Use one such as utf-8"),
        ("data.encoding=null", "encoding must be text"),
        ("data.source_prefix=3", "source_prefix must be text"),
        ("data.vocab=3", "vocab must be a file"),
        ("ckpt_path=README.md", "Cannot load"),
    ],
)
def test_a_mistake_is_reported_without_a_traceback(tmp_path, override, message):
    done, _ = train_py(tmp_path, override, check=False)
    assert done.returncode and message in done.stderr and "Traceback" not in done.stderr


def sweep(folder, *overrides, check=True):
    data = f"data.path={write_corpus(folder / 'data')}"
    done = run_train_py(
        "-m", f"hydra.sweep.dir={folder}/sweep", data, *TINY, *overrides, check=check
    )
    return done, [
        json.loads(file.read_text()) for file in sorted(folder.glob("sweep/*/metrics.json"))
    ]


@pytest.mark.parametrize(
    "launch",
    [
        [],
        ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"],
        ["trainer.devices=2", "trainer.strategy=ddp_fork"],
    ],
    ids=["alone", "joblib", "two-ranks"],
)
def test_a_sweep_gives_a_folder_a_job_and_builds_the_cache_once(tmp_path, cache_dir, launch):
    _, jobs = sweep(tmp_path, "data.max_tokens=512,1024", "seed=1,2", *launch)
    assert len({job["val/loss"] for job in jobs}) == 4 and all("test/bleu" in job for job in jobs)
    entries = list(cache_dir.glob("*.entry"))
    assert len(entries) == 7  # six files as tokens, and the test references as text
    first_result = min(file.stat().st_mtime for file in tmp_path.glob("sweep/*/metrics.json"))
    assert max(entry.stat().st_mtime for entry in entries) < first_result


def test_optuna_gets_the_monitored_metric(tmp_path):
    trials = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=2", "hydra.sweeper.n_jobs=1"]
    _, jobs = sweep(tmp_path, *trials, "model.learning_rate=interval(0.01,0.1)")
    best = min(job["val/loss"] for job in jobs)
    assert f"best_value: {best}" in (tmp_path / "sweep/optimization_results.yaml").read_text()


@pytest.mark.parametrize("launch", ["trainer.strategy=ddp", "hydra/launcher=joblib"])
def test_a_launcher_and_strategy_that_clash_are_refused_with_the_fix(tmp_path, launch):
    done, jobs = sweep(tmp_path, "trainer.devices=2", launch, "seed=1,2", check=False)
    assert done.returncode and not jobs and "trainer.strategy=ddp_spawn" in done.stderr


def test_two_ranks_give_the_scores_of_one(tmp_path):
    data = [
        f"data.path={write_corpus(tmp_path / 'data')}",
        "data.max_tokens=64",
        "tokens_per_update=128",
    ]
    exact = [*data, *TINY, "model.dropout=0", "trainer.precision=64-true"]
    _, one = train_py(tmp_path / "one", *exact)
    _, two = train_py(tmp_path / "two", "trainer=ddp_cpu", *exact)
    for name in ("val/loss", "test/loss", "test/bleu"):
        assert two[name] == pytest.approx(one[name], rel=1e-6)


def test_a_run_resumed_in_a_new_folder_keeps_its_best_weights_and_accumulation(tmp_path):
    data = [
        f"data.path={write_corpus(tmp_path / 'data')}",
        "data.max_tokens=256",
        "data.pack=false",
    ]
    overfit = [
        "model.warmup_steps=5",
        "model.learning_rate=0.03",
        "trainer.accumulate_grad_batches=2",
    ]
    _, first = train_py(tmp_path / "first", *data, *TINY, *overfit, "trainer.max_epochs=16")
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    resume = f"ckpt_path={moved}/checkpoints/last.ckpt"
    assert train_py(tmp_path / "second", resume, "trainer.max_epochs=18")[1] == first
    before, after = (
        torch.load(run / "checkpoints/last.ckpt", weights_only=True)
        for run in (moved, tmp_path / "second")
    )
    assert after["global_step"] / 18 == before["global_step"] / 16
    assert "init_from" in train_py(tmp_path, resume, "model.learning_rate=1", check=False)[0].stderr


def test_a_typed_folder_replaces_a_checkpoints_carved_test_split(tmp_path):
    carved = [f"data.train={write_corpus(tmp_path / 'a')}/train", "data.test_size=11"]
    stops_early = ["data.max_tokens=64", "trainer.max_steps=7", "trainer.val_check_interval=5"]
    train_py(tmp_path, *carved, "data.val_size=9", *TINY, *stops_early)
    last = tmp_path / "checkpoints/last.ckpt"
    assert torch.load(last, weights_only=True)["global_step"] == 7
    train_py(
        tmp_path,
        "stage=test",
        f"ckpt_path={last}",
        f"data.path={write_corpus(tmp_path / 'b', test=7)}",
    )
    assert (tmp_path / "predictions.txt").read_text().count("\n") == 7
