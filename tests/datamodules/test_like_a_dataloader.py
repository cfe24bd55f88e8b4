"""What works with a DataLoader under a Trainer works with our loaders, in one process."""

import lightning as L
import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping, GradientAccumulationScheduler
from lightning.pytorch.cli import LightningCLI
from lightning.pytorch.strategies import SingleDeviceStrategy
from lightning.pytorch.tuner import Tuner

from lit_batching import DataError, Seq2SeqDataModule, TokenBudgetSampler, log_mean
from tests.support import QUIET, Probe, SaveEverywhere, flat, indices, trainer, write_corpus

EXAMPLES = 40


@pytest.fixture
def data(tmp_path):
    folder = write_corpus(tmp_path / "data", train=EXAMPLES, valid=3)
    return lambda **options: Seq2SeqDataModule(path=folder, **{"max_tokens": 64, **options})


def fitted(model, data, checkpoint=None, **options):
    trainer(**{"max_epochs": 3, **options}).fit(model, data, ckpt_path=checkpoint)
    return model


@pytest.mark.parametrize(
    "hook", ["on_train_start", "on_train_epoch_start", "on_train_batch_end", "on_train_epoch_end"]
)
def test_a_look_at_the_trainers_loader_changes_nothing(data, tmp_path, hook):
    def look(self, *_):
        assert len(next(iter(self.trainer.train_dataloader)).index)
        assert sorted(flat(indices(self.trainer.train_dataloader))) == list(range(EXAMPLES))

    curious, saver = type("Curious", (Probe,), {hook: look}), SaveEverywhere(tmp_path, ["batch"])
    unbroken = fitted(Probe(), data()).seen
    assert fitted(curious(), data(), callbacks=[saver]).seen == unbroken
    assert fitted(curious(), data(), saver.saved[2][0]).seen == unbroken[3:]


@pytest.mark.parametrize("batches", [1, 3])
@pytest.mark.parametrize("options", [{}, {"pack": True}, {"batch_size": 4}], ids=str)
def test_overfit_batches_are_the_same_in_every_epoch(data, batches, options):
    seen = [rows for _, rows in fitted(Probe(), data(**options), overfit_batches=batches).seen]
    assert seen == seen[:batches] * 3


class ByHand(Probe):
    """Its loss is one for each target, so that an exact mean has a gradient of 1."""

    def __init__(self):
        super().__init__()
        self.automatic_optimization, self.gradients = False, []

    def training_step(self, batch, batch_idx):
        self.manual_backward(self.weight[0] * batch.num_tokens * batch.loss_scale)
        if (batch_idx + 1) % 4 == 0:
            self.gradients.append(self.weight.grad[0].item())
            self.optimizers().step()
            self.optimizers().zero_grad()


def test_manual_optimisation_accumulates_as_the_datamodule_says(data):
    gradients = fitted(ByHand(), data(accumulate_grad_batches=4)).gradients
    assert gradients == pytest.approx([1] * len(gradients)) and len(gradients) >= 6
    with pytest.raises(DataError, match="accumulate_grad_batches"):
        fitted(ByHand(), data(tokens_per_update=256))


@pytest.mark.parametrize("options", [{"accumulate_grad_batches": 2}, {"tokens_per_update": 128}])
def test_a_datamodules_accumulation_acts_or_is_refused(data, options):
    expected = fitted(Probe(), data(), accumulate_grad_batches=2).weight
    assert torch.equal(fitted(Probe(), data(**options)).weight, expected)
    assert torch.equal(fitted(Probe(), data(**options), accumulate_grad_batches=2).weight, expected)
    scheduled = {"callbacks": [GradientAccumulationScheduler({0: 4})]}
    for theirs in ({"accumulate_grad_batches": 8}, scheduled):
        with pytest.raises(DataError, match="not both"):
            fitted(Probe(), data(**options), **theirs)
    with pytest.raises(DataError, match="Pass the DataModule"):
        trainer(max_steps=1).fit(Probe(), data(**options).train_dataloader())


