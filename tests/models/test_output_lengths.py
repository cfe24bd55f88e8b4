"""An output has room for what training showed, and those that are cut short are counted."""

import pytest
import torch

from lit_batching import (
    AbstractiveDataModule,
    InflectionDataModule,
    Seq2SeqDataModule,
    TextGenDataModule,
)
from lit_batching.models import Inflector, Summariser, TextGenerator, Translator
from lit_batching.models.encoder_decoder import CachedDecoder
from tests.support import flat, train_py, trainer, write_lines, write_pairs

LONG = " ".join(["w"] * 120)


@pytest.fixture(autouse=True)
def endless(monkeypatch):
    """Decoders write the commonest token for as long as they may."""

    def step(self, tokens):
        log_probs = torch.full(
            (len(tokens), self.network.target_embedding.table.num_embeddings), -9.0
        )
        log_probs[:, 4] = 0
        return log_probs

    monkeypatch.setattr(CachedDecoder, "step", step)


def fitted(kind, data, **options):
    model = kind({name: len(vocab) for name, vocab in data.vocabs.items()}, width=8, **options)
    (run := trainer(max_steps=1)).fit(model, datamodule=data)
    return model, run


def lengths(model, data, **options):
    return [text.count("w") for text in flat(trainer().predict(model, data, **options))]


@pytest.mark.parametrize("task", ["seq2seq", "attributes", "sentences", "summaries", "inflection"])
def test_the_limit_follows_the_training_data_and_outputs_at_it_are_counted(tmp_path, caplog, task):
    target = LONG.replace(" ", "\t", 30) if task == "sentences" else LONG
    for split in ("train", "test"):
        write_pairs(tmp_path, split, [("a", target), ("b c", "w")])
    forms = write_lines(tmp_path / "forms.tsv", [f"a\t{'w' * 120}\tV", "b\tw\tV"])
    kind, data = {
        "seq2seq": (Translator, Seq2SeqDataModule(path=tmp_path, pack=True)),
        "attributes": (TextGenerator, TextGenDataModule(path=tmp_path, source_format="attributes")),
        "sentences": (TextGenerator, TextGenDataModule(path=tmp_path, target_format="sentences")),
        "summaries": (
            Summariser,
            AbstractiveDataModule(path=tmp_path, copy=False, max_length={"target": None}),
        ),
        "inflection": (Inflector, InflectionDataModule(train=forms, test=forms)),
    }[task]
    assert all(120 < n < 400 for n in lengths(fitted(kind, data)[0], data))
    assert "2 of 2 outputs reached the length limit" in caplog.text


def test_a_checkpoint_brings_its_limit(tmp_path):
    write_pairs(tmp_path, "train", [("a b c d e f g h i", "w w w w")])
    ask = write_lines(tmp_path / "ask.txt", ["a", "a " * 99])
    model, run = fitted(Translator, data := Seq2SeqDataModule(path=tmp_path, predict=ask))
    run.save_checkpoint(file := tmp_path / "model.ckpt")
    assert lengths(model, data) == [15, 110]
    fresh = Translator(**model.hparams)
    assert lengths(fresh, Seq2SeqDataModule(predict=ask), ckpt_path=file) == [15, 110]
    assert lengths(Translator.load_from_checkpoint(file), data) == [15, 110]


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({"length_ratio": 1, "length_margin": 0}, 3),
        ({"length_ratio": 0}, 10),
        ({"length_margin": 1}, 7),
    ],
)
def test_a_given_limit_wins(tmp_path, options, wanted):
    for split in ("train", "test"):
        write_pairs(tmp_path, split, [("a b", LONG)])
    data = Seq2SeqDataModule(path=tmp_path)
    assert lengths(fitted(Translator, data, **options)[0], data) == [wanted]


def test_the_command_line_predicts_with_a_checkpoints_limit(tmp_path):
    for split in ("train", "valid"):
        write_pairs(tmp_path, split, [("a b c", "w w w")])
    idle = "model.width=8", "model.learning_rate=0", "trainer.max_steps=1"
    train_py(tmp_path / "fit", f"data.path={tmp_path}", *idle)
    file = tmp_path / "fit/checkpoints/last.ckpt"
    checkpoint = torch.load(file)
    weights = checkpoint["state_dict"]  # made to write the commonest token for ever
    weights["network.decoder.norm.bias"][:] = weights["network.target_embedding.table.weight"][
        4
    ] = 9
    torch.save(checkpoint, file)
    ask = f"data.predict={write_lines(tmp_path / 'ask.txt', ['a'])}"
    done, _ = train_py(tmp_path / "predict", "stage=predict", f"ckpt_path={file}", ask)
    assert (tmp_path / "predict/predictions.txt").read_text().split() == ["w"] * 14
    assert "1 of 1 outputs reached" in done.stdout + done.stderr
