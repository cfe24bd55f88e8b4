import csv
import gzip
import json

import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lit_batching import AbstractiveDataModule, DataError, ExtractiveDataModule
from lit_batching.formats.summaries import split_sentences
from tests.support import write_lines, write_pairs
from tests.tasks.summaries import only_batch, write_documents, write_records

ARTICLES = [["Dr. Müller came home.", "The dog ran."], ["It rained.", "We left!", "Why?"]]
ABSTRACTS = [["The dog ran.", "Müller came."], ["We left early."]]
LISTS = [{"source": a, "target": b} for a, b in zip(ARTICLES, ABSTRACTS, strict=True)]
STRINGS = [{name: " ".join(cell) for name, cell in record.items()} for record in LISTS]


def numbered(folder):
    write_documents(folder, [{"article": r["source"], "abstract": r["target"]} for r in LISTS])


def stories(folder):
    for name, record in zip("ab", LISTS, strict=True):
        first, *rest = record["source"]
        highlights = [line for text in record["target"] for line in ("", "@highlight", "", text)]
        write_lines(folder / f"{name}.story", [first, "", " ".join(rest), *highlights])


def spreadsheet(folder):
    with (folder / "train.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([STRINGS[0], *(record.values() for record in STRINGS)])


def parquet(folder):
    pyarrow.parquet.write_table(pa.Table.from_pylist(LISTS), folder / "train.parquet")


def as_windows_saves(write):
    def rewritten(folder):
        write(folder)
        for file in folder.rglob("*.*"):
            file.write_bytes(file.read_text().strip().replace("\n", "\r\n").encode("utf-8-sig"))

    return rewritten


def compressed(folder):
    numbered(folder)
    for file in list(folder.rglob("*.json")):
        file.with_suffix(".json.gz").write_bytes(gzip.compress(file.read_bytes()))
        file.unlink()


@pytest.mark.parametrize(
    "write",
    [
        numbered,
        stories,
        spreadsheet,
        parquet,
        compressed,
        as_windows_saves(numbered),
        as_windows_saves(stories),
        lambda folder: write_records(folder / "train.jsonl", LISTS),
        lambda folder: write_records(folder / "train.jsonl", STRINGS),
        lambda folder: write_pairs(folder, "train", [[*r.values()] for r in STRINGS]),
    ],
)
def test_every_format_gives_the_same_documents(tmp_path, write):
    write(tmp_path)
    options = {"path": tmp_path, "target_list": "sentences", "order": "file"}
    batch = only_batch(ExtractiveDataModule(raw_text=True, **options))
    assert (batch.source_sentences_text, batch.target_sentences_text) == (ARTICLES, ABSTRACTS)
    assert batch.target_out.tolist() == [[1, 0], [1, -1]]
    data = AbstractiveDataModule(**options)
    texts = [data.source_vocab.decode(row) for row in only_batch(data).source]
    assert texts == [record["source"] for record in STRINGS]


def test_a_line_break_always_ends_a_sentence():
    text = "a title\n\nmr. li came. he sat .  it rained\r\n"
    assert split_sentences(text, "en") == ["a title", "mr. li came.", "he sat .", "it rained"]


@given(st.lists(st.sampled_from([*"aZ9 .!?\"'(“”\n\t\xa0。é😀", "Mr. ", "...", "No"])).map("".join))
def test_splitting_loses_nothing_but_whitespace(text):
    assert "".join("".join(split_sentences(text, "en")).split()) == "".join(text.split())


def test_a_list_of_several_targets_must_be_explained(tmp_path):
    file = write_records(tmp_path / "a.jsonl", LISTS[::-1])
    with pytest.raises(DataError, match=r"a\.jsonl, line 2: .*target_list=references"):
        AbstractiveDataModule(train=file).setup("fit")


def test_labels_follow_the_sentences_of_the_first_reference(tmp_path):
    record = {"source": ARTICLES[1], "target": ["We left! It rained.", "Why?"]}
    file = write_records(tmp_path / "a.jsonl", [record])
    batch = only_batch(ExtractiveDataModule(train=file, target_list="references"))
    assert batch.target_out.tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{\n"article": ["a"],\n"abstract": ["b"]]}', "line 3: not valid JSON"),
        (b"", "line 1: not valid JSON"),
        (b'{"article": ["a"]}', "line 1: .*'abstract'"),
        (b'["article", "abstract"]', "line 1: expected an object"),
        (b'{"article": ["a"],\n"abstract": "b"}', "line 2: make 'abstract' a list"),
        (b'{"abstract": [],\n"article": ["a", null]}', "line 2: make 'article' a list"),
        (b'{"abstract": [],\n"article": ["\\ud800"]}', "line 2: .*valid Unicode"),
        (b'{"abstract": [], "article": [],\n"extracted": [0.5]}', "line 2: .*whole numbers"),
        (b'{"abstract": [], "article": [], "extracted": [0]}', "line 1: .*0 sentences"),
        (b'{"abstract": [],\n"article": ["\xff"]}', "line 2: not valid utf-8"),
    ],
)
def test_a_malformed_document_names_its_file_and_line(tmp_path, content, message):
    numbered(tmp_path)
    (tmp_path / "train/2.json").write_bytes(content)
    with pytest.raises(DataError, match=rf"train/2\.json, {message}"):
        ExtractiveDataModule(path=tmp_path).setup("fit")


def test_documents_go_by_number_and_a_gap_is_refused_unless_a_glob_names_them(tmp_path):
    write_documents(tmp_path, [{"article": [str(i)], "abstract": ["a"]} for i in range(12)])
    options = {"order": "file", "raw_text": True}
    batch = only_batch(AbstractiveDataModule(path=tmp_path, **options))
    assert batch.source_text == list(map(str, range(12)))
    (tmp_path / "train/3.json").unlink()
    with pytest.raises(DataError, match=r"4\.json where 3\.json is due"):
        AbstractiveDataModule(path=tmp_path).setup("fit")
    assert len(only_batch(AbstractiveDataModule(train=tmp_path / "train/*.json")).index) == 11


def test_editing_one_document_renews_the_cache(tmp_path):
    numbered(tmp_path)
    only_batch(ExtractiveDataModule(path=tmp_path))
    (tmp_path / "train/1.json").write_text(json.dumps({"article": ["a"], "abstract": ["a"]}))
    batch = only_batch(ExtractiveDataModule(path=tmp_path, order="file"))
    assert batch.target_out.tolist() == [[1, 0], [0, -1]]


def test_two_candidates_for_a_split_are_listed(tmp_path):
    numbered(tmp_path)
    spreadsheet(tmp_path)
    with pytest.raises(DataError, match=r"several candidates .*train, train\.csv"):
        ExtractiveDataModule(path=tmp_path).setup("fit")


def test_training_needs_summaries(tmp_path):
    file = write_lines(tmp_path / "articles.txt", ["It rained."])
    with pytest.raises(DataError, match=r"articles\.txt comes with no target"):
        AbstractiveDataModule(train=file).setup("fit")


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({"path": "cnndm_samples/stories"}, 4),
        ({"path": "cnndm_samples/stories_tokenized"}, 4),
        (
            {"path": "cnndm_samples/train_sample.zip", "source": "article", "target": "highlights"},
            100,
        ),
    ],
)
def test_cnn_dailymail_loads_in_its_usual_forms(corpora, options, count):
    data = ExtractiveDataModule(**options | {"path": corpora / options["path"]})
    labels = [n for batch in data.train_dataloader() for n in batch.target_lengths.tolist()]
    assert len(labels) == count and 2 < sum(labels) / count < 5
