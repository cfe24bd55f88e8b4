"""A run is never lost, and its result does not depend on where it was stopped."""

import csv
import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from lightning import Callback

from tests.support import ROOT, forked, random_pairs, train_py, write_corpus, write_pairs

TINY = ["model.layers=1", "model.width=16", "data.max_tokens=128", "trainer.max_epochs=3"]
OVERFITS = ["model.warmup_steps=5", "model.learning_rate=0.03", "trainer.max_epochs=8"]
STEPS = 8  # an epoch, on one rank


class Mishap(Callback):
    """Acts once in a hook, as `$MISHAP` says, so that a requeue's command can be the same."""

    def __init__(self):
        hook, self.step, self.rank, self.act = json.loads(os.environ.get("MISHAP", "[0,0,0,0]"))
        if hook:
            setattr(self, hook, self.happen)

    def happen(self, trainer, *_, **__):
        if trainer.global_step >= self.step and self.rank in (None, trainer.global_rank):
            self.step = float("inf")
            if self.act == "full disk":
                resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
            elif self.act == "kill while saving":
                os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
            else:
                os.kill(os.getpid(), getattr(signal, self.act))


MISHAPS = f"trainer.callbacks=[{{_target_:{__name__}.Mishap}}]"


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    return [f"data.path={write_corpus(tmp_path_factory.mktemp('data'))}", *TINY, MISHAPS]


@pytest.fixture(scope="module")
def unbroken(command, tmp_path_factory):
    """The folder of a whole run with these further options."""
    folders = {}

    def run(*options):
        if options not in folders:
            folders[options] = tmp_path_factory.mktemp("unbroken")
            train_py(folders[options], *command, *options)
        return folders[options]

    return run


@pytest.fixture
def stopped(command, tmp_path, monkeypatch):
    def run(mishap, *options):
        with monkeypatch.context() as patch:
            patch.setenv("MISHAP", json.dumps(mishap))
            return train_py(tmp_path, *command, *options, check=False)[0]

    return run


def results(folder):
    files = "metrics.json", "predictions.txt"
    weights = [saved(folder, name)["state_dict"] for name in ("best", "last")]
    sums = [[float(tensor.double().sum()) for tensor in each.values()] for each in weights]
    return [(folder / name).read_text() for name in files], sums


def saved(folder, name="last"):
    return torch.load(folder / f"checkpoints/{name}.ckpt", weights_only=True)


def curves(folder):
    with (folder / "logs/metrics.csv").open() as file:
        return [{k: v for k, v in row.items() if v} for row in csv.DictReader(file)]


pytestmark = pytest.mark.xdist_group("requeue")


@pytest.mark.parametrize(
    ("hook", "step", "act", "status"),
    [
        ("on_before_backward", 11, "SIGTERM", 143),
        ("on_before_backward", 2 * STEPS - 1, "SIGTERM", 143),
        ("on_validation_batch_end", 3 * STEPS, "SIGTERM", 143),
        ("on_train_epoch_end", STEPS, "SIGTERM", 143),
        ("on_test_batch_start", 0, "SIGTERM", 143),
        ("on_before_backward", 3, "SIGINT", 130),
        ("on_before_backward", 3, "SIGKILL", -9),
        ("on_validation_batch_end", 2 * STEPS, "SIGKILL", -9),
        ("on_before_backward", 11, "kill while saving", -9),
        ("on_before_backward", 11, "full disk", 1),
    ],
)
def test_the_same_command_ends_with_the_unbroken_runs_results(
    command, unbroken, stopped, tmp_path, hook, step, act, status
):
    done = stopped([hook, step, None, act])
    assert done.returncode == status and "Traceback" not in done.stderr
    if act in ("SIGTERM", "SIGINT"):
        assert saved(tmp_path)["global_step"] >= step
    train_py(tmp_path, *command)
    assert results(tmp_path) == results(unbroken())
    assert sorted(os.listdir(tmp_path / "checkpoints")) == ["best.ckpt", "last.ckpt"]
    assert all(row in curves(tmp_path) for row in curves(unbroken()) if "test/loss" not in row)


