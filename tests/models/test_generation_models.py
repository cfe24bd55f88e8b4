"""The reference models for language modelling and text generation."""

import math
import random

import pytest
import torch

from lit_batching import LanguageModelDataModule, PredictionWriter, TextGenDataModule
from lit_batching.models.language_model import LanguageModel
from lit_batching.models.text_generator import TextGenerator
from tests.support import random_pairs, sentence, train_py, trainer, write_lines, write_pairs

SMALL = {"layers": 1, "width": 32, "heads": 2, "feed_forward": 64, "dropout": 0.0}
QUICK = {**SMALL, "learning_rate": 0.01, "warmup_steps": 10}


def model_for(kind, data, **options):
    torch.manual_seed(0)
    return kind({name: len(vocab) for name, vocab in data.vocabs.items()}, **QUICK, **options)


def test_the_packed_loss_and_gradient_equal_the_padded_ones(tmp_path):
    rng = random.Random(0)
    file = write_lines(tmp_path / "text.txt", [sentence(rng, longest=40) for _ in range(30)])
    results = []
    for pack in (False, True):
        data = LanguageModelDataModule(train=file, pack=pack, max_tokens=100, max_length=25)
        model = model_for(LanguageModel, data).double()
        loss = sum(map(model.summed_loss, data.train_dataloader()))
        results.append((loss, torch.autograd.grad(loss, list(model.parameters()))))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("pack", [False, True])
@pytest.mark.parametrize("task", ["lm", "textgen"])
def test_fixed_shapes_change_no_loss(tmp_path, task, pack):
    write_pairs(tmp_path, "train", random_pairs(80))
    module = LanguageModelDataModule if task == "lm" else TextGenDataModule
    free, fixed = (module(path=tmp_path, max_tokens=64, pack=pack, max_shapes=k) for k in (None, 2))
    model = model_for(LanguageModel if task == "lm" else TextGenerator, free).double()
    model.trainer = trainer()
    model.trainer.datamodule = free
    losses = [sum(map(model.summed_loss, data.train_dataloader())) for data in (free, fixed)]
    torch.testing.assert_close(*losses)
    assert len({(len(b.index), b.target_in.shape) for b in fixed.train_dataloader()}) <= 2


def test_perplexity_is_that_of_the_whole_split(tmp_path):
    file = write_lines(tmp_path / "text.txt", ["a", "b a b a b a b b b", "a a a"])
    data = LanguageModelDataModule(train=file, val=file, batch_size=1)
    model = model_for(LanguageModel, data)
    total = sum(model.summed_loss(batch).item() for batch in data.val_dataloader())
    (metrics,) = trainer().validate(model, datamodule=data, verbose=False)
    assert metrics["val/perplexity"] == pytest.approx(math.exp(total / 16))


@pytest.mark.parametrize("pack", [False, True])
def test_the_language_model_continues_each_line_from_its_last_part(tmp_path, pack):
    train = write_lines(tmp_path / "train.txt", ["a b c d e"] * 30 + ["v w x"] * 10)
    prompts = write_lines(tmp_path / "prompts.txt", ["a b", "", "v", "a b c d e a b c v w"])
    data = LanguageModelDataModule(
        train=train, predict=prompts, pack=pack, max_tokens=32, max_length=9
    )
    model, writer = model_for(LanguageModel, data, beam=2), PredictionWriter(tmp_path / "out.txt")
    trainer(max_steps=50).fit(model, datamodule=data)
    trainer(callbacks=[writer]).predict(model, datamodule=data)
    first, unprompted, *rest = writer.path.read_text().splitlines()
    assert [first, *rest] == ["c d e", "w x", "x"]
    assert unprompted in ("a b c d e", "v w x")


@pytest.mark.parametrize(
    ("source_format", "source"),
    [
        ("text", "{} {}"),
        ("sentences", "x {}\t{}"),
        ("attributes", "{}\t{}"),
        ("records", "one[{}], other[{}]"),
    ],
)
def test_the_generator_reads_every_source_and_writes_sentences(tmp_path, source_format, source):
    pairs = [(source.format(a, b), f"it is {a} .\tnot {b} at all") for a in "abc" for b in "de"]
    write_pairs(tmp_path, "train", pairs * 4)
    write_pairs(tmp_path, "test", pairs)
    formats = {"source_format": source_format, "target_format": "sentences"}
    data = TextGenDataModule(
        path=tmp_path, share_vocab=formats["source_format"] != "attributes", **formats
    )
    model = model_for(TextGenerator, data, share_embeddings=data.share_vocab)
    writer = PredictionWriter(tmp_path / "out.txt")
    run = trainer(max_steps=70, callbacks=[writer], default_root_dir=tmp_path)
    run.fit(model, datamodule=data)
    assert run.test(model, datamodule=data, verbose=False)[0]["test/bleu"] == pytest.approx(100)
    assert writer.path.read_text().splitlines() == [t.replace("\t", " \t ") for _, t in pairs]


def test_bleu_uses_every_reference(tmp_path):
    write_pairs(tmp_path, "train", [("s", "a b c d e"), ("t", "v w x y z")])
    write_pairs(tmp_path, "test", [("s", "no"), ("t", "v w x y z"), ("s", "a b c d e")])
    data = TextGenDataModule(path=tmp_path, group_references=True)
    model, run = model_for(TextGenerator, data), trainer(max_steps=40, default_root_dir=tmp_path)
    run.fit(model, datamodule=data)
    assert run.test(model, datamodule=data, verbose=False)[0]["test/bleu"] == pytest.approx(100)


def test_every_reply_of_a_dialogue_is_scored_and_written(tmp_path):
    file = write_lines(tmp_path / "talk.txt", ["hi __eou__ a b c d __eou__ w x y z"])
    data = TextGenDataModule(train=file, test=file, source_format="dialogue")
    model, writer = model_for(TextGenerator, data), PredictionWriter(tmp_path / "out.txt")
    run = trainer(max_steps=40, callbacks=[writer], default_root_dir=tmp_path)
    run.fit(model, datamodule=data)
    assert run.test(model, datamodule=data, verbose=False)[0]["test/bleu"] == pytest.approx(100)
    assert writer.path.read_text() == "a b c d\tw x y z\n"


@pytest.mark.parametrize(
    ("task", "metric", "low", "high"),
    [("lm", "test/perplexity", 1, 3), ("textgen", "test/bleu", 80, 101)],
)
def test_the_command_line_learns_the_toy_corpus(tmp_path, task, metric, low, high):
    small = [f"model.{name}={value}" for name, value in QUICK.items()]
    _, metrics = train_py(tmp_path, f"data={task}", "trainer.max_epochs=4", *small)
    assert low < metrics[metric] < high
