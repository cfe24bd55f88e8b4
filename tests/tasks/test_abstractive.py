import pickle
from collections import Counter

import pytest

from lit_batching import AbstractiveDataModule, DataError
from tests.tasks.summaries import only_batch, worked_example, write_documents, write_records


def decoded(data, batch):
    sides = batch.source_extended, batch.target_out
    return [
        tuple(data.target_vocab.decode(side[row], extras) for side in sides)
        for row, extras in enumerate(batch.oov_words)
    ]


def test_worked_example_without_copy(tmp_path):
    batch = only_batch(
        AbstractiveDataModule(unit="sentence", copy=False, **worked_example(tmp_path))
    )
    assert batch.source.tolist() == [[4, 7, 9, 5, 0], [4, 6, 8, 1, 5], [1, 1, 4, 6, 5]]
    assert batch.source_lengths.tolist() == [4, 5, 5]
    assert batch.target_in.tolist() == [[2, 4, 7, 9], [2, 1, 8, 1], [2, 1, 1, 1]]
    assert batch.target_out.tolist() == [[4, 7, 9, 3], [1, 8, 1, 3], [1, 1, 1, 3]]
    assert (batch.index.tolist(), batch.part.tolist()) == ([0, 0, 1], [0, 1, 0])
    assert batch.source_extended is None


def test_a_target_copies_only_from_its_own_source(tmp_path):
    batch = only_batch(AbstractiveDataModule(unit="sentence", **worked_example(tmp_path)))
    assert batch.source.tolist() == [[4, 7, 9, 5, 0], [4, 6, 8, 1, 5], [1, 1, 4, 6, 5]]
    assert batch.source_extended.tolist() == [[4, 7, 9, 5, 0], [4, 6, 8, 10, 5], [10, 11, 4, 6, 5]]
    assert batch.target_in.tolist() == [[2, 4, 7, 9], [2, 1, 8, 1], [2, 1, 1, 1]]
    assert batch.target_out.tolist() == [[4, 7, 9, 3], [10, 8, 1, 3], [10, 11, 1, 3]]
    assert (batch.oov_words, batch.extended_size) == ([[], ["rex"], ["tom", "fed"]], 12)


def test_the_extended_size_is_never_below_the_vocabulary(tmp_path):
    options = worked_example(tmp_path)
    write_documents(tmp_path, [{"article": ["the"], "abstract": ["ran"]}], "val")
    batch = only_batch(AbstractiveDataModule(**options), "val")
    assert (batch.extended_size, batch.target_out.tolist()) == (10, [[9, 3]])


@pytest.mark.parametrize("blank", ["", " \t"])
def test_an_empty_sentence_drops_its_pair_and_mispairs_no_other(tmp_path, blank):
    document = {"article": [blank, "b", "c", "d"], "abstract": ["A", "B", blank, "D"]}
    write_documents(tmp_path, [document | {"extracted": [0, 1, 2, 3]}])
    data = AbstractiveDataModule(path=tmp_path, unit="sentence", order="file")
    assert decoded(data, only_batch(data)) == [("b", "B"), ("d", "D")]
    assert data.feed.split("train").dropped["empty"].tolist() == [0, 0]


@pytest.mark.parametrize("unit", ["document", "sentence"])
def test_empty_documents_are_counted_in_training_and_kept_elsewhere(tmp_path, unit):
    texts = [([], ["a"]), (["a"], ["a"]), (["a"], []), ([], [])]
    for split in ("train", "val"):
        write_documents(tmp_path, [{"article": a, "abstract": b} for a, b in texts], split)
    data = AbstractiveDataModule(path=tmp_path, unit=unit, order="file")
    assert only_batch(data).index.tolist() == [1]
    assert data.feed.split("train").dropped["empty"].tolist() == [0, 2, 3]
    batch = only_batch(data, "val")
    assert (batch.index.tolist(), batch.source_lengths.tolist()) == ([0, 1, 2, 3], [1] * 4)


def test_every_split_is_truncated_by_default_but_no_reference(tmp_path):
    source, target = (" ".join(f"w{i}" for i in range(*span)) for span in [(500,), (398, 600)])
    file = write_records(tmp_path / "long.jsonl", [{"source": source, "target": target}])
    data = AbstractiveDataModule(train=file, test=file, vocab_size=4, raw_text=True)
    for split in ("train", "test"):
        batch = only_batch(data, split)
        assert (batch.source.shape, batch.target_out.shape) == ((1, 400), (1, 101))
        assert decoded(data, batch)[0][1] == "w398 w399" + " <unk>" * 98
        assert (batch.source_text, batch.target_text) == ([source], [target])
    uncut = AbstractiveDataModule(train=file, max_length={"source": None})
    assert (only_batch(uncut).source.shape[1], only_batch(uncut).target_out.shape[1]) == (500, 101)


