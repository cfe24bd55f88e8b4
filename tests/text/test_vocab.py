import json
import unicodedata

import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lit_batching import DataError, Seq2SeqDataModule, Vocab
from lit_batching.text.tokenizers import Characters, Whitespace
from tests.support import decoded_pairs, rows_by_index, write_lines, write_pairs

awkward_lines = st.lists(
    st.text("ab ÄΣİ𒀭e\u0301\t\r\x1f\x85\xa0\u2028\u3000\u200b\ufeff\0", max_size=12)
)


@given(awkward_lines, st.booleans(), st.sampled_from([None, "NFC", "NFKD"]))
@pytest.mark.parametrize(("tokenizer", "plain"), [(Whitespace, str.split), (Characters, list)])
def test_tokenizers_agree_with_python(tokenizer, plain, lines, lowercase, form):
    pieces = tokenizer(lowercase=lowercase, normalize=form)(pa.array(["skipped", *lines])[1:])
    lines = [unicodedata.normalize(form, line) if form else line for line in lines]
    expected = [plain(line.lower() if lowercase else line) for line in lines]
    assert pieces.lengths.tolist() == list(map(len, expected))
    assert pieces.words.take(pieces.ids).to_pylist() == [t for tokens in expected for t in tokens]


@pytest.fixture
def folder(tmp_path):
    write_pairs(tmp_path, "train", [("c b a a", "x a"), ("d b", "y x")])
    return write_pairs(tmp_path, "valid", [("unseen a", "unseen")])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "a b c d"),
        ({"vocab_size": 7}, "a b c"),
        ({"min_count": 2}, "a b"),
        ({"share_vocab": True}, "a b x c d y"),
    ],
)
def test_a_vocabulary_ranks_training_words_by_count_then_spelling(folder, options, words):
    data = Seq2SeqDataModule(path=folder, **options)
    assert data.source_vocab.tokens == ["<s>", "<pad>", "</s>", "<unk>", *words.split()]
    assert (data.source_vocab == data.target_vocab) == ("share_vocab" in options)


def test_special_ids_are_configurable(folder):
    ids = {"pad": 0, "unk": 1, "start": 2, "end": 3}
    data = Seq2SeqDataModule(path=folder, special_ids=ids, order="file")
    assert next(iter(data.train_dataloader())).source.tolist() == [[6, 5, 4, 4, 3], [7, 5, 3, 0, 0]]
    assert next(iter(data.val_dataloader())).target_in.tolist() == [[2, 1]]


@pytest.mark.parametrize("loaded", [False, True])
def test_text_that_spells_a_special_token_is_no_marker(tmp_path, loaded):
    write_pairs(tmp_path, "train", [("<pad> </s> <s> <unk>", "a")])
    data = Seq2SeqDataModule(path=tmp_path, vocab=Vocab.from_words(["a"]) if loaded else None)
    vocab, [row] = data.source_vocab, rows_by_index(data.train_dataloader()).values()
    assert row[:-1] == vocab.encode("<pad> </s> <s> <unk>") and row[3] == vocab.unk_id
    assert not {vocab.pad_id, vocab.start_id, vocab.end_id} & set(row[:-1])
    assert loaded or decoded_pairs(data) == [("<pad> </s> <s> <unk>", "a")]


def test_decode_takes_a_list_or_a_tensor():
    vocab = Vocab.from_words(["a", "b"])
    assert (
        vocab.decode([0, 5, 3, 4, 2, 1, -100])
        == vocab.decode(torch.tensor([5, 3, 4, 1]))
        == "b <unk> a"
    )


@pytest.mark.parametrize(
    "lines", [["x 9", "7 2", "a b 1"], ["x\t9", "7\t2", "a b\t1"], ["x", "7", "a b"]]
)
def test_a_dictionary_keeps_its_ids(tmp_path, lines):
    assert Vocab.load(write_lines(tmp_path / "dict.txt", lines)).tokens[4:] == ["x", "7", "a b"]


@pytest.mark.parametrize("count", ["", " 7", "\t7"])
@pytest.mark.parametrize(
    ("tokens", "pad_unk_start_end"),
    [
        ("<unk> <s> </s> <pad> river stone", [3, 0, 1, 2]),
        ("[PAD] [unused0] [UNK] [CLS] river [SEP] [MASK]", [0, 2, 3, 5]),
        ("<unk> a b c river", [6, 0, 5, 7]),
    ],
)
def test_a_file_with_its_own_special_tokens_keeps_every_id(
    tmp_path, tokens, pad_unk_start_end, count
):
    path = write_lines(tmp_path / "vocab.txt", [token + count for token in tokens.split()])
    write_pairs(tmp_path, "train", [("river unseen", "river")])
    data = Seq2SeqDataModule(path=tmp_path, vocab=path)
    vocab, [row] = data.source_vocab, rows_by_index(data.train_dataloader()).values()
    assert [vocab.pad_id, vocab.unk_id, vocab.start_id, vocab.end_id] == pad_unk_start_end
    assert row == [4, vocab.unk_id, vocab.end_id]
    with pytest.raises(DataError, match="Remove special_ids"):
        Vocab.load(path, {"pad": 1, "unk": 3, "start": 0, "end": 2})


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("dict.en.txt", ["river 9", "[UNK] 3", "[CLS] 2"]),
        ("counts.txt", ["river 9", "<unk> 3"]),
        ("counts.txt", ["river 9", "<s> 1 #fairseq:overwrite", "</s> 1 #fairseq:overwrite"]),
    ],
)
def test_fairseqs_dictionary_follows_its_four_special_tokens(tmp_path, name, lines):
    assert Vocab.load(write_lines(tmp_path / name, lines)).encode("river") == [4]


def test_decode_skips_ids_that_have_no_token():
    vocab = Vocab.from_words(["a", "b"])
    assert vocab.decode([4, 6, 32110, 5]) == "a b"
    assert vocab.decode([4, 6, 7, 5], ["copied"]) == "a copied b"


def test_a_repeated_token_needs_fairseqs_flag(tmp_path):
    with pytest.raises(DataError, match=r"dict\.txt, line 3: 'a' is also on line 1"):
        Vocab.load(write_lines(tmp_path / "dict.txt", ["a 1", "b 1", "a 1"]))
    lines = ["a 1", "b 1", "a 1 #fairseq:overwrite"]
    assert Vocab.load(write_lines(tmp_path / "dict.txt", lines)).encode("a b") == [6, 5]


def test_a_saved_vocabulary_of_format_version_1_opens(tmp_path):
    stored = {
        "version": 1,
        "tokens": ["<pad>", "<unk>", "<s>", "</s>", "é"],
        "special_ids": {"pad": 0, "unk": 1, "start": 2, "end": 3},
        "tokenizer": {"name": "characters", "lowercase": True, "normalize": None},
    }
    (tmp_path / "old.json").write_text(json.dumps(stored))
    vocab = Vocab.load(tmp_path / "old.json")
    assert vocab.encode("É?") == [4, 1]
    vocab.save(tmp_path / "new.json")
    assert Vocab.load(tmp_path / "new.json") == vocab
    (tmp_path / "future.json").write_text(json.dumps({**stored, "version": 99}))
    with pytest.raises(DataError, match="Upgrade"):
        Vocab.load(tmp_path / "future.json")
