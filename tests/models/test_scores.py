"""Scores are right in any script, and predictions are the model's text."""

import urllib.error

import pytest
import sacrebleu
import torch
from rouge_score.rouge_scorer import RougeScorer

from lit_batching import (
    DataError,
    ExtractiveDataModule,
    LanguageModelDataModule,
    PredictionWriter,
    Seq2SeqDataModule,
    TextGenDataModule,
    Vocab,
)
from lit_batching.models import Extractor, LanguageModel, TextGenerator, Translator
from lit_batching.models.pretrained import PretrainedTranslator
from lit_batching.scoring.pieces import joiner
from lit_batching.scoring.rouge import rouge
from tests.support import flat, trainer, write_lines, write_pairs
from tests.tasks.summaries import write_records
from tests.text.subword_support import hugging_face_tokenizer

SIZES = {"source": 8, "target": 8}
CHINESE = "今天早上我们在湖边散步了很久。", "今天早上我们在河边散步了很久。"
JAPANESE = "今朝は湖のそばを長く歩きました。", "今朝は川のそばを長く歩きました。"
THAI = "เช้านี้เราเดินเล่นริมทะเลนานมาก", "เช้านี้เราเดินเล่นริมแม่น้ำนานมาก"
KOREAN = "오늘 아침 우리는 호수 옆을 오래 걸었다", "오늘 아침 우리는 강 옆을 오래 걸었다"
ENGLISH = "We walked by the lake in 北京 for hours.", "We walked by the river in 北京 for hours."


def sizes(data):
    return {name: len(vocab) for name, vocab in data.vocabs.items()}


def scored(kind, data, outputs, folder):
    """The BLEU and the predictions of a model that writes `outputs`."""

    class Scripted(kind):
        def generate(self, batch):
            rows = [torch.tensor(data.target_vocab.encode(outputs[i])) for i in batch.index]
            return torch.nn.utils.rnn.pad_sequence(rows, True, data.target_vocab.pad_id)

    writer = PredictionWriter(folder / "out.txt")
    run = trainer(callbacks=[writer], default_root_dir=folder)
    [scores] = run.test(Scripted(sizes(data), width=8), datamodule=data, verbose=False)
    return scores["test/bleu"], writer.path.read_text("utf-8").splitlines()


@pytest.mark.parametrize(
    ("suffix", "texts", "tokenize"),
    [
        ("zh", CHINESE, "zh"),
        ("tgt", CHINESE, "zh"),
        ("zho_Latn", ENGLISH, "zh"),
        ("ja", JAPANESE, "char"),
        ("tgt", JAPANESE, "char"),
        ("tgt", THAI, "char"),
        ("ko", KOREAN, "13a"),
        ("tgt", ENGLISH, "13a"),
    ],
)
def test_bleu_has_the_tokenizer_for_its_language(tmp_path, monkeypatch, suffix, texts, tokenize):
    for language in ("ja", "ko"):
        monkeypatch.setattr(f"sacrebleu.tokenizers.tokenizer_{language}_mecab.MeCab", None)
    output, reference = texts
    write_pairs(tmp_path, "train", [("a", output)], ("src", suffix))
    write_pairs(tmp_path, "test", [("a", reference)], ("src", suffix))
    data = Seq2SeqDataModule(path=tmp_path, source="src", target=suffix, tokenizer="characters")
    score, _ = scored(Translator, data, [output], tmp_path)
    wanted = sacrebleu.corpus_bleu([output], [[reference]], tokenize=tokenize).score
    assert score == pytest.approx(wanted) and score > 20
    assert f"tok:{tokenize}|" in (tmp_path / "bleu_signature.txt").read_text()


@pytest.mark.parametrize("kind", [Translator, TextGenerator, PretrainedTranslator])
@pytest.mark.parametrize("tokenize", ["ja-mecab", "flores200", "moses"])
def test_a_bleu_tokenizer_that_cannot_work_is_refused_at_once(
    kind, tokenize, monkeypatch, tmp_path
):
    def offline(*arguments):
        raise urllib.error.URLError("no network")

    monkeypatch.setattr("sacrebleu.tokenizers.tokenizer_ja_mecab.MeCab", None)
    monkeypatch.setattr("sacrebleu.tokenizers.tokenizer_spm.SACREBLEU_DIR", str(tmp_path))
    monkeypatch.setattr("sacrebleu.tokenizers.tokenizer_spm.download_file", offline)
    with pytest.raises(DataError, match=r"\Amodel\.bleu_tokenize=.*\Z"):
        kind(SIZES, bleu_tokenize=tokenize)