def test_training_learns_from_each_reference_and_evaluation_has_each_document_once(tmp_path):
    records = [{"source": ["a", "b"], "target": ["c d", "e"]}, {"source": ["f"], "target": ["g"]}]
    file = write_records(tmp_path / "papers.jsonl", records)
    options = {"target_list": "references", "order": "file", "raw_text": True}
    data = AbstractiveDataModule(train=file, test=file, **options)
    train, test = only_batch(data), only_batch(data, "test")
    assert decoded(data, train) == [("a b", "c d"), ("a b", "e"), ("f", "g")]
    assert (train.index.tolist(), train.target_text) == ([0, 0, 1], ["c d", "e", "g"])
    assert decoded(data, test) == [("a b", "c d"), ("f", "g")]
    assert data.documents("test").references(test.index.numpy()) == [["c d", "e"], ["g"]]


def test_sentence_pairs_carry_their_own_raw_text(tmp_path):
    data = AbstractiveDataModule(unit="sentence", raw_text=True, **worked_example(tmp_path))
    batch = only_batch(data)
    assert batch.source_text == ["the dog ran .", "the cat saw rex .", "tom fed the cat ."]
    assert batch.target_text == ["the dog ran", "rex saw tom", "tom fed rex"]


def test_prediction_rewrites_the_labelled_sentences_or_else_all(tmp_path):
    documents = [{"article": ["a", "b", "c"], "extracted": [2, 0]}, {"article": ["d", "e"]}]
    write_documents(tmp_path, documents, "new")
    options = {"predict": tmp_path / "new", "raw_text": True, **worked_example(tmp_path)}
    batch = only_batch(AbstractiveDataModule(unit="sentence", **options), "predict")
    assert (batch.source_text, batch.index.tolist()) == (["c", "a", "d", "e"], [0, 0, 1, 1])
    assert batch.target_out is None and batch.target_text is None


def test_carving_keeps_the_pairs_of_a_document_together(tmp_path):
    documents = [{"article": [f"a{i}", f"b{i}"], "abstract": ["x", "y"]} for i in range(9)]
    path = write_documents(tmp_path, documents) / "train"
    data = AbstractiveDataModule(path=path, unit="sentence", val_size=3)
    train, val = (only_batch(data, split).index.tolist() for split in ("train", "val"))
    assert (len(train), len(val)) == (12, 6) and not set(train) & set(val)


def test_flags_cannot_align_several_sentences(tmp_path):
    file = write_records(tmp_path / "a.jsonl", [{"source": ["a", "b"], "target": "x", "y": [1, 1]}])
    data = AbstractiveDataModule(train=file, unit="sentence", labels="y", label_format="flags")
    with pytest.raises(DataError, match=r"a\.jsonl, line 1: flags do not say"):
        data.setup("fit")


def test_counted_words_get_the_original_ids_and_specials_stay_fixed(tmp_path):
    counts = Counter({"b": 5, "<unk>": 9, "a": 5, "<pad>": 7, "rare": 1})
    (tmp_path / "vocab_cnt.pkl").write_bytes(pickle.dumps(counts))
    write_documents(tmp_path, [{"article": ["a <pad> <end> b"], "abstract": ["<unk> rare </s>"]}])
    data = AbstractiveDataModule(path=tmp_path, vocab=tmp_path / "vocab_cnt.pkl", vocab_size=7)
    batch = only_batch(data)
    assert (batch.source.tolist(), batch.target_out.tolist()) == ([[6, 4, 1, 5]], [[1, 1, 1, 3]])
    assert len(data.source_vocab) == 7


@pytest.mark.parametrize("content", [["a"], {"a": "b"}, range(3)])
def test_a_pickle_of_anything_but_counts_is_refused(tmp_path, content):
    (tmp_path / "vocab_cnt.pkl").write_bytes(pickle.dumps(content))
    options = worked_example(tmp_path) | {"vocab": tmp_path / "vocab_cnt.pkl"}
    with pytest.raises(DataError, match=r"vocab_cnt\.pkl"):
        AbstractiveDataModule(**options).setup("fit")


def test_an_error_in_the_background_reaches_the_consumer(tmp_path, monkeypatch):
    loader = AbstractiveDataModule(prefetch=2, **worked_example(tmp_path)).train_dataloader()
    monkeypatch.setattr("lit_batching.AbstractiveBatch.__init__", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        list(loader)


def test_a_whole_document_is_tokenised_as_one_text(tmp_path):
    write_documents(tmp_path, [{"article": ["ab", "c"], "abstract": ["a", "c"]}])
    data = AbstractiveDataModule(path=tmp_path, tokenizer="characters")
    assert decoded(data, only_batch(data)) == [("ab c", "a c")]