def test_one_datamodules_accumulation_does_not_bind_the_next(data):
    runner, accumulations = trainer(max_epochs=0), []
    for tokens in (128, 256, None):
        runner.fit(Probe(), data(tokens_per_update=tokens))
        accumulations.append(runner.accumulate_grad_batches)
    assert accumulations == [2, 4, 1]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"pack": True, "order": "fairseq"}, "order"),
        ({"pack": True, "order": "pool"}, "order"),
        ({"pack": True, "batch_size_multiple": 8}, "batch_size_multiple"),
        ({"pool_size": 10}, "pool_size"),
        ({"tokens_per_update": 128, "accumulate_grad_batches": 4}, "accumulate_grad_batches"),
        ({"rank": 1, "num_replicas": 2}, "num_replicas"),
    ],
    ids=str,
)
def test_a_batching_option_that_would_do_nothing_is_refused(data, options, named):
    with pytest.raises(DataError, match=f"`{named}` out"):
        fitted(Probe(), data(**options))


class FromIterator(Probe):
    def training_step(self, dataloader_iter):
        return super().training_step(next(dataloader_iter)[0], 0)


def test_a_step_that_takes_the_iterator_gets_every_batch_and_resumes(data, tmp_path):
    unbroken, saver = fitted(Probe(), data()), SaveEverywhere(tmp_path, ["batch"])
    assert fitted(FromIterator(), data(), callbacks=[saver]).seen == unbroken.seen
    for path, steps in saver.saved[1:12:3]:
        assert fitted(FromIterator(), data(), path).seen == unbroken.seen[steps:]


class Plateaus(Probe):
    """Its validation loss never improves, so each step of the scheduler halves the rate."""

    def __init__(self, interval="epoch"):
        super().__init__()
        self.interval = interval

    def training_step(self, batch, batch_idx):
        self.log("constant", 1.0, batch_size=1)
        return super().training_step(batch, batch_idx)

    def validation_step(self, batch, batch_idx):
        log_mean(self, "val/loss", len(batch.index), len(batch.index))

    def on_validation_end(self):
        self.validations.append(self.trainer.fit_loop.total_batch_idx + 1)

    def configure_optimizers(self):
        sgd = super().configure_optimizers()
        plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(sgd, factor=0.9, patience=0)
        monitor = "val/loss" if self.interval == "epoch" else "constant"
        return [sgd], [{"scheduler": plateau, "monitor": monitor, "interval": self.interval}]


@pytest.mark.parametrize(
    ("interval", "options"),
    [
        ("epoch", {}),
        ("epoch", {"max_steps": 100, "val_check_interval": 3}),
        ("step", {"val_check_interval": 5, "check_val_every_n_epoch": None}),
    ],
    ids=str,
)
def test_every_checkpoint_resumes_to_the_same_validations_and_rates(
    data, tmp_path, interval, options
):
    saver = SaveEverywhere(tmp_path)
    unbroken = fitted(Plateaus(interval), data(), callbacks=[saver], **options)
    for path, steps in saver.saved:
        resumed = fitted(Plateaus(interval), data(), path, **options)
        first = steps if path.name.startswith("batch") else steps + 1
        assert resumed.validations == [n for n in unbroken.validations if n >= first], path.name
        assert torch.equal(resumed.weight, unbroken.weight), path.name


def test_early_stopping_sees_the_validation_that_a_checkpoint_came_before(data, tmp_path):
    def run(checkpoint=None, *savers):
        callbacks = [EarlyStopping("val/loss", patience=2), *savers]
        return fitted(Plateaus(), data(), checkpoint, callbacks=callbacks, max_epochs=9)

    unbroken = run(None, saver := SaveEverywhere(tmp_path, ["batch"]))
    assert len(unbroken.validations) == 3
    assert torch.equal(run(saver.saved[unbroken.validations[1] - 1][0]).weight, unbroken.weight)


