"""`max_tokens="auto"` with each kind of step that Lightning allows."""

import pytest
import torch
from lightning.pytorch import LightningModule

from lit_batching import DataError, MixtureDataModule, Seq2SeqDataModule, find_max_tokens
from tests.support import trainer, write_corpus, write_pairs

MEMORY = 300


class Model(LightningModule):
    def __init__(self):
        super().__init__()
        self.first, self.second = (torch.nn.Parameter(torch.ones(2)) for _ in range(2))

    def loss(self, ids):
        if ids.numel() > MEMORY:
            raise torch.OutOfMemoryError
        self.log_dict({"cells": float(ids.numel())}, batch_size=1)
        return (self.first * self.second - ids.float().mean()).square().sum()

    def training_step(self, batch):
        return self.loss(batch.source)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


class Skips(Model):
    def training_step(self, batch, number):
        return {"loss": self.loss(batch.source)} if number else None


class Transfers(Model):
    def on_before_batch_transfer(self, batch, dataloader_idx):
        return {"ids": batch.source} if self.trainer.training else batch

    def transfer_batch_to_device(self, batch, device, dataloader_idx):
        return [batch["ids"].to(device)] if self.trainer.training else batch

    def on_after_batch_transfer(self, batch, dataloader_idx):
        return batch[0] if self.trainer.training else batch

    def training_step(self, batch):
        return self.loss(batch)

    def validation_step(self, batch):
        pass


class Manual(Model):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False

    def training_step(self, batch):
        optimizer = self.optimizers()
        optimizer.zero_grad()
        self.manual_backward(self.loss(batch.source))
        self.clip_gradients(optimizer, 1.0)
        optimizer.step()
        self.lr_schedulers().step()
        self.first.data.add_(self.first.grad, alpha=-0.01)

    def configure_optimizers(self):
        adam = torch.optim.Adam(self.parameters())
        return [adam], [torch.optim.lr_scheduler.ExponentialLR(adam, 0.9)]


class CountsSteps(Manual):
    def configure_optimizers(self):
        assert self.trainer.estimated_stepping_batches
        return super().configure_optimizers()


class TwoOptimizers(Manual):
    def training_step(self, batch):
        for optimizer in self.optimizers():
            with self.toggled_optimizer(optimizer):
                optimizer.step(lambda: self.manual_backward(self.loss(batch.source)))
                optimizer.zero_grad()

    def configure_optimizers(self):
        return [torch.optim.Adam([weight]) for weight in self.parameters()]


class Iterates(Model):
    def training_step(self, dataloader_iter):
        return self.loss(next(dataloader_iter)[0].source)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "kind", [Model, Skips, Transfers, Manual, CountsSteps, TwoOptimizers, Iterates]
)
def test_the_run_equals_one_that_was_given_the_budget(tmp_path, kind):
    def fit(max_tokens):
        data = Seq2SeqDataModule(path=write_corpus(tmp_path), max_tokens=max_tokens)
        (runner := trainer(max_steps=3, num_sanity_val_steps=1)).fit(model := kind(), data)
        states = [optimizer.state_dict()["state"] for optimizer in runner.optimizers]
        return data.feed.budget, (model.state_dict(), states)

    budget, found = fit("auto")
    assert 0.8 * MEMORY < budget <= MEMORY
    torch.testing.assert_close(found, fit(budget)[1], rtol=0, atol=0)


def test_a_data_modules_transfer_hook_runs_too(tmp_path):
    class Doubles(Seq2SeqDataModule):
        def on_after_batch_transfer(self, batch, dataloader_idx):
            batch.source = batch.source.repeat(2, 1)
            return batch

    data = Doubles(path=write_corpus(tmp_path), max_tokens="auto")
    trainer(max_epochs=1, limit_val_batches=0).fit(Model(), data)
    assert 0.4 * MEMORY < data.feed.budget <= MEMORY / 2


def test_a_manual_step_needs_no_trainer(tmp_path):
    budget = find_max_tokens(model := Manual(), Seq2SeqDataModule(path=write_corpus(tmp_path)))
    assert 0.8 * MEMORY < budget <= MEMORY
    assert model.first.tolist() == [1, 1] and model.first.grad is None


def test_a_step_that_cannot_be_tried_is_refused_with_the_fix(tmp_path):
    class Late(Model):
        def on_train_start(self):
            self.scale = 2

        def training_step(self, batch):
            return self.scale * self.loss(batch.source)

    data = Seq2SeqDataModule(path=write_corpus(tmp_path), max_tokens="auto")
    with pytest.raises(DataError, match=r"'scale'.*on_fit_start"):
        trainer(max_epochs=1, limit_val_batches=0).fit(Late(), data)


def test_packs_of_upsampled_long_examples_fit(tmp_path):
    class Attends(Model):
        def training_step(self, batch):
            if batch.source_lengths.square().sum() > 5000:
                raise torch.OutOfMemoryError
            return self.first.sum()

    write_pairs(tmp_path / "short", "train", [("a", "b")] * 500)
    write_pairs(tmp_path / "long", "train", [("a " * 39, "b")])
    data = MixtureDataModule(path=tmp_path, upsample={"long": 200}, pack=True, max_tokens="auto")
    trainer(max_epochs=1, limit_val_batches=0).fit(Attends(), data)
    assert 120 <= data.feed.budget < 160
