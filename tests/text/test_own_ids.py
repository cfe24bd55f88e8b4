"""A pretrained model gets its own tokenizer's ids, whatever the tokenizer and the task."""

import copy
import io
import json
import logging

import pyarrow as pa
import pytest
import torch

from lit_batching import (
    AbstractiveDataModule,
    DataError,
    LanguageModelDataModule,
    LanguageModelMixtureDataModule,
    MixtureDataModule,
    Seq2SeqDataModule,
    TextGenDataModule,
    Vocab,
)
from lit_batching.text import subwords
from tests.support import write_lines, write_pairs
from tests.text.subword_support import hugging_face_tokenizer, marian, multilingual, pairs, rows

transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.filterwarnings("ignore:Recommended. pip install sacremoses")

PAIRS = pairs(30)
SOURCES, TARGETS = map(list, zip(*PAIRS, strict=True))
TABLE = pa.table({"source": SOURCES, "target": TARGETS})
CODES = {"nllb": ("deu_Latn", "fra_Latn"), "mbart50": ("de_DE", "fr_XX"), "m2m100": ("de", "fr")}
TASKS = {
    "seq2seq": lambda **options: Seq2SeqDataModule(train=TABLE, **options),
    "textgen": lambda **options: TextGenDataModule(train=TABLE, **options),
    "abstractive": lambda **options: AbstractiveDataModule(train=TABLE, copy=False, **options),
    "mixture": lambda **options: MixtureDataModule(corpora={"a": {"train": TABLE}}, **options),
}


def served(data):
    return [rows(data.train_dataloader(), side) for side in ("source", "target")]


def own_ids(own, **languages):
    own = copy.copy(own)
    for name, code in languages.items():
        setattr(own, name, code)
    return [own(SOURCES).input_ids, own(text_target=TARGETS).input_ids]


def tagged_ids(own, style):
    return own_ids(own, **dict(zip(("src_lang", "tgt_lang"), CODES[style], strict=True)))


def restored(data, state):
    torch.save(state, file := io.BytesIO())
    file.seek(0)
    data.load_state_dict(torch.load(file, weights_only=True))
    return data


def in_python(kind, folder):
    return transformers.ByT5Tokenizer() if kind == "byt5" else marian(folder, kind == "separate")


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("kind", ["marian", "separate", "byt5"])
def test_a_tokenizer_written_in_python_gives_its_own_ids(tmp_path, monkeypatch, kind, task):
    monkeypatch.setattr(subwords, "BATCH_ROWS", 4)
    own = in_python(kind, tmp_path)
    data = TASKS[task](tokenizer=own)
    sources, targets = served(data)
    assert [sources, targets] == own_ids(own)
    assert list(map(data.source_vocab.decode, sources)) == SOURCES
    assert list(map(data.target_vocab.decode, targets)) == TARGETS
    assert [data.target_vocab.encode(text) for text in TARGETS] == [row[:-1] for row in targets]


@pytest.mark.parametrize("kind", ["marian", "byt5"])
def test_a_checkpoint_holds_a_tokenizer_written_in_python_as_plain_data(tmp_path, kind):
    (own := in_python(kind, tmp_path)).add_tokens(["walking"])
    own.save_pretrained(saved := tmp_path / "saved")
    data = Seq2SeqDataModule(train=TABLE, tokenizer=saved, share_vocab=True)
    assert served(restored(Seq2SeqDataModule(train=TABLE), data.state_dict())) == own_ids(own)
    data.target_vocab.save(path := tmp_path / "target.json")
    assert served(Seq2SeqDataModule(train=TABLE, vocab=path)) == own_ids(own)


@pytest.mark.filterwarnings("ignore:This sequence already has")
def test_special_tokens_act_on_a_tokenizer_written_in_python():
    own, table = transformers.ByT5Tokenizer(), pa.table({"source": ["a</s>b</s>"], "target": ["c"]})
    for reading, length in ("keep", 4), ("text", 11):
        data = Seq2SeqDataModule(train=table, tokenizer=own, special_tokens=reading)
        assert [len(row) for row in served(data)[0]] == [length]


class Letters(transformers.PreTrainedTokenizer):
    def __init__(self, letters="", **options):
        self.known = ["</s>", "<unk>", *letters]
        super().__init__(**options | {"eos_token": "</s>", "unk_token": "<unk>"})

    @property
    def vocab_size(self):
        return len(self.known)

    def get_vocab(self):
        return {token: i for i, token in enumerate(self.known)}

    def _tokenize(self, text):
        return list(text)

    def _convert_token_to_id(self, token):
        return self.get_vocab().get(token, 1)


def test_a_class_of_the_programs_own_must_survive_saving():
    own = Letters("ab")
    with pytest.raises(DataError, match="Letters does not survive save_pretrained"):
        LanguageModelDataModule(tokenizer=own).target_vocab.encode("ba")
    own.init_kwargs["letters"] = "ab"
    state = LanguageModelDataModule(tokenizer=own).target_vocab.state()
    assert Vocab.from_state(state).encode("ba") == [3, 2]
    model = json.loads(state["tokenizer"]["model"]) | {"class": "elsewhere.Letters"}
    state["tokenizer"]["model"] = json.dumps(model)
    with pytest.raises(DataError, match="Import that class"):
        Vocab.from_state(state).encode("ba")


