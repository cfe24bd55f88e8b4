"""A split may be a glob, a folder or a list, for every task, and no file of it is passed over."""

import json

import pyarrow as pa
import pytest
from omegaconf import OmegaConf

import lit_batching as lb
from lit_batching import DataError, LanguageModelDataModule, Seq2SeqDataModule
from tests.formats.databin_files import write_databin, write_dictionary
from tests.formats.test_whole_files import documents, texts
from tests.support import train_py, write_lines, write_pairs


class OwnTask(LanguageModelDataModule):
    def at(self, location, split):
        return [lb.Lines((location,), ("target",))]


def record(word):
    return json.dumps({"source": word, "target": word, "text": word})


TASKS = {
    "text": (LanguageModelDataModule, "txt", str, "target"),
    "own": (OwnTask, "txt", str, "target"),
    "records": (LanguageModelDataModule, "jsonl", record, "target"),
    "seq2seq": (Seq2SeqDataModule, "jsonl", record, "source"),
    "textgen": (lb.TextGenDataModule, "jsonl", record, "source"),
    "summaries": (lb.ExtractiveDataModule, "jsonl", record, "source"),
    "stories": (lb.AbstractiveDataModule, "story", "{}\n@highlight\nx".format, "source"),
    "trees": (lb.TreeDataModule, "ptb", "(A {})".format, "target"),
    "inflection": (lb.InflectionDataModule, "tsv", "{}\tx\tV;PST".format, "lemma"),
}


@pytest.mark.parametrize("task", TASKS)
def test_globs_folders_and_lists_give_every_shard(tmp_path, task):
    kind, suffix, line, column = TASKS[task]
    names = {"one": "a/1", "two": "a/2", "three": "a/b/3"}
    files = [write_lines(tmp_path / f"{names[word]}.{suffix}", [line(word)]) for word in names]
    write_lines(tmp_path / "a/README.md", ["no data"])
    locations = [
        tmp_path / f"a/**/*.{suffix}",
        files,
        OmegaConf.create([str(tmp_path / f"a/*.{suffix}"), f"file://{files[2]}"]),
        *[tmp_path / "a"] * (task != "stories"),
    ]
    for location in locations:
        rows = texts(data := kind(train=location), column=column)
        assert [word in str(row) for word, row in zip(names, rows, strict=True)] == [True] * 3
        assert sum(len(batch.index) for batch in data.train_dataloader()) == 3


def test_aligned_shards_are_paired_however_they_are_listed(tmp_path):
    for word in "ab":
        write_pairs(tmp_path, word, [(word, word.upper())], ("de", "en"))
    sides = {"source": sorted(tmp_path.glob("*.de")), "target": sorted(tmp_path.glob("*.en"))}
    prefixes = [tmp_path / "a", tmp_path / "b"]
    for location in tmp_path, prefixes, sorted(tmp_path.iterdir()), sides:
        data = Seq2SeqDataModule(test=location, source="de", target="en")
        assert (texts(data, "test", "source"), texts(data, "test")) == (["a", "b"], ["A", "B"])


def test_listed_data_bins_need_one_dictionary(tmp_path):
    folders = [write_databin(tmp_path / name, "train", [([4], [5])]) for name in "ab"]
    assert texts(Seq2SeqDataModule(path=folders)) == ["b", "b"]
    write_dictionary(tmp_path / "b/dict.en.txt", "fedcba")
    with pytest.raises(DataError, match="no shards of one split"):
        Seq2SeqDataModule(path=folders).setup("fit")


def test_a_mixtures_corpus_may_be_a_list(tmp_path):
    files = [write_lines(tmp_path / f"{word}.txt", [word]) for word in "ab"]
    corpora = {"one": {"train": files}, "two": files[::-1]}
    assert texts(lb.LanguageModelMixtureDataModule(corpora=corpora)) == list("abba")


