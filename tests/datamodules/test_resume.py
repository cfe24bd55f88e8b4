"""Resuming under a stock Trainer, in one process."""

import json
import os
import signal
from itertools import islice
from pathlib import Path

import pytest
import torch
from lightning import Callback
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.utilities.exceptions import SIGTERMException

from lit_batching import DataError, Seq2SeqDataModule
from lit_batching.fields.collator import Collator
from lit_batching.models import Translator
from tests.support import (
    Probe,
    SaveEverywhere,
    flat,
    indices,
    random_pairs,
    trainer,
    write_corpus,
    write_pairs,
)

EXAMPLES = 40


@pytest.fixture
def fit(tmp_path):
    write_corpus(tmp_path, train=EXAMPLES, valid=3)

    def fit(checkpoint=None, data=None, hooks=(), model=None, callbacks=(), **options):
        folder = tmp_path / f"run{len(list(tmp_path.iterdir()))}"
        folder.mkdir()
        model, saver = model or Probe(), SaveEverywhere(folder, hooks)
        module = Seq2SeqDataModule(path=tmp_path, **{"max_tokens": 80, **(data or {})})
        runner = trainer(**{"max_epochs": 3, "callbacks": [saver, *callbacks], **options})
        runner.fit(model, datamodule=module, ckpt_path=checkpoint, weights_only=True)
        return model, saver.saved, runner

    return fit


def epoch_of(model, epoch):
    return [rows for seen_in, rows in model.seen if seen_in == epoch]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_steps": 14, "max_epochs": -1},
        {"max_steps": 100},
        {"accumulate_grad_batches": 2},
        {"accumulate_grad_batches": 2, "limit_train_batches": 5, "val_check_interval": 3},
        {"reload_dataloaders_every_n_epochs": 1, "limit_val_batches": 0},
    ],
    ids=str,
)
def test_every_checkpoint_resumes_to_the_same_batches_and_weights(fit, options):
    unbroken, saved, _ = fit(hooks=["batch", "validation", "epoch"], **options)
    window, length = options.get("accumulate_grad_batches", 1), len(epoch_of(unbroken, 0))
    for path, steps in saved:
        resumed, _, _ = fit(path, **options)
        window_start = steps - steps % length % window
        assert resumed.seen == unbroken.seen[window_start:], path.name
        assert torch.equal(resumed.weight, unbroken.weight), path.name


@pytest.mark.parametrize("options", [{}, {"max_steps": 100}], ids=str)
def test_resuming_twice_in_a_row(fit, options):
    hooks = ["batch", "epoch"]
    unbroken, saved, _ = fit(hooks=hooks, **options)
    for path, first in saved[2:10:2]:
        for again, second in fit(path, hooks=hooks, **options)[1][:8:2]:
            resumed, _, _ = fit(again, **options)
            assert resumed.seen == unbroken.seen[first + second :]
            assert torch.equal(resumed.weight, unbroken.weight)


def test_a_run_stopped_by_max_steps_finishes_its_epoch(fit, tmp_path):
    unbroken, _, _ = fit()
    fit(max_steps=3)[2].save_checkpoint(tmp_path / "stopped.ckpt", weights_only=False)
    assert fit(tmp_path / "stopped.ckpt")[0].seen == unbroken.seen[3:]


class Interrupt(Callback):
    def __init__(self, act):
        self.act = act

    def on_train_batch_start(self, trainer, module, *_):
        if len(module.seen) == 9:
            self.act()


@pytest.mark.parametrize(
    ("act", "error", "done"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGTERM), SIGTERMException, 10),
        (lambda: 1 / 0, ZeroDivisionError, 9),
    ],
)
def test_resuming_after_sigterm_or_an_error(fit, tmp_path, act, error, done):
    unbroken, _, _ = fit()
    saver = ModelCheckpoint(tmp_path / "saved", save_on_exception=True, save_last=True)
    with pytest.raises(error):
        fit(callbacks=[Interrupt(act), saver], enable_checkpointing=True)
    resumed, _, _ = fit(tmp_path / "saved/last.ckpt")
    assert resumed.seen == unbroken.seen[done:]
    assert torch.equal(resumed.weight, unbroken.weight)


@pytest.mark.parametrize(
    "change",
    [
        {"data": {"max_tokens": 30}},
        {"data": {"max_tokens": 300}},
        {"data": {"seed": 5, "order": "random"}},
        {"accumulate_grad_batches": 3},
    ],
    ids=str,
)
@pytest.mark.parametrize("steps", [1, 4])
def test_another_budget_finishes_the_epoch_with_the_unseen_and_validates(fit, change, steps):
    first, saved, _ = fit(hooks=["batch"], max_epochs=1)
    second, saved_again, _ = fit(saved[steps - 1][0], hooks=["batch"], max_epochs=2, **change)
    rest = epoch_of(second, 0)
    assert sorted(flat(epoch_of(first, 0)[:steps] + rest)) == list(range(EXAMPLES))
    assert sorted(flat(epoch_of(second, 1))) == list(range(EXAMPLES))
    assert second.validations == [len(rest), len(second.seen)]
    path, more = saved_again[len(rest) - 2]
    third = fit(path, max_epochs=2, **change)[0].seen
    assert third == second.seen[-len(third) :] and len(third) >= len(second.seen) - more