def test_a_scheduled_accumulation_holds_in_a_resumed_epoch(data, tmp_path):
    def run(checkpoint=None, *savers):
        callbacks = [GradientAccumulationScheduler({0: 4, 1: 2}), *savers]
        return fitted(Probe(), data(), checkpoint, callbacks=callbacks)

    unbroken = run(None, saver := SaveEverywhere(tmp_path))
    for path, _ in saver.saved[::2]:
        assert torch.equal(run(path).weight, unbroken.weight), path.name


@pytest.mark.parametrize("first_stop", [3, 8, 11])
def test_a_second_fit_finishes_the_epoch_in_which_the_first_stopped(data, first_stop):
    unbroken = fitted(Probe(), data(), max_steps=20)
    model, runner = Probe(), trainer(max_steps=first_stop)
    runner.fit(model, data())
    runner.fit_loop.epoch_loop.max_steps = 20
    runner.fit(model, data())
    assert model.seen == unbroken.seen


def test_finding_a_learning_rate_leaves_the_epoch_whole(data, tmp_path):
    model, module, runner = Probe(), data(), trainer(max_epochs=3, default_root_dir=tmp_path)
    model.lr = 0.1
    Tuner(runner).lr_find(model, datamodule=module, num_training=5, update_attr=False)
    model.seen = []
    runner.fit(model, module)
    assert model.seen == fitted(Probe(), data()).seen


def test_a_loop_that_draws_exactly_the_length_gets_a_new_order_each_pass(data):
    for make in (data().train_dataloader, lambda: TokenBudgetSampler(sizes=[3] * 50, max_tokens=9)):
        counted, exhausted = make(), make()
        passes = [[next(each) for _ in range(len(counted))] for each in map(iter, [counted] * 3)]
        assert repr(passes) == repr([list(exhausted) for _ in range(3)])
        assert len(set(map(repr, passes))) == 3


def test_deepspeed_is_refused_before_it_starts(data):
    class DeepSpeedStrategy(SingleDeviceStrategy):
        """Stands in for Lightning's, which needs a GPU."""

    model = Probe()
    with pytest.raises(DataError, match="ModelParallelStrategy"):
        fitted(model, data(), strategy=DeepSpeedStrategy())
    assert not model.seen


class Mine(Seq2SeqDataModule):
    def __init__(self, folder: str, budget: int = 64):
        super().__init__(path=folder, max_tokens=budget)
        self.save_hyperparameters()


def test_a_subclass_saves_its_own_arguments(data, tmp_path):
    arguments, runner = {"folder": str(data().path), "budget": 32}, trainer(max_steps=1)
    runner.fit(Probe(), mine := Mine(**arguments))
    runner.save_checkpoint(tmp_path / "mine.ckpt", weights_only=False)
    assert dict(mine.hparams) == arguments
    assert Mine.load_from_checkpoint(tmp_path / "mine.ckpt", weights_only=True).max_tokens == 32


@pytest.mark.parametrize("kind", [Seq2SeqDataModule, None])
def test_lightning_cli_builds_a_datamodule(data, kind):
    options = {"path": data().path / "train", "val_size": 10, "test_size": 0.25, "max_tokens": 64}
    chosen = [] if kind else ["--data=lit_batching.Seq2SeqDataModule"]
    arguments = [*chosen, *(f"--data.{name}={value}" for name, value in options.items())]
    cli = LightningCLI(
        Probe,
        kind,
        args=arguments,
        run=False,
        trainer_defaults=QUIET | {"max_epochs": 1},
        save_config_callback=None,
        seed_everything_default=False,
    )
    cli.trainer.fit(cli.model, cli.datamodule)
    assert isinstance(cli.datamodule, L.LightningDataModule)
    assert len(flat(rows for _, rows in cli.model.seen)) == EXAMPLES - 20


def test_the_tuner_may_change_a_frozen_batch_size(tmp_path):
    module = Seq2SeqDataModule(path=write_corpus(tmp_path), batch_size=2)
    runner = trainer(default_root_dir=tmp_path, max_epochs=1)
    found = Tuner(runner).scale_batch_size(Probe(), datamodule=module, max_trials=3)
    assert max(len(batch.index) for batch in module.train_dataloader()) == found > 2