def test_the_command_line_takes_a_list(tmp_path):
    a, b = (write_lines(tmp_path / f"{word}.txt", [f"{word} c"] * 4) for word in "ab")
    tiny = ["model.layers=1", "model.width=16", "trainer.max_steps=1"]
    lists = [f"data.train=[{a},{b}]", f"data.test=[{b},{a}]"]
    assert "test/loss" in train_py(tmp_path / "run", "data=lm", *lists, *tiny)[1]


@pytest.mark.parametrize(
    ("names", "location", "message"),
    [
        (["a.txt", "b.jsonl"], lambda folder: sorted(folder.iterdir()), r"b\.jsonl differs from"),
        (["a.txt", "notes.yaml"], str, r"several kinds: a\.txt, notes\.yaml"),
        (["train.txt", "test.txt"], str, r"several splits: test\.txt, train\.txt"),
        (["a.txt"], lambda folder: [folder / "a.txt", folder / "b.txt"], r"No file matches .*b\."),
        ([], lambda folder: [], "empty list"),
    ],
)
def test_files_that_are_no_shards_of_one_split_are_refused(tmp_path, names, location, message):
    for name in names:
        write_lines(tmp_path / name, [record("a")])
    with pytest.raises(DataError, match=message):
        documents(train=location(tmp_path))


def test_a_missing_last_shard_is_refused(tmp_path):
    for number in range(2):
        write_lines(tmp_path / f"train-0000{number}-of-00003.jsonl", [record("a")])
    with pytest.raises(DataError, match="2 of the 3 shards"):
        documents(path=tmp_path)


@pytest.mark.parametrize("name", ["devel.csv", "development.csv", "devset.csv", "dev/part.csv"])
def test_validation_is_found_under_its_other_names(tmp_path, name):
    write_lines(tmp_path / "train.csv", ["source,target", "a,b"])
    write_lines(tmp_path / name, ["source,target", "c,d"])
    assert texts(Seq2SeqDataModule(path=tmp_path), "val") == ["d"]


@pytest.mark.parametrize("name", ["eval.csv", "my_dev.csv"])
def test_a_file_that_may_be_a_split_is_never_passed_over_in_silence(tmp_path, caplog, name):
    for file in "train.csv", name:
        write_lines(tmp_path / file, ["source,target", "a,b"])
    Seq2SeqDataModule(path=tmp_path).setup("fit")
    assert f"If it is among {name}, name it with `val`" in caplog.text


def test_what_save_to_disk_writes_is_read(tmp_path):
    datasets = pytest.importorskip("datasets")
    rows = datasets.Dataset(pa.table({"text": list("abc"), "source": list("xyz")}))
    splits = datasets.DatasetDict(train=rows, validation=rows.select([1]))
    splits.save_to_disk(tmp_path, num_shards={"train": 2, "validation": 1})
    datasets.load_from_disk(tmp_path).map(lambda row: {"text": "mapped"})
    for location in {"path": tmp_path}, {"path": tmp_path / "train"}, {"train": tmp_path / "train"}:
        assert documents(**location) == list("abc")
    assert documents("val", path=tmp_path) == ["b"]
    assert texts(lb.AbstractiveDataModule(path=tmp_path, target="text"), "val") == [["b"]]


def test_lightnings_parser_keeps_whole_numbers_and_takes_lists():
    jsonargparse = pytest.importorskip("jsonargparse")
    parser = jsonargparse.ArgumentParser(exit_on_error=False)
    parser.add_class_arguments(Seq2SeqDataModule, "data")
    given = {"val_size": 10, "test_size": 0.1, "train": ["a", "b"], "target": ["c", "d"]}
    given |= {"path": "folder", "predict": {"source": "file"}}
    parsed = parser.parse_args([f"--data.{name}={value}" for name, value in given.items()])
    data = Seq2SeqDataModule(**parsed.data.as_dict())
    assert repr({name: getattr(data, name) for name in given}) == repr(given)
