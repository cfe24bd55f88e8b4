"""A column of ids is served as it is."""

import json

import pyarrow as pa
import pyarrow.parquet
import pytest

from lit_batching import (
    AbstractiveDataModule,
    DataError,
    LanguageModelDataModule,
    LanguageModelMixtureDataModule,
    MixtureDataModule,
    Seq2SeqDataModule,
    TextGenDataModule,
)
from tests.support import write_lines
from tests.text.subword_support import hugging_face_tokenizer, rows

DOCUMENTS = [[46, 8, 13, 0, 2, 1], [7, 3], [0, 0, 9]]
TARGETS = [[5, 1], [2], [40, 3, 3, 1]]
TEXTS = pa.table({"text": DOCUMENTS})
PAIRS = pa.table({"source": DOCUMENTS, "target": TARGETS})


@pytest.fixture(params=[None, "keep", "text"])
def reading(request):
    if request.param is None:
        return {}
    return {"tokenizer": hugging_face_tokenizer("bart"), "special_tokens": request.param}


def flat(loader):
    batches = list(loader)
    return [
        [i for batch in batches for i in getattr(batch, field)[~batch.target_mask].tolist()]
        for field in ("target_in", "target_out")
    ]


@pytest.mark.parametrize("options", [{}, {"pack": True}, {"max_length": 2}], ids=str)
def test_a_document_of_n_ids_has_n_less_one_targets(reading, options):
    data = LanguageModelDataModule(train=TEXTS, order="file", **reading, **options)
    assert flat(data.train_dataloader()) == [
        [i for row in DOCUMENTS for i in row[:-1]],
        [i for row in DOCUMENTS for i in row[1:]],
    ]


@pytest.mark.parametrize("form", ["jsonl", "parquet", "dataset", "mixture"])
def test_ids_are_found_in_any_table(tmp_path, form):
    documents = [[], *DOCUMENTS, [5]]
    table = pa.table({"input_ids": pa.array(documents, pa.large_list(pa.uint16()))})
    pyarrow.parquet.write_table(table, path := tmp_path / "train.parquet")
    if form == "jsonl":
        path = write_lines(tmp_path / "train.jsonl", map(json.dumps, table.to_pylist()))
    elif form == "dataset":
        path = pytest.importorskip("datasets").Dataset(table)
    if form == "mixture":
        data = LanguageModelMixtureDataModule(corpora={"a": {"train": path}}, target="input_ids")
    else:
        data = LanguageModelDataModule(train=path, target="input_ids")
    assert rows(data.train_dataloader(), "target") == [row[1:] for row in DOCUMENTS]
    assert data.feed.split("train").dropped["a single id"].tolist() == [3]


def test_a_prompt_of_ids_is_given_whole():
    data = LanguageModelDataModule(train=TEXTS, predict=pa.table({"text": [[4, 5], [], [6]]}))
    start, end = data.target_vocab.start_id, data.target_vocab.end_id
    assert flat(data.predict_dataloader()) == [[4, 5, start, 6], [5, end, end, end]]


@pytest.mark.parametrize("options", [{}, {"pack": True}, {"left_pad_target": True}], ids=str)
def test_pairs_of_ids_get_no_markers(reading, options):
    test = pa.table({"source": [[], [4]], "target": [[4, 4], []]})
    data = Seq2SeqDataModule(train=PAIRS, test=test, **reading, **options)
    assert rows(data.train_dataloader(), "source") == DOCUMENTS
    assert rows(data.train_dataloader(), "target") == TARGETS
    assert rows(data.test_dataloader(), "target") == [[4, 4], [data.target_vocab.end_id]]


def test_ids_may_stand_beside_text_and_are_scored_as_text():
    own, texts = hugging_face_tokenizer("t5"), ["a dog walks", "the red house"]
    table = pa.table({"source": texts, "target": own(texts).input_ids})
    data = Seq2SeqDataModule(train=table, tokenizer=own)
    loader = data.train_dataloader()
    assert rows(loader, "source") == rows(loader, "target") == own(texts).input_ids
    assert data.texts("train", "target", [0, 1]) == texts


def test_with_no_tokenizer_the_vocabulary_is_the_ids_of_every_split():
    data = LanguageModelDataModule(train=TEXTS, val=pa.table({"text": [[1, 70]]}))
    vocab = data.target_vocab
    assert (len(vocab), vocab.encode("70 8"), vocab.decode([70, 0])) == (75, [70, 8], "70 0")
    roles = dict.fromkeys(["pad", "unk", "start", "end"], 99)
    sized = LanguageModelDataModule(train=TEXTS, vocab_size=100, special_ids=roles)
    assert (len(sized.target_vocab), sized.target_vocab.pad_id) == (100, 99)


def test_ids_can_be_carved_and_checkpointed():
    table = pa.table({"text": [[i, i + 1] for i in range(20)]})
    data = LanguageModelDataModule(train=table, val_size=5)
    later = LanguageModelDataModule(train=table, val_size=5)
    later.load_state_dict(data.state_dict())
    inputs, targets = flat(later.val_dataloader())
    assert len(inputs) == 5 and targets == [i + 1 for i in inputs]


def test_a_checkpoint_that_learnt_the_digits_of_ids_still_gets_them():
    digits = pa.table({"text": [" ".join(map(str, row)) for row in DOCUMENTS]})
    earlier = LanguageModelDataModule(train=digits)
    del (state := earlier.state_dict())["serves_ids"]
    data = LanguageModelDataModule(train=TEXTS)
    data.setup()
    for _ in range(2):
        data.load_state_dict(state)
        assert flat(data.train_dataloader()) == flat(earlier.train_dataloader())
        state = data.state_dict()


@pytest.mark.parametrize("wrong", [-100, 5000])
def test_what_is_no_id_of_the_tokenizer_is_refused(tmp_path, wrong):
    path = write_lines(tmp_path / "a.jsonl", ['{"text": [4, 5]}', f'{{"text": [4, {wrong}]}}'])
    data = LanguageModelDataModule(train=TEXTS, test=path, tokenizer=hugging_face_tokenizer("bart"))
    with pytest.raises(DataError, match=rf"a\.jsonl, line 2: the target holds {wrong}, which"):
        data.setup()


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        (Seq2SeqDataModule, {"vocab_size": 20}, "holds 46, which is no id from 0 to 15"),
        (Seq2SeqDataModule, {"min_count": 2}, "min_count cannot apply"),
        (Seq2SeqDataModule, {"lowercase": True}, "lowercase, normalize and"),
        (Seq2SeqDataModule, {"source_prefix": "a "}, "source_prefix cannot apply"),
        (Seq2SeqDataModule, {"copy": True}, "`copy` finds unknown words"),
        (TextGenDataModule, {}, "this task reads text"),
        (AbstractiveDataModule, {"target_list": "sentences"}, "this task reads text"),
    ],
)
def test_what_cannot_apply_to_ids_is_refused(task, options, message):
    with pytest.raises(DataError, match=message):
        task(train=PAIRS, **options).setup()


def test_ids_and_text_are_not_mixed():
    text = pa.table({"source": ["a"], "target": ["b"]})
    with pytest.raises(DataError, match=r"is lists of ids in .* but text in"):
        MixtureDataModule(corpora={"a": {"train": text}, "b": {"train": PAIRS}}).setup()
    with pytest.raises(DataError, match="the vocabulary was made from ids"):
        list(Seq2SeqDataModule(train=PAIRS, val=text).val_dataloader())
