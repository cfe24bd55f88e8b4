"""One process: both namespaces, checkpoints' vocabularies, and moving batches to a device."""

import shutil
import threading

import lightning as L
import pytest
import pytorch_lightning as pl
import torch

from lit_batching import PredictionWriter, Seq2SeqDataModule
from lit_batching.fields.collator import Collator
from lit_batching.models import Translator
from tests.support import QUIET, Probe, flat, indices, needs_gpu, trainer, write_corpus, write_lines


@pytest.fixture
def folder(tmp_path):
    return write_corpus(tmp_path / "data")


def translator(data):
    return Translator({name: len(vocab) for name, vocab in data.vocabs.items()}, layers=1, width=32)


@pytest.mark.parametrize("namespace", [L.pytorch, pl])
def test_either_namespace_fits_resumes_and_predicts(folder, tmp_path, namespace):
    class Model(namespace.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer, self.seen, self.transfers = torch.nn.Linear(1, 1), [], 0

        def transfer_batch_to_device(self, batch, device, dataloader_idx):
            self.transfers += 1
            return batch.to(device)

        def training_step(self, batch, batch_idx):
            self.seen.append(batch.index.tolist())
            return self.layer.bias.sum() * batch.loss_scale

        def predict_step(self, batch, batch_idx):
            return batch.index

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    model, data = Model(), Seq2SeqDataModule(path=folder, max_tokens=64, predict_order="tight")
    first = namespace.Trainer(**QUIET, max_steps=5)
    first.fit(model, data)
    first.save_checkpoint(tmp_path / "5.ckpt", weights_only=False)
    second = namespace.Trainer(
        **QUIET, max_epochs=1, callbacks=[PredictionWriter(tmp_path / "out")]
    )
    second.fit(model, data, ckpt_path=tmp_path / "5.ckpt")
    assert model.seen == indices(data.train_dataloader()) and model.transfers == len(model.seen)
    second.predict(model, data)
    assert (tmp_path / "out").read_text().split() == list(map(str, range(17)))


def test_a_short_last_window_is_still_an_exact_mean(folder):
    class Scales(Probe):
        def training_step(self, batch, batch_idx):
            self.validations.append(batch.loss_scale * batch.num_tokens / 3)
            return super().training_step(batch, batch_idx)

    model = Scales()
    options = {"accumulate_grad_batches": 3, "limit_train_batches": 5, "limit_val_batches": 0}
    trainer(max_epochs=1, **options).fit(model, Seq2SeqDataModule(path=folder, max_tokens=64))
    assert [sum(model.validations[:3]), sum(model.validations[3:])] == pytest.approx([1, 1])


def test_training_needs_no_validation_split(folder):
    model = Probe()
    trainer(max_epochs=2).fit(model, Seq2SeqDataModule(train=folder / "train"))
    assert sorted(flat(rows for _, rows in model.seen)) == sorted([*range(120)] * 2)


def test_a_checkpoints_vocabularies_and_text_options_win_after_the_data_is_gone(folder, tmp_path):
    data = Seq2SeqDataModule(path=folder, lowercase=True, source_end=False, vocab_size=20)
    runner, vocab = trainer(max_steps=1), data.source_vocab
    runner.fit(translator(data), data)
    runner.save_checkpoint(tmp_path / "model.ckpt", weights_only=False)
    shutil.rmtree(folder)

    class Echo(Translator):
        def predict_step(self, batch, batch_idx):
            return batch.source.tolist()

    model = Echo.load_from_checkpoint(tmp_path / "model.ckpt", weights_only=True)
    new = Seq2SeqDataModule(predict=write_lines(tmp_path / "new.txt", [vocab.tokens[7].upper()]))
    assert trainer().predict(model, new, ckpt_path=tmp_path / "model.ckpt") == [[[7]]]
    assert new.source_vocab == vocab


@pytest.mark.parametrize("precision", ["bf16-mixed", "bf16-true"])
@pytest.mark.parametrize("accelerator", ["cpu", pytest.param("gpu", marks=needs_gpu)])
@pytest.mark.parametrize("options", [{}, {"pack": True}], ids=str)
def test_batches_work_in_bf16(folder, precision, accelerator, options):
    data = Seq2SeqDataModule(path=folder, max_tokens=256, **options)
    runner = trainer(precision=precision, accelerator=accelerator, max_epochs=1)
    runner.fit(model := translator(data), data)
    [scores] = runner.test(model, data, verbose=False)
    assert 1 < scores["test/loss"] < 10


def test_masks_are_made_on_the_batchs_device(folder):
    for options in ({"left_pad_source": True}, {"pack": True}):
        batch = next(iter(Seq2SeqDataModule(path=folder, **options).train_dataloader())).to("meta")
        assert batch.source_mask.is_meta and batch.target_mask.shape == batch.target_out.shape


def our_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("lit_batching")]


