import json
import random

import pytest
import torch

from lit_batching import DataError, ExtractiveDataModule
from lit_batching.tasks.summarisation import labels, oracle
from tests.tasks.summaries import (
    WORKED_EXAMPLE,
    only_batch,
    plain_labels,
    random_documents,
    worked_example,
    write_documents,
    write_records,
)


def labels_of(data, split="train"):
    return {
        index: row[:count]
        for batch in getattr(data, f"{split}_dataloader")()
        for index, row, count in zip(
            batch.index.tolist(), batch.target_out.tolist(), batch.target_lengths, strict=True
        )
    }


def test_worked_example(tmp_path):
    batch = only_batch(ExtractiveDataModule(**worked_example(tmp_path)))
    assert batch.source.tolist() == [
        [[1, 1, 5, 0, 0], [4, 6, 8, 1, 5], [4, 7, 9, 5, 0]],
        [[1, 1, 4, 6, 5], [1, 1, 5, 0, 0], [0, 0, 0, 0, 0]],
    ]
    assert batch.source_lengths.tolist() == [[3, 5, 4], [5, 3, 0]]
    assert batch.sentences_lengths.tolist() == [3, 2]
    assert (batch.target_in.tolist(), batch.target_out.tolist()) == ([[2], [0]], [[2, 1], [0, -1]])
    assert batch.flags[~batch.sentence_mask].tolist() == [0, 1, 1, 1, 0]
    assert (batch.flags.dtype, batch.target_out.dtype) == (torch.float32, torch.int64)
    assert torch.equal(batch.source_mask, batch.source == 0)


@pytest.mark.parametrize("seed", range(4))
def test_labels_match_a_plain_greedy_search(tmp_path, monkeypatch, seed):
    """With ties, blank sentences, empty sides, and summaries longer than their articles."""
    monkeypatch.setattr(oracle, "DOCUMENTS_A_BLOCK", 7)
    shape = {"longest": (3, 9, 9, 90)[seed], "words": (3, 8, 400, 20)[seed]}
    documents = random_documents(60, seed, abstract=(0, 4), article=(0, 6), **shape)
    for document in documents[::5]:
        document[random.Random(seed).choice(["article", "abstract"])].insert(1, "")
    file = write_records(tmp_path / "all.jsonl", documents)
    columns = {"source": "article", "target": "abstract", "target_list": "sentences"}
    data = ExtractiveDataModule(train=file, val=file, **columns)
    assert labels_of(data, "val") == {i: plain_labels(**d) for i, d in enumerate(documents)}


def test_labels_tell_apart_more_words_than_there_are_ordinary_characters(tmp_path):
    words = [f"w{i}" for i in range(56_000)]  # past the first surrogate
    document = {"article": ["x", *words[-2:]], "abstract": [words[-1], " ".join(words[:-1])]}
    write_documents(tmp_path, [document])
    assert labels_of(ExtractiveDataModule(path=tmp_path)) == {0: [2, 1]}


def test_labels_see_the_raw_uncut_words(tmp_path):
    write_documents(tmp_path, [{"article": ["a b", "x x A"], "abstract": ["A"]}])
    data = ExtractiveDataModule(path=tmp_path, lowercase=True, max_length=1, vocab_size=4)
    assert labels_of(data) == {0: [1]}


def test_with_character_tokens_labels_match_characters(tmp_path):
    file = write_records(tmp_path / "zh.jsonl", [{"source": "他来了。我走了。", "target": "我走"}])
    data = ExtractiveDataModule(train=file, tokenizer="characters", language="zh")
    assert labels_of(data) == {0: [1]}


def test_labels_are_computed_once_and_never_written_to_the_input(tmp_path, monkeypatch):
    options = worked_example(tmp_path)
    before = {file: file.read_bytes() for file in tmp_path.rglob("*.*")}
    first = labels_of(ExtractiveDataModule(**options))
    monkeypatch.delattr(labels, "greedy_labels")
    assert labels_of(ExtractiveDataModule(max_length=2, **options)) == first
    assert {file: file.read_bytes() for file in tmp_path.rglob("*.*")} == before


def test_supplied_labels_win_and_the_rest_are_computed(tmp_path):
    first, second = WORKED_EXAMPLE
    write_documents(tmp_path, [first, first | {"extracted": [0, 2]}, second])
    assert labels_of(ExtractiveDataModule(path=tmp_path)) == {0: [2, 1], 1: [0, 2], 2: [0]}


