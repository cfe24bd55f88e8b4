"""Shards are cached apart and served as one, and no split's names leak into another's."""

import json

import pyarrow as pa
import pytest

import lit_batching as lb
from lit_batching.corpus import shard
from lit_batching.store import ragged
from tests.contract.test_options import outcome
from tests.support import (
    Probe,
    decoded_pairs,
    random_pairs,
    train_py,
    trainer,
    write_corpus,
    write_lines,
    write_pairs,
)
from tests.tasks.inflection_support import random_rows, write_language
from tests.tasks.summaries import random_documents, write_documents


def write_shards(folder, pairs, size):
    for start in range(0, len(pairs), size):
        write_pairs(folder, f"train{start // size}", pairs[start : start + size])
    return folder


@pytest.mark.parametrize("most_copied", [0, 1 << 24], ids=["mapped", "copied"])
@pytest.mark.parametrize("most_shards", [4, 512])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"pack": True},
        {"left_pad_source": True, "raw_text": True},
        {"copy": True, "vocab_size": 50},
    ],
    ids=str,
)
def test_shards_give_the_batches_of_one_file(
    tmp_path, monkeypatch, most_copied, most_shards, options
):
    monkeypatch.setattr(ragged, "MOST_COPIED", most_copied)
    monkeypatch.setattr(shard, "MOST_SHARDS", most_shards)
    pairs = [("", "")] * 7 + random_pairs(100, words=300)
    folders = (
        write_pairs(tmp_path / "one", "train", pairs),
        write_shards(tmp_path / "many", pairs, 7),
    )
    whole, sharded = (
        outcome(
            lb.Seq2SeqDataModule(path=folder, val_size=9, max_tokens=64, **options),
            ["train", "val"],
        )
        for folder in folders
    )
    assert whole == sharded and len(whole[0]["train"]) > 9


def test_a_new_or_edited_file_is_the_only_one_encoded_again(tmp_path):
    cache, pairs = lb.Cache(tmp_path / "cache"), random_pairs(60)
    corpora = {
        "a": write_shards(tmp_path / "a", pairs, 10),
        "b": write_pairs(tmp_path / "b", "train", pairs),
    }

    def built():
        before = {entry.key for entry in cache.entries()}
        served = decoded_pairs(lb.Seq2SeqDataModule(corpora=corpora, cache_dir=cache.folder))
        new = [entry.sources for entry in cache.entries() if entry.key not in before]
        return sorted(file for files in new for file in files), served

    assert len(built()[0]) == 14
    write_pairs(tmp_path / "a", "train6", [("new", "neu")])
    files, served = built()
    assert files == [str(tmp_path / f"a/train6.{side}") for side in ("src", "tgt")]
    assert served == [*pairs, ("new", "neu"), *pairs]
    write_lines(tmp_path / "b/train.tgt", ["edited"] * 60)
    assert built()[0] == [str(tmp_path / "b/train.tgt")]


@pytest.mark.parametrize("names", [{}, {"source": "src", "target": "tgt"}], ids=str)
def test_a_table_is_tested_beside_training_files_that_go_by_suffix(tmp_path, names):
    table = write_lines(tmp_path / "t.csv", ["source,target", "w1 w2,w3"])
    data = lb.Seq2SeqDataModule(path=write_corpus(tmp_path / "data"), test=table, **names)
    data.setup("fit")
    assert decoded_pairs(data, "test") == [("w1 w2", "w3")]


class Echo(Probe):
    def predict_step(self, batch, batch_idx):
        return list(map(self.trainer.datamodule.source_vocab.decode, batch.source))


def predicted(trained_on, data, folder):
    (runner := trainer(max_steps=1)).fit(Echo(), trained_on)
    runner.save_checkpoint(folder / "model.ckpt")
    batches = trainer().predict(Echo(), data, ckpt_path=folder / "model.ckpt")
    return [text for batch in batches for text in batch]


@pytest.mark.parametrize("column", ["source", "es"])
def test_a_checkpoint_predicts_from_a_table_by_either_name(tmp_path, column):
    write_pairs(tmp_path, "train", random_pairs(50), ("es", "nah"))
    trained = lb.Seq2SeqDataModule(path=tmp_path, source="es", tokenizer="bpe", vocab_size=30)
    data = lb.Seq2SeqDataModule(predict=pa.table({column: ["w1 w2"]}))
    assert predicted(trained, data, tmp_path) == ["w1 w2"]