@pytest.mark.parametrize(
    "limits", [{}, {"limit_train_batches": 2, "limit_val_batches": 1}, {"max_steps": 3}]
)
def test_prefetching_changes_no_batch_and_leaves_no_thread(folder, limits):
    models = Probe(), Probe()
    for model, prefetch in zip(models, (0, 3), strict=True):
        runner = trainer(max_epochs=2, **limits)
        runner.fit(model, Seq2SeqDataModule(path=folder, max_tokens=64, prefetch=prefetch))
        assert not our_threads()
    assert models[0].seen == models[1].seen


@pytest.mark.parametrize("culprit", [(Collator, "collate"), (Probe, "summed_loss")])
def test_an_error_reaches_the_training_loop_and_ends_the_thread(folder, monkeypatch, culprit):
    monkeypatch.setattr(*culprit, lambda *_: 1 / 0)
    runner = trainer(max_epochs=1)
    with pytest.raises(ZeroDivisionError) as kept:  # whose traceback keeps every frame alive
        runner.fit(Probe(), Seq2SeqDataModule(path=folder, max_tokens=64, prefetch=2))
    assert kept.traceback and not our_threads()


@needs_gpu
@pytest.mark.parametrize("options", [{}, {"pack": True}, {"copy": True, "vocab_size": 20}], ids=str)
def test_on_cuda_batches_arrive_pinned_and_the_step_never_waits_for_the_host(folder, options):
    class Strict(Translator):
        def on_before_batch_transfer(self, batch, dataloader_idx):
            assert batch.source.is_pinned() and batch.source_lengths.is_pinned() and our_threads()
            assert not batch.source_packing or batch.source_packing.positions.is_pinned()
            torch.cuda.set_sync_debug_mode("error" if self.global_step else "default")
            return batch

        def on_after_backward(self):
            torch.cuda.set_sync_debug_mode("default")

    data = Seq2SeqDataModule(path=folder, max_tokens=64, **options)
    model = Strict(translator(data).hparams.vocab_sizes, width=32, copy=data.copy)
    runner = trainer(accelerator="gpu", precision="bf16-mixed", max_steps=8, limit_val_batches=0)
    try:
        runner.fit(model, data)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert runner.global_step == 8 and not our_threads()


def test_a_bare_loader_under_a_trainer_says_what_it_cannot_do(folder):
    with pytest.warns(UserWarning, match="Pass the DataModule"):
        trainer(max_steps=1).fit(Probe(), Seq2SeqDataModule(path=folder).train_dataloader())


def test_evaluating_a_checkpoint_puts_no_length_limit_on_a_later_fit(folder, tmp_path):
    runner = trainer(max_steps=1)
    runner.fit(Probe(), Seq2SeqDataModule(path=folder, max_tokens=8))
    runner.save_checkpoint(tmp_path / "small.ckpt", weights_only=False)
    data = Seq2SeqDataModule(path=folder)
    trainer().validate(Probe(), data, ckpt_path=tmp_path / "small.ckpt")
    assert len(flat(indices(data.train_dataloader()))) == 120
