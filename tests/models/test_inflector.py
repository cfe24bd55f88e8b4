"""Inflection's reference model: it learns, scores and writes as the shared task does."""

import pytest
import torch
from hydra import compose, initialize_config_dir

from lit_batching import InflectionDataModule, PredictionWriter
from lit_batching.cli.main import CONF
from lit_batching.models.inflector import Inflector
from tests.support import train_py, trainer, write_lines
from tests.tasks.inflection_support import write_language


def sizes(data):
    return {name: len(vocab) for name, vocab in data.vocabs.items()}


class Scripted(Inflector):
    """Decodes row i as `script[i]`, in which `?` is outside the vocabulary."""

    script = ()

    def generate(self, batch):
        vocab = self.data.target_vocab
        rows = [torch.tensor(vocab.encode(self.script[i]), dtype=torch.int64) for i in batch.index]
        return torch.nn.utils.rnn.pad_sequence(rows, True, vocab.pad_id)


def scripted(data, *script):
    model = Scripted(sizes(data))
    model.script = script
    return model


def test_scores_are_exact_match_and_mean_edit_distance_on_raw_forms(tmp_path):
    train = [("ab", "ab @@▁", "V")]
    test = [("a", "a@@ b▁", "V"), ("b", "abab", "V"), ("ab", "ax", "V;N"), ("a", "b", "N")]
    data = InflectionDataModule(
        path=write_language(tmp_path, "aaa", train, test, test), batch_size=3
    )
    model = scripted(data, "a@@ b▁", "baba", "a?", "")
    file = tmp_path / "out.txt"
    (scores,) = trainer(callbacks=[PredictionWriter(file)]).test(model, data, verbose=False)
    assert (scores["test/accuracy"], scores["test/levenshtein"]) == (1 / 4, (0 + 2 + 1 + 1) / 4)
    assert file.read_text("utf-8") == "a\ta@@ b▁\tV\nb\tbaba\tV\nab\tab\tV;N\na\t\tN\n"
    assert trainer().validate(model, data, verbose=False)[0]["val/accuracy"] == 1 / 4


def test_predictions_carry_unseen_characters_over_and_keep_the_input_columns(tmp_path):
    for language in ("aaa", "bbb"):
        write_language(tmp_path, language, [("ab", "ab", "V")])
    file = write_lines(tmp_path / "ask", ["ßaø\tV;NEW", "", "aß\tV", "ab\tV"])
    data = InflectionDataModule(path=tmp_path, language="bbb", language_tag=True, predict=file)
    (rows,) = trainer().predict(scripted(data, "bb?a?", "a", "a?a?", "b??"), data)
    assert rows == ["ßaø\tbbßaø\tV;NEW", "", "aß\taßaß\tV", "ab\tbb\tV"]


@pytest.mark.parametrize(("copy", "epochs"), [(False, 9), (True, 4)])
def test_the_toy_corpus_is_learnt_and_unseen_characters_survive(tmp_path, copy, epochs):
    small = {"width": 64, "feed_forward": 128, "dropout": 0, "warmup_steps": 100}
    options = [f"model.{name}={value}" for name, value in small.items()]
    options += [f"trainer.max_epochs={epochs}", f"data.copy={copy}"]
    _, metrics = train_py(tmp_path, "data=inflection", *options)
    assert metrics["test/accuracy"] > 0.8

    gold = (tmp_path / "toy/GOLD-TEST/toy.tst").read_text("utf-8").splitlines()
    gold = [line.replace("k", "ж") for line in gold if line.count("k") == 2]
    data = InflectionDataModule(predict=write_lines(tmp_path / "ask", gold), copy=copy)
    checkpoint = tmp_path / "checkpoints/best.ckpt"
    model = Inflector.load_from_checkpoint(checkpoint, map_location="cpu")
    (rows,) = trainer().predict(model, data, ckpt_path=checkpoint, weights_only=True)
    assert sum(map(str.__eq__, rows, gold)) > 0.6 * len(gold)


def test_the_experiment_holds_the_published_recipe():
    with initialize_config_dir(str(CONF), version_base="1.3"):
        config = compose("config", ["experiment=sigmorphon2020"])
    model = config.model
    assert model._target_.endswith("Inflector")
    assert config.data._target_.endswith("InflectionDataModule")
    assert (model.layers, model.width, model.feed_forward, model.heads) == (4, 256, 1024, 4)
    assert (model.dropout, model.learning_rate, model.warmup_steps) == (0.3, 0.001, 4000)
    assert (config.data.batch_size, config.trainer.max_steps) == (400, 20000)
