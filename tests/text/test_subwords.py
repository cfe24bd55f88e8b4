import pickle
import sys
from pathlib import PureWindowsPath

import pytest
import torch

from lit_batching import Cache, DataError, LanguageModelDataModule, Seq2SeqDataModule, Vocab
from lit_batching.text import subwords
from tests.support import Probe, python, trainer, write_lines, write_pairs
from tests.text.subword_support import (
    STYLES,
    hugging_face_tokenizer,
    pairs,
    rows,
    sentencepiece_model,
)

PAIRS = pairs(60)
SOURCES, TARGETS = map(list, zip(*PAIRS, strict=True))
LAYOUTS = [{}, {"pack": True}, {"left_pad_source": True, "left_pad_target": True}]

pytest.importorskip("sentencepiece")


@pytest.fixture
def folder(tmp_path):
    return write_pairs(tmp_path, "train", PAIRS)


def ids(data, side="source"):
    return rows(data.train_dataloader(), side)


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("style", STYLES)
def test_ids_are_exactly_a_pretrained_tokenizers_own(folder, style, layout):
    own = hugging_face_tokenizer(style)
    data = Seq2SeqDataModule(path=folder, tokenizer=own, max_tokens=128, **layout)
    added = [own.eos_token_id] * (style == "gpt2")  # a target always closes
    assert ids(data) == own(SOURCES).input_ids
    assert ids(data, "target") == [row + added for row in own(TARGETS).input_ids]
    assert [data.target_vocab.decode(row) for row in ids(data, "target")] == TARGETS
    assert len(data.source_vocab) == len(own)


@pytest.mark.parametrize("style", ["bart", "mbart"])
def test_truncation_keeps_the_template(folder, style):
    own = hugging_face_tokenizer(style)
    data = Seq2SeqDataModule(path=folder, tokenizer=own, max_length=5, overlong="truncate")
    assert ids(data) == own(SOURCES, truncation=True, max_length=5).input_ids


@pytest.mark.parametrize("style", ["t5", "bert", "gpt2"])
def test_every_form_of_a_tokenizer_gives_the_same_ids(folder, style):
    own = hugging_face_tokenizer(style)
    expected = own(SOURCES).input_ids
    own(SOURCES, padding=style != "gpt2", truncation=True, max_length=4)  # these settings stick
    own.save_pretrained(saved := folder / "saved")
    for form in (own, own.backend_tokenizer, saved, str(saved / "tokenizer.json")):
        data = Seq2SeqDataModule(path=folder, tokenizer=form)
        assert ids(data) == expected
        assert data.target_vocab.end_id == (own.sep_token_id or own.eos_token_id)


@pytest.mark.parametrize("style", [*STYLES, "bpe", "unigram"])
def test_a_special_token_spelt_in_the_text_can_stay_text(tmp_path, style):
    own = hugging_face_tokenizer(style) if style in STYLES else style
    text = "a </s> <s> dog" if style in STYLES else "a </s> <pad> <unk> dog"
    text += " <|endoftext|>" * (style == "gpt2")
    write_pairs(tmp_path, "train", [(text, text + " [SEP] [PAD] <pad> <de>")])
    reading = {"special_tokens": "text"} if style in STYLES else {}
    data = Seq2SeqDataModule(path=tmp_path, tokenizer=own, **reading)
    vocab, [source], [target] = data.target_vocab, ids(data), ids(data, "target")
    assert vocab.decode(source) == text or style == "bert"
    assert target.count(vocab.end_id) == 1
    assert target.count(vocab.pad_id) == (style == "gpt2")


@pytest.mark.parametrize("style", STYLES)
def test_special_tokens_in_the_text_have_their_own_ids(tmp_path, style):
    own = hugging_face_tokenizer(style)
    own.add_special_tokens({"extra_special_tokens": ["<|turn|>"]})
    text = "<|turn|>a dog " + " ".join(own.all_special_tokens) + " walks"
    plain = own(text, add_special_tokens=False).input_ids
    write_pairs(tmp_path, "train", [(text, "a")])
    data = Seq2SeqDataModule(path=tmp_path, tokenizer=own)
    assert ids(data) == own([text]).input_ids and data.source_vocab.encode(text) == plain
    documents = LanguageModelDataModule(path=tmp_path / "train.src", tokenizer=own)
    assert ids(documents, "target") == [[*plain, data.source_vocab.end_id]]


def test_a_saved_tokenizer_that_does_not_say_reads_special_tokens_as_text():
    state = Seq2SeqDataModule(tokenizer=hugging_face_tokenizer("gpt2")).source_vocab.state()
    assert len(Vocab.from_state(state).encode("<|endoftext|>")) == 1
    del state["tokenizer"]["special_tokens"]
    assert len(Vocab.from_state(state).encode("<|endoftext|>")) > 5