def test_a_checkpoint_brings_back_what_shapes_the_models_input(tmp_path):
    write_documents(tmp_path, random_documents(20, 0), "train")
    trained = lb.AbstractiveDataModule(path=tmp_path, unit="sentence", max_length={"source": 2})
    file = write_lines(tmp_path / "new.jsonl", [json.dumps({"source": ["w1 w2 w3", "w4"]})])
    data = lb.AbstractiveDataModule(predict=file)
    assert predicted(trained, data, tmp_path) == ["w1 w2", "w4"]
    assert (data.unit, data.task.unit) == ("document", "sentence")


def test_a_glob_that_takes_in_the_test_file_is_refused(tmp_path):
    write_corpus(tmp_path)
    data = lb.LanguageModelDataModule(train=f"{tmp_path}/*.tgt", test=tmp_path / "test.tgt")
    with pytest.raises(lb.DataError, match=r"test\.tgt is in the training data and in `test`"):
        data.setup("fit")


def test_dialogues_that_open_alike_are_carved_together(tmp_path):
    lines = [f"hello {i % 20} __eou__ hi __eou__ bye {i}" for i in range(100)]
    file = write_lines(tmp_path / "all.txt", lines)
    data = lb.TextGenDataModule(train=file, source_format="dialogue", test_size=30)
    train, test = (
        {text for batch in loader for text in batch.source_text}
        for loader in (data.train_dataloader(), data.test_dataloader())
    )
    assert len(test) == 12 and not train & test


def test_datasets_of_your_own_mix():
    corpora = {"a": {"train": [[1]] * 30, "val": [[1]] * 3}, "b": [[2, 2]] * 10}
    data = lb.TokenBudgetDataModule(
        corpora=corpora, upsample={"b": 3}, sizes=len, collate_fn=list, max_tokens=16
    )
    served = [
        (data.corpus_names[corpus], example[0])
        for batch in data.train_dataloader()
        for corpus, example in zip(batch.corpus, batch.data, strict=True)
    ]
    assert sorted(served) == [("a", 1)] * 30 + [("b", 2)] * 30
    assert [batch.corpus.tolist() for batch in data.val_dataloader()] == [[0, 0, 0]]


def test_languages_mix_and_are_tagged_and_a_prediction_must_name_one(tmp_path):
    for seed, language in enumerate(["aaa", "bbb"]):
        rows = random_rows(40, seed)
        write_language(tmp_path, language, rows[: 9 + 27 * seed], rows[36:], rows[36:])
    options = {"path": tmp_path, "language": "all", "temperature": 2}
    assert lb.InflectionDataModule(**options).shares() == pytest.approx(
        {"aaa": 1 / 3, "bbb": 2 / 3}
    )
    options["predict"] = write_lines(tmp_path / "ask.txt", ["go\tV"])
    with pytest.raises(lb.DataError, match="Set predict_corpus"):
        lb.InflectionDataModule(**options).predict_dataloader()
    data = lb.InflectionDataModule(**options, predict_corpus="bbb")
    [batch] = data.predict_dataloader()
    assert "LANG=bbb" in data.source_vocab.decode(batch.source[0])


@pytest.mark.parametrize("way", ["data.path={0}", "data.corpora={{a:{0}/a,b:{0}/b}}"])
def test_a_mixtures_checkpoint_is_tested_on_what_is_typed(tmp_path, way):
    for name in "ab":
        write_corpus(tmp_path / "data" / name, 20, 3, 4)
    tiny = "model.layers=1", "model.width=8", "trainer.max_steps=1", "model.length_margin=1"
    train_py(tmp_path / "fit", way.format(tmp_path / "data"), "data.temperature=2", *tiny)
    other = write_corpus(tmp_path / "other", 5, 5, 5)
    for place, typed in enumerate([f"data.path={other}", f"data.test={other}/test"]):
        run = tmp_path / str(place)
        train_py(run, "stage=test", f"ckpt_path={tmp_path}/fit/checkpoints/best.ckpt", typed)
        assert len((run / "predictions.txt").read_text().splitlines()) == 5