@pytest.mark.parametrize(
    ("module", "kind"), [(Seq2SeqDataModule, Translator), (TextGenDataModule, TextGenerator)]
)
@pytest.mark.parametrize(
    ("target", "text"),
    [
        ("@@ -1,3 +1,4 @@ def main", None),
        ("@@@ -1 -1 +1 @@@ x", None),
        ("load is ▁ ▃ ▇ this week", None),
        ("▁▃▇ ▁▁▂ ▁ ▃ ▇", None),
        ("ein klei@@ ner Hund rennt", "ein kleiner Hund rennt"),
        ("▁ein ▁klei ner ▁Hund ▁ @@ ▁rennt", "ein kleiner Hund @@ rennt"),
        ("▁ 今天 早上 我们 散步", "今天早上我们散步"),
    ],
)
def test_marks_are_joined_only_in_a_corpus_that_was_cut(tmp_path, module, kind, target, text):
    for split in ("train", "test"):
        write_pairs(tmp_path, split, [("a", target)])
    score, predictions = scored(kind, module(path=tmp_path), [target], tmp_path)
    assert (score, predictions) == (pytest.approx(100), [text or target])


def test_sentences_in_subwords_keep_their_separator(tmp_path):
    write_pairs(tmp_path, "test", [("a", "the dog walks\tred houses")])
    own = hugging_face_tokenizer("gpt2")
    data = TextGenDataModule(path=tmp_path, tokenizer=own, target_format="sentences")
    model = TextGenerator(sizes(data), width=8)
    model.generate = lambda batch: batch.target_out
    writer = PredictionWriter(tmp_path / "out.txt")
    run = trainer(callbacks=[writer], default_root_dir=tmp_path)
    assert run.test(model, datamodule=data, verbose=False)[0]["test/bleu"] == pytest.approx(100)
    assert writer.path.read_text() == "the dog walks \t red houses\n"


def test_a_stray_mark_does_not_make_a_corpus_cut():
    vocab = Vocab.from_words([f"w{i}" for i in range(200)] + ["lol@@", "▁the", "▁"])
    assert joiner(vocab)("lol@@ w1 ▁the ▁ w2") == "lol@@ w1 ▁the ▁ w2"


def test_real_data_bins_are_cut(corpora):
    for name, text in {
        "fairseq_iwslt14_legacy/dict.en.txt": "a@@ b c",
        "fairseq_akkadian_en/data-bin/dict.en.txt": "▁a b ▁c",
        "fairseq_akkadian_en/data-bin/dict.ak.txt": "▁ a b ▁ c",
    }.items():
        assert joiner(Vocab.load(corpora / name))(text) == "ab c"


@pytest.mark.parametrize(("line", "text"), [("x @@ y ▁ ▃", "@@ y ▁ ▃"), ("x a@@ b c", "ab c")])
def test_a_language_model_joins_marks_alike(tmp_path, line, text):
    train, prompt = write_lines(tmp_path / "a.txt", [line] * 8), write_lines(tmp_path / "b", ["x"])
    data = LanguageModelDataModule(train=train, predict=prompt)
    torch.manual_seed(0)
    model = LanguageModel(sizes(data), 1, 32, dropout=0, learning_rate=0.02, warmup_steps=5)
    trainer(max_steps=30).fit(model, datamodule=data)
    assert flat(trainer().predict(model, datamodule=data)) == [text]


@pytest.mark.parametrize(
    ("summary", "reference", "rouge1"),
    [
        ("我们散步", "我们跑步", 75),
        ("用GPU训练。", "用 gpu 训练", 100),
        ("Кошка спит", "кошка ест", 50),
        ("Η ΟΔΌΣ", "η οδός", 100),
        ("वह किताब", "वह कातिब", 50),
        ("très schön", "tre\u0300s schün", 50),
        ("ไปดี", "ไปดู", 200 / 3),
    ],
)
def test_rouge_reads_any_script(summary, reference, rouge1):
    assert rouge([summary], [[reference]], "en")["rouge1"] == pytest.approx(rouge1)
    assert set(rouge([reference], [[reference]], "en").values()) == {100}


def test_english_rouge_is_as_published():
    reference = "The dogs’ owners weren't running_far — 3.5 km. " * 40 + "A naïve β test."
    summary = "A naive owner's dog ran 5 km for a β test"
    wanted = RougeScorer(["rouge1", "rouge2"], use_stemmer=True).score(reference, summary)
    scores = rouge([summary], [[reference]], "en")
    assert [scores[k] for k in wanted] == pytest.approx([100 * s.fmeasure for s in wanted.values()])


@pytest.mark.parametrize("tokenizer", ["whitespace", "characters"])
def test_the_baselines_find_the_sentences_of_an_unspaced_script(tmp_path, tokenizer):
    record = {"source": f"昨夜下了一场大雨。{CHINESE[0]}晚饭吃的是面条。", "target": CHINESE[1]}
    file = write_records(tmp_path / "zh.jsonl", [record])
    data = ExtractiveDataModule(train=file, test=file, tokenizer=tokenizer)
    [scores] = trainer().test(Extractor(sizes(data)), datamodule=data, verbose=False)
    assert scores["test/oracle_rouge1"] == pytest.approx(100 * 13 / 14)
    assert scores["test/lead1_rouge1"] == pytest.approx(100 * 2 / 22)


def test_segmented_text_is_labelled_by_its_words(tmp_path):
    record = {"source": ["中国人 民主 主义", "人民 来 了"], "target": ["中国 人民"]}
    data = ExtractiveDataModule(train=write_records(tmp_path / "zh.jsonl", [record]))
    assert next(iter(data.train_dataloader())).target_out.tolist() == [[1]]