def test_a_hub_name_is_not_respelt_as_a_path(monkeypatch):
    asked, own = [], hugging_face_tokenizer("t5")
    auto = pytest.importorskip("transformers").AutoTokenizer
    monkeypatch.setattr(auto, "from_pretrained", lambda name, **_: asked.append(name) or own)
    data = Seq2SeqDataModule(tokenizer="owner/model")
    monkeypatch.setattr("lit_batching.corpus.finding.localize", lambda name, *_: OnWindows(name))
    assert len(data.source_vocab) == len(own) and asked == ["owner/model"]


class OnWindows(PureWindowsPath):
    def is_file(self):
        return False

    is_dir = is_file


def test_a_sentencepiece_vocab_file_keeps_the_models_ids(tmp_path):
    own = sentencepiece_model()
    lines = [f"{own.id_to_piece(i)}\t{own.get_score(i) / 7:g}" for i in range(len(own))]
    vocab = Vocab.load(write_lines(tmp_path / "spm.vocab", lines))
    assert vocab.tokens == [*own.id_to_piece(list(range(len(own)))), "<pad>"]
    assert vocab.special_ids == {"unk": 0, "start": 1, "end": 2, "pad": len(own)}


def test_a_sentencepiece_model_keeps_its_ids_and_gains_padding(folder):
    own = sentencepiece_model()
    (folder / "spm.model").write_bytes(own.serialized_model_proto())
    for form in (own, folder / "spm.model", f"file://{folder}/spm.model"):
        data = Seq2SeqDataModule(path=folder, tokenizer=form)
        assert ids(data) == own.encode(SOURCES, add_eos=True)
        assert (data.source_vocab.pad_id, len(data.source_vocab)) == (len(own), len(own) + 1)


def test_a_sentencepiece_model_may_take_its_ids_from_a_dictionary(folder):
    own = sentencepiece_model()
    pieces = own.id_to_piece(list(range(3, len(own))))[::-1]
    dictionary = write_lines(folder / "pieces.txt", [f"{piece} 1" for piece in pieces])
    data = Seq2SeqDataModule(path=folder, tokenizer=own, vocab=dictionary)
    spelt = own.encode(SOURCES, out_type=str)
    assert ids(data) == [[4 + pieces.index(piece) for piece in row] + [2] for row in spelt]


def test_rows_keep_their_order_across_encoding_threads(folder, monkeypatch):
    monkeypatch.setattr(subwords, "BATCH_ROWS", 7)
    own = sentencepiece_model()
    assert ids(Seq2SeqDataModule(path=folder, tokenizer=own)) == own.encode(SOURCES, add_eos=True)


def test_the_cache_follows_a_models_content(folder):
    for size in (30, 40):
        own = sentencepiece_model(size)
        (folder / "spm.model").write_bytes(own.serialized_model_proto())
        data = Seq2SeqDataModule(path=folder, tokenizer=folder / "spm.model")
        assert ids(data) == own.encode(SOURCES, add_eos=True)


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
def test_a_trained_model_is_joint_and_gives_the_text_back(tmp_path, kind):
    odd = [("ﬁne Ｗide\u00a0text\twith  gaps ", "中文 " + "x" * 5000 + "y")]
    write_pairs(tmp_path, "train", PAIRS + odd)
    data = Seq2SeqDataModule(path=tmp_path, tokenizer=kind, vocab_size=48, max_tokens=8000)
    vocab = data.source_vocab
    assert vocab == data.target_vocab and 36 < len(vocab) <= 48
    assert vocab.special_ids == {"start": 0, "pad": 1, "end": 2, "unk": 3}
    for side, texts in zip(("source", "target"), zip(*PAIRS, *odd, strict=True), strict=True):
        assert list(map(vocab.decode, ids(data, side))) == [" ".join(t.split()) for t in texts]
    assert ids(data)[:-1] == vocab.tokenizer.processor.encode(SOURCES, add_eos=True)
    assert vocab.decode(vocab.encode("a dog?")) == "a dog<unk>"


def test_a_model_is_trained_once(folder):
    first = Seq2SeqDataModule(path=folder, tokenizer="unigram")
    first.setup()
    entries, second = Cache().entries(), Seq2SeqDataModule(path=folder, tokenizer="unigram")
    assert ids(second) == ids(first)
    assert Cache().entries() == entries


def test_carved_rows_teach_the_model_nothing_and_are_the_same_for_any_tokenizer(tmp_path):
    own_letters = [chr(0x4E00 + i) for i in range(60)]
    write_pairs(tmp_path, "train", [(letter, "a") for letter in own_letters])
    trained, given, words = (
        Seq2SeqDataModule(path=tmp_path, tokenizer=tokenizer, val_size=20)
        for tokenizer in ("bpe", sentencepiece_model(), "whitespace")
    )
    members = words.feed.supply.input("train").members.tolist()
    assert [letter in trained.source_vocab.tokens for letter in own_letters] == members
    assert given.feed.supply.input("train").members.tolist() == members


class Sources(Probe):
    def predict_step(self, batch, batch_idx):
        return batch