@pytest.mark.parametrize(
    ("label_format", "cell", "wanted"),
    [
        ("indices", [1, 0], [1, 0]),
        ("flags", [1, 0], [0]),
        ("flags", [False, True], [1]),
        ("indices", "[1, 0]", [1, 0]),
        ("flags", "0 1", [1]),
    ],
)
def test_label_format_says_how_to_read_labels(tmp_path, label_format, cell, wanted):
    file = write_records(tmp_path / "a.jsonl", [{"source": ["a", "b"], "picked": cell}])
    data = ExtractiveDataModule(train=file, labels="picked", label_format=label_format)
    assert labels_of(data) == {0: wanted}


@pytest.mark.parametrize(
    ("label_format", "good", "bad", "advice"),
    [
        ("indices", [0], [3], "counted from 0"),
        ("indices", [0], [-1], "counted from 0"),
        ("indices", [0], [0, 0, 1], "set label_format=flags"),
        ("flags", [0, 1, 0], [1], "set label_format=indices"),
        ("flags", [0, 1, 0], [0, 1, 2], "a 0 or a 1"),
        ("indices", "", "first", "not whole numbers"),
    ],
)
def test_labels_that_do_not_fit_name_their_line(tmp_path, label_format, good, bad, advice):
    records = [{"source": ["a", "b", "c"], "y": cell} for cell in (good, bad)]
    file = write_records(tmp_path / "a.jsonl", records)
    with pytest.raises(DataError, match=rf"a\.jsonl, line 2: .*{advice}"):
        ExtractiveDataModule(train=file, labels="y", label_format=label_format).setup("fit")


def test_labels_follow_truncation_and_documents_left_without_one_are_counted(tmp_path, caplog):
    documents = [{"article": list("abcd"), "abstract": list(s)} for s in ("bda", "dc", "")]
    documents.append({"article": [" "], "abstract": ["a"]})
    for split in ("train", "val"):
        write_documents(tmp_path, documents, split)
    data = ExtractiveDataModule(path=tmp_path, max_length={"sentences": 2})
    assert labels_of(data) == {0: [1, 0]}
    assert "2 dropped, no label within the limits" in caplog.text
    assert "1 dropped, empty" in caplog.text
    assert labels_of(data, "val") == {0: [1, 0], 1: [], 2: [], 3: [0]}


def test_the_budget_cuts_a_training_document_to_the_sentences_that_fit(tmp_path):
    documents = [{"article": ["a b", "c d e", "f g h i", "j"], "abstract": ["j", "c"]}]
    for split in ("train", "val"):
        write_documents(tmp_path, documents, split)
    data = ExtractiveDataModule(path=tmp_path, max_tokens=11)
    assert (only_batch(data).source.shape, labels_of(data)) == ((1, 2, 3), {0: [1]})
    assert only_batch(data, "val").source.shape == (1, 4, 4)


def test_raw_sentences_are_uncut(tmp_path):
    options = {"max_length": {"source": 1, "sentences": 2}, **worked_example(tmp_path)}
    batch = only_batch(ExtractiveDataModule(raw_text=True, **options))
    assert batch.source_sentences_text == [document["article"] for document in WORKED_EXAMPLE]
    assert batch.target_sentences_text == [document["abstract"] for document in WORKED_EXAMPLE]
    assert batch.target_text == ["the dog ran rex saw tom", "tom fed rex"]


def test_prediction_needs_only_articles(tmp_path):
    (tmp_path / "new.txt").write_text("It rained. The cat ran.\n\n")
    data = ExtractiveDataModule(predict=tmp_path / "new.txt", **worked_example(tmp_path))
    batch = only_batch(data, "predict")
    assert batch.source_lengths.tolist() == [[2, 3], [1, 0]]
    assert batch.target_out is None and batch.flags is None


def test_scitldr_keeps_its_labels(corpora):
    options = {"labels": "source_labels", "label_format": "flags", "target_list": "references"}
    data = ExtractiveDataModule(path=corpora / "scitldr", **options)
    lines = (corpora / "scitldr/dev.jsonl").read_text().split("\n")
    wanted = [[json.loads(line)["source_labels"].index(1)] for line in lines]
    assert labels_of(data, "val") == dict(enumerate(wanted))