def test_the_log_counts_special_tokens_in_the_text(caplog):
    table = pa.table({"text": ["a </s> dog </s>", "<pad> 中"]})
    with caplog.at_level(logging.INFO, "lit_batching"):
        LanguageModelDataModule(train=table, tokenizer=hugging_face_tokenizer("t5")).setup("fit")
    assert "train: the target spells 3 special tokens, such as </s>" in caplog.text


@pytest.mark.parametrize("style", CODES)
def test_suffixes_that_are_language_codes_give_the_tags(tmp_path, style):
    (own := multilingual(style, tmp_path)).save_pretrained(saved := tmp_path / "saved")
    source, target = CODES[style]
    write_lines(tmp_path / f"train.{source}", SOURCES)
    write_lines(tmp_path / f"train.{target}", TARGETS)
    before, expected = (own.src_lang, own.tgt_lang), tagged_ids(own, style)
    for form in (own, saved, *saved.glob("tokenizer.json")):
        data = Seq2SeqDataModule(path=tmp_path, source=source, target=target, tokenizer=form)
        assert served(data) == expected
        assert data.target_vocab.tokenizer.template("target").opening == (expected[1][0][0],)
        assert list(map(data.target_vocab.decode, expected[1])) == TARGETS
    assert (own.src_lang, own.tgt_lang) == before


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("style", CODES)
def test_languages_are_named_or_asked_for(tmp_path, style, task):
    own, (source, target) = multilingual(style, tmp_path), CODES[style]
    own.tgt_lang = own.src_lang  # as encoding a target leaves it
    with pytest.raises(DataError, match=r"Set languages=\{source: CODE, target: CODE\}"):
        TASKS[task](tokenizer=own).setup("fit")
    data = TASKS[task](tokenizer=own, languages={"source": source, "target": target})
    assert served(data) == tagged_ids(own, style)
    own.src_lang, own.tgt_lang = source, target
    assert served(TASKS[task](tokenizer=own)) == tagged_ids(own, style)


def test_an_unknown_language_is_refused_with_the_nearest(tmp_path):
    with pytest.raises(DataError, match=r"holds 'deu'.* such as deu_Latn"):
        TASKS["seq2seq"](
            tokenizer=multilingual("nllb", tmp_path), languages={"source": "deu"}
        ).setup()


def test_a_checkpoint_keeps_its_languages_unless_others_are_named(tmp_path):
    own = multilingual("nllb", tmp_path, src_lang="deu_Latn", tgt_lang="fra_Latn")
    state = Seq2SeqDataModule(train=TABLE, tokenizer=own).state_dict()
    assert served(restored(Seq2SeqDataModule(train=TABLE), state)) == own_ids(own)
    other = Seq2SeqDataModule(train=TABLE, test=TABLE, languages={"target": "spa_Latn"})
    other.setup("test")
    assert served(restored(other, state)) == own_ids(own, tgt_lang="spa_Latn")


@pytest.mark.parametrize("languages", [None, {"source": "de", "target": "en"}])
def test_a_mixture_of_several_languages_is_never_tagged_as_one(tmp_path, languages):
    table = pa.table({"de": SOURCES, "fr": SOURCES, "en": TARGETS})
    corpora = {name: {"train": table, "source": name, "target": "en"} for name in ("de", "fr")}
    own = multilingual("m2m100", tmp_path, src_lang="de", tgt_lang="en")
    with pytest.raises(DataError, match="corpora of a mixture must share them"):
        MixtureDataModule(corpora=corpora, tokenizer=own, languages=languages).setup("fit")


LONG = pa.table({"text": ["a" + " dog" * 19]})


def part_lengths(data):
    return sorted(n for batch in data.train_dataloader() for n in batch.target_lengths.tolist())


@pytest.fixture
def limited():
    own = hugging_face_tokenizer("gpt2")
    own.model_max_length = 8
    return own


@pytest.mark.parametrize(
    ("options", "lengths"),
    [({}, [5, 8, 8]), ({"max_length": 16}, [5, 16]), ({"overlong": "truncate"}, [8])],
)
def test_documents_are_split_at_the_tokenizers_limit(limited, options, lengths):
    assert (
        part_lengths(LanguageModelDataModule(train=LONG, tokenizer=limited, **options)) == lengths
    )


def test_the_tokenizers_limit_holds_in_a_mixture_and_under_any_policy(limited):
    mixture = LanguageModelMixtureDataModule(corpora={"a": {"train": LONG}}, tokenizer=limited)
    assert part_lengths(mixture) == [5, 8, 8]
    with pytest.raises(DataError, match="length 21, over max_length=8"):
        LanguageModelDataModule(train=LONG, tokenizer=limited, overlong="error").setup()


def test_a_checkpoint_with_no_limit_keeps_its_parts(limited):
    data = LanguageModelDataModule(train=LONG, tokenizer=limited)
    data.setup()
    del (state := data.state_dict())["tokenizer"]["max_length"]
    assert part_lengths(restored(data, state)) == [21]


def test_a_language_model_refuses_a_source(tmp_path):
    with pytest.raises(DataError, match="Leave `source` out"):
        LanguageModelDataModule(source="prompt", target="completion")
    corpora = {"a": {"path": write_pairs(tmp_path, "train", PAIRS), "source": "src"}}
    with pytest.raises(DataError, match="Leave `source` out"):
        LanguageModelMixtureDataModule(corpora=corpora).setup()