@pytest.mark.parametrize("later", ["whitespace", "bpe"])
@pytest.mark.parametrize("kind", ["bpe", "bart"])
def test_a_checkpoint_carries_the_tokenizer(folder, kind, later):
    tokenizer = kind if kind == "bpe" else hugging_face_tokenizer(kind)
    data = Seq2SeqDataModule(path=folder, tokenizer=tokenizer, source_prefix="a dog , ")
    (fitter := trainer(max_steps=1)).fit(Sources(), datamodule=data)
    fitter.save_checkpoint(path := folder / "model.ckpt", weights_only=False)
    fresh = Seq2SeqDataModule(predict=folder / "train.src", tokenizer=later)
    batches = trainer().predict(Sources(), datamodule=fresh, ckpt_path=path, weights_only=True)
    assert rows(batches, "source") == ids(data)
    assert fresh.source_vocab.decode(ids(data)[0]) == f"a dog , {SOURCES[0]}"


@pytest.mark.parametrize("kind", ["bpe", "bart"])
def test_a_saved_vocabulary_and_a_pickle_carry_the_tokenizer(folder, kind):
    tokenizer = kind if kind == "bpe" else hugging_face_tokenizer(kind)
    data = Seq2SeqDataModule(path=folder, tokenizer=tokenizer)
    data.source_vocab.save(folder / "vocab.json")
    assert Vocab.load(folder / "vocab.json") == data.source_vocab
    assert ids(Seq2SeqDataModule(path=folder, vocab=folder / "vocab.json")) == ids(data)
    assert ids(pickle.loads(pickle.dumps(data))) == ids(data)


def test_a_prefix_leaves_a_blank_source_empty(tmp_path):
    write_pairs(tmp_path, "train", [("a", "b"), (" ", "c")])
    data = Seq2SeqDataModule(path=tmp_path, source_prefix="say: ")
    assert list(map(data.source_vocab.decode, ids(data))) == ["say: a"]


def test_a_language_model_takes_the_same_tokenizers(tmp_path):
    own, path = hugging_face_tokenizer("gpt2"), write_lines(tmp_path / "text.txt", SOURCES)
    data = LanguageModelDataModule(path=path, tokenizer=own)
    assert ids(data, "target") == [[*row, own.eos_token_id] for row in own(SOURCES).input_ids]
    assert torch.all(next(iter(data.train_dataloader())).target_in[:, 0] == own.bos_token_id)
    data = LanguageModelDataModule(path=path, tokenizer="bpe")
    assert list(map(data.target_vocab.decode, ids(data, "target"))) == SOURCES


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tokenizer": "whitespce"}, "Use one of: whitespace, characters, bpe, unigram"),
        ({"tokenizer": "absent/spm.model"}, "There is no tokenizer at absent/spm.model"),
        ({"tokenizer": "train.src"}, "neither a SentencePiece model nor a tokenizer.json"),
        ({"tokenizer": "empty.json"}, "neither a SentencePiece model nor a tokenizer.json"),
        ({"special_tokens": "text"}, "Leave `special_tokens` out"),
        ({"languages": {"source": "de"}}, "Leave `languages` out"),
        ({"languages": "de"}, "languages goes by side"),
        ({"tokenizer": 3}, "Give a name, a file or a model"),
        ({"tokenizer": "bpe", "vocab_size": 8}, r"too small: .* characters need \d\d"),
        ({"tokenizer": "bpe", "min_count": 2}, "Set min_count=1"),
        ({"tokenizer": "bpe", "vocab": "words.txt"}, "has a vocabulary of its own"),
        ({"tokenizer": "bpe", "path": None, "predict": "train.src"}, "Give `train`, `vocab` or a"),
    ],
    ids=str,
)
def test_a_mistake_is_explained(folder, monkeypatch, options, message):
    monkeypatch.chdir(folder)
    write_lines(folder / "empty.json", ["{}"])
    write_lines(folder / "words.txt", ["dog 1"])
    with pytest.raises(DataError, match=message):
        assert Seq2SeqDataModule(**{"path": folder, **options}).vocabs


@pytest.mark.parametrize(
    ("library", "tokenizer"), [("sentencepiece", "bpe"), ("transformers", "owner/name")]
)
def test_a_missing_extra_gives_its_install_command(folder, monkeypatch, library, tokenizer):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(DataError, match=rf"pip install {library}"):
        Seq2SeqDataModule(path=folder, tokenizer=tokenizer).setup()


def test_extras_are_not_imported_unless_used(folder):
    script = (
        "import sys, lightning\n"  # whose torchmetrics imports any transformers that it finds
        "extras = {'transformers', 'datasets', 'tokenizers', 'sentencepiece'}\n"
        "for name in extras: sys.modules.pop(name, None)\n"
        "import lit_batching.models.pretrained\n"
        "list(lit_batching.Seq2SeqDataModule(path=sys.argv[1]).train_dataloader())\n"
        "print(extras & set(sys.modules))"
    )
    assert python("-c", script, folder).stdout.strip() == "set()"