def test_resuming_reads_no_skipped_example(fit, monkeypatch):
    _, saved, _ = fit(hooks=["batch"], max_epochs=1, limit_val_batches=0)
    read, collate = [], Collator.collate
    monkeypatch.setattr(
        Collator, "collate", lambda self, rows: read.append(rows.tolist()) or collate(self, rows)
    )
    resumed, _, _ = fit(saved[3][0], max_epochs=1, limit_val_batches=0)
    assert read == epoch_of(resumed, 0)


def test_changed_data_mid_epoch_is_an_error_with_a_way_out(fit, tmp_path):
    _, saved, _ = fit(hooks=["batch", "epoch"], max_epochs=1)
    write_pairs(tmp_path, "train", random_pairs(50, seed=9))
    with pytest.raises(DataError, match=r"changed.*on_changed_data=next_epoch"):
        fit(saved[2][0])
    for path, data in ((saved[2][0], {"on_changed_data": "next_epoch"}), (saved[-1][0], {})):
        resumed, _, _ = fit(path, data=data, max_epochs=2)
        assert sorted(flat(epoch_of(resumed, 1))) == list(range(50)) and not epoch_of(resumed, 0)


def test_the_length_limit_of_a_checkpoint_stays_in_force(fit):
    first, saved, _ = fit(data={"max_tokens": 10}, hooks=["epoch"], max_epochs=1)
    with pytest.raises(DataError, match="max_tokens=10 or more"):
        fit(saved[0][0], data={"max_tokens": 8})
    roomier, _, _ = fit(saved[0][0], max_epochs=2)
    assert (
        sorted(flat(epoch_of(roomier, 1)))
        == sorted(flat(epoch_of(first, 0)))
        != list(range(EXAMPLES))
    )


def test_the_reference_model_resumes_to_the_same_weights_despite_dropout(fit, tmp_path):
    def model(seed):
        torch.manual_seed(seed)
        return Translator({"source": 40, "target": 40}, layers=1, width=16, dropout=0.3)

    saver = ModelCheckpoint(tmp_path / "saved", "{step}", every_n_train_steps=4, save_top_k=-1)
    unbroken, _, _ = fit(model=model(0), callbacks=[saver], enable_checkpointing=True)
    resumed, _, _ = fit(tmp_path / "saved/step=8.ckpt", model=model(1))
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), rtol=0, atol=0)


def test_a_plain_loop_resumes_on_another_rank_count(tmp_path):
    def loaders(ranks):
        modules = (
            Seq2SeqDataModule(path=tmp_path, max_tokens=64, num_replicas=ranks, rank=r)
            for r in range(ranks)
        )
        return [data.train_dataloader() for data in modules]

    write_corpus(tmp_path)
    before, after = loaders(2), loaders(3)
    seen = [indices(islice(loader, 4)) for loader in before]
    for loader in after:
        loader.load_state_dict(before[0].state_dict())
    rest = [indices(loader) for loader in after]
    assert sorted(flat(flat(seen + rest))) == list(range(120))
    assert len(set(map(len, rest))) == 1


@pytest.mark.parametrize("pack", [False, True])
def test_an_epoch_may_go_on_packed_or_padded(tmp_path, pack):
    before, after = (
        Seq2SeqDataModule(path=write_corpus(tmp_path), max_tokens=64, pack=each).train_dataloader()
        for each in (pack, not pack)
    )
    seen = indices(islice(before, 4))
    after.load_state_dict(before.state_dict())
    assert sorted(flat(seen + indices(after))) == list(range(120))


def test_state_from_a_later_format_is_refused(tmp_path):
    data = Seq2SeqDataModule(path=write_corpus(tmp_path))
    for owner in (data, data.train_dataloader()):
        with pytest.raises(DataError, match="Upgrade"):
            owner.load_state_dict({**owner.state_dict(), "version": 99})


def test_a_mid_epoch_checkpoint_of_format_version_1_resumes(fit, tmp_path):
    """The JSON holds our part of a checkpoint as version 1 wrote it. Never regenerate it."""
    stored = json.loads(Path(__file__).with_name("checkpoint_v1.json").read_text())
    write_pairs(tmp_path, "train", random_pairs(24, words=4))
    [(path, _), *_] = fit(hooks=["batch"], max_epochs=1)[1]
    torch.save(torch.load(path, weights_only=True) | stored["checkpoint"], path)
    resumed, _, runner = fit(path, data={"max_tokens": 40}, max_epochs=1)
    assert sorted(stored["seen"] + flat(epoch_of(resumed, 0))) == list(range(24))
    assert (
        runner.datamodule.source_vocab.decode(runner.datamodule.source_vocab.encode("W1")) == "w1"
    )