def test_two_ranks_stop_together_whichever_gets_the_signal(command, unbroken, stopped, tmp_path):
    options = "trainer=ddp_cpu", "trainer.strategy=ddp_fork"  # which starts soonest
    for hook, step, rank, strategy in [
        ("on_before_backward", 1, 1, "ddp"),
        ("on_validation_batch_end", STEPS // 2, 1, "ddp_fork"),
        ("on_before_backward", STEPS - 2, None, "ddp_fork"),
    ]:
        done = stopped([hook, step, rank, "SIGTERM"], *options, f"trainer.strategy={strategy}")
        assert done.returncode == 143, done.stderr
        assert saved(tmp_path)["global_step"] == step + (hook == "on_before_backward")
    train_py(tmp_path, *command, *options)
    assert results(tmp_path) == results(unbroken(*options))


def test_a_signal_from_outside_reaches_spawned_ranks(command, tmp_path):
    options = ["trainer=ddp_cpu", "trainer.strategy=ddp_fork", "trainer.max_epochs=1000"]
    run = [sys.executable, ROOT / "train.py", f"hydra.run.dir={tmp_path}", *command, *options]
    with subprocess.Popen(run, cwd=ROOT, stdout=subprocess.DEVNULL) as process:
        try:
            while not (tmp_path / "checkpoints/best.ckpt").exists() and process.poll() is None:
                time.sleep(0.01)
            process.terminate()
            assert process.wait(60) == 143
        finally:
            process.kill()
    assert saved(tmp_path)["global_step"] >= saved(tmp_path, "best")["global_step"]


def test_the_last_weights_are_validated_but_a_stop_leaves_no_trace(command, unbroken, tmp_path):
    for steps in (3, STEPS + 4):
        done, metrics = train_py(tmp_path, *command, *OVERFITS, f"trainer.max_steps={steps}")
        assert f"best.ckpt, from step {steps}" in done.stdout
        assert saved(tmp_path, "best")["global_step"] == steps
        assert float(curves(tmp_path)[-2]["val/loss"]) == metrics["val/loss"]
    train_py(tmp_path, *command, *OVERFITS)
    assert results(tmp_path) == results(unbroken(*OVERFITS))
    assert sorted(os.listdir(tmp_path / "checkpoints")) == ["best.ckpt", "last.ckpt"]


def test_a_run_that_averages_weights_and_stops_early_is_not_trained_on(command, tmp_path):
    average = "{_target_:lit_batching.models.averaging.RecentAverage,every:1}"
    stop = "{_target_:lightning.pytorch.callbacks.EarlyStopping,monitor:val/loss,min_delta:9}"
    command = [*command, f"trainer.callbacks=[{average},{stop}]", "trainer.max_epochs=9"]
    train_py(tmp_path / "whole", *command)
    for options in (["trainer.max_steps=11"], [], []):
        train_py(tmp_path / "cut", *command, *options)
    assert results(tmp_path / "cut") == results(tmp_path / "whole")
    assert saved(tmp_path / "cut")["global_step"] == 4 * STEPS


@pytest.mark.parametrize("origin", ["ckpt_path", "init_from"])
def test_a_run_that_began_from_a_checkpoint_is_requeued_from_its_own(
    command, unbroken, stopped, tmp_path, origin
):
    options = f"{origin}={unbroken()}/checkpoints/last.ckpt", "trainer.max_epochs=4"
    step = 4 * STEPS - 3
    stopped(["on_before_backward", step, None, "SIGTERM"], *options)
    assert f"at step {step + 1}" in train_py(tmp_path, *command, *options)[0].stdout
    assert results(tmp_path) == results(unbroken(*options))


@pytest.mark.parametrize("damaged", ["best", "last"])
def test_one_whole_checkpoint_is_enough_to_go_on(command, unbroken, tmp_path, damaged):
    train_py(tmp_path, *command, "trainer.max_epochs=1")
    (tmp_path / f"checkpoints/{damaged}.ckpt").write_bytes(b"")
    assert f"{damaged}.ckpt" in train_py(tmp_path, *command)[0].stdout
    assert results(tmp_path) == results(unbroken())


def test_other_devices_go_on_and_another_run_is_refused(command, unbroken, tmp_path):
    folder, data = tmp_path / "run", write_corpus(tmp_path / "data")
    command = [*command, f"data.path={data}"]
    train_py(folder, *command, "trainer.accumulate_grad_batches=2", "trainer.max_steps=3")
    devices = "trainer=ddp_cpu", "trainer.strategy=ddp_fork", "trainer.accumulate_grad_batches=1"
    assert "at step 3" in train_py(folder, *command, *devices, "trainer.max_epochs=1")[0].stdout
    before, rows = results(folder), curves(folder)
    command.append("trainer.accumulate_grad_batches=2")
    elsewhere = f"ckpt_path={unbroken()}/checkpoints/best.ckpt"
    for other in (["seed=1"], ["model.dropout=0"], [elsewhere], ["stage=test", elsewhere], []):
        if not other:
            write_pairs(data, "train", random_pairs(50, seed=9))
        done, _ = train_py(folder, *command, *other, check=False)
        assert done.returncode and "another run" in done.stderr and "hydra.run.dir" in done.stderr
        assert results(folder) == before
    train_py(folder, "stage=test", f"ckpt_path={folder}/checkpoints/best.ckpt")
    assert curves(folder)[:-1] == rows


def test_a_released_runs_folder_is_requeued(tmp_path, monkeypatch):
    from tests.released.runs import RUNS

    monkeypatch.chdir(ROOT / "tests/released/version_1")
    (tmp_path / "checkpoints").mkdir()
    (tmp_path / "checkpoints/last.ckpt").write_bytes(Path("packed.ckpt").read_bytes())
    command = *RUNS["packed"].split(), "trainer.max_epochs=1"
    assert "another run" in train_py(tmp_path, *command, "seed=5", check=False)[0].stderr
    assert "at step 2" in train_py(tmp_path, *command)[0].stdout


def test_jobs_that_start_together_have_a_folder_each_and_never_share_one(command, tmp_path):
    def start(*options):
        run = [sys.executable, ROOT / "train.py", *command[:-1], *options]
        return subprocess.Popen(run, cwd=tmp_path, stdout=subprocess.DEVNULL)

    jobs = [start("trainer.max_epochs=100000") for _ in range(2)]
    try:
        while len(found := list(tmp_path.glob("outputs/*/*/checkpoints/last.ckpt"))) < 2:
            assert [job.poll() for job in jobs] == [None, None]
            time.sleep(0.05)
        folder = found[0].parents[1]
        third = forked(ROOT / "train.py", f"hydra.run.dir={folder}", *command, check=False)
        assert "Another job is running" in third.stderr
        for job in jobs:
            job.terminate()
        assert [job.wait(60) for job in jobs] == [143, 143]
    finally:
        for job in jobs:
            job.kill()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["monitor=val/bleu"], "logs: train/loss, val/loss"),
        (["monitor=val/bleu", "trainer.num_sanity_val_steps=0"], "logs: train/loss, val/loss"),
        (["monitor=train/los"], "logs: train/loss, val/loss"),
        (["monitor=val/loss", "trainer.limit_val_batches=0"], "needs validation"),
        (["monitor_mode=highest"], "Use one of: min, max"),
        (["trainer.logger=tensorboard"], "takes a Lightning Logger"),
        (["trainer.val_check_interval=500"], "val_check_interval"),
        (["tokens_per_update=256", "trainer.accumulate_grad_batches=8"], "not both"),
        (["model=decoder"], "takes LanguageModelBatches"),
    ],
    ids=str,
)
def test_what_is_bound_to_fail_is_one_line_before_the_first_step(
    stopped, options, message, tmp_path
):
    done = stopped(["on_train_batch_start", 0, None, "SIGKILL"], *options)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert message in done.stderr.splitlines()[-1]


def test_a_score_where_more_is_better_is_maximised_unasked(tmp_path):
    options = (
        "data=tree",
        "model.learning_rate=0.03",
        "monitor=val/accuracy",
        "model.warmup_steps=1",
    )
    options += ("data.batch_size=25", "trainer.limit_train_batches=1")
    for epochs in (1, 2):
        train_py(tmp_path / "first", *options, f"trainer.max_epochs={epochs}")
    resume = f"ckpt_path={tmp_path}/first/checkpoints/last.ckpt", options[-1]
    _, metrics = train_py(tmp_path, *resume, "trainer.max_epochs=3")
    rows = curves(tmp_path / "first") + curves(tmp_path)
    scores = [float(row["val/accuracy"]) for row in rows if "val/accuracy" in row]
    assert metrics["val/accuracy"] == max(scores) > min(scores)
