"""The real corpora that no task's own tests count."""

import pytest

from lit_batching import (
    InflectionDataModule,
    LanguageModelDataModule,
    Seq2SeqDataModule,
    TextGenDataModule,
    Vocab,
)

SPLITS = ("train", "val", "test")


def counts(data, splits=SPLITS):
    return [
        len(corpus) for split in splits if (corpus := data.feed.supply.input(split)) is not None
    ]


@pytest.mark.parametrize(
    ("source", "target", "count"),
    [
        ("ntrex_en_de/newstest2019-src.eng.txt", "ntrex_en_de/newstest2019-ref.deu.txt", 1997),
        ("wmt_en_de_10k/src-train.txt", "wmt_en_de_10k/tgt-train.txt", 10_000),
        ("wmt_en_de_10k/src-val.txt", "wmt_en_de_10k/tgt-val.txt", 50),
    ],
)
def test_aligned_files(corpora, source, target, count):
    data = Seq2SeqDataModule(train={"source": corpora / source, "target": corpora / target})
    assert counts(data) == [count]


def test_the_akkadian_data_bin(corpora):
    data = Seq2SeqDataModule(path=corpora / "fairseq_akkadian_en/data-bin")
    assert counts(data) == [50_478, 2812, 2870]
    assert (len(data.source_vocab), len(data.target_vocab)) == (432, 9480)


@pytest.mark.parametrize(
    ("language", "wanted"),
    [
        ("deu", [99_405, 14_201, 28_402]),
        ("hin", [36_300, 5186, 10_372]),
        ("fas", [25_225, 3603, 7208]),
    ],
)
def test_sigmorphon(corpora, language, wanted):
    data = InflectionDataModule(path=corpora / "sigmorphon2020", language=language)
    assert counts(data, (*SPLITS, "predict")) == [*wanted, wanted[-1]]


def test_samsum(corpora):
    assert counts(TextGenDataModule(path=corpora / "textbox_samsum", quoted=True)) == [818, 819]


def test_dailydialog(corpora):
    folder = corpora / "dailydialog_en"
    train = folder / "dialogues_text_En.txt"
    data = TextGenDataModule(path=folder, train=train, source_format="dialogue")
    assert counts(data) == [1000, 995, 996]


def test_coco(corpora):
    assert counts(LanguageModelDataModule(path=corpora / "textbox_coco")) == [10_000] * 3


@pytest.mark.parametrize(("name", "lines"), [("valid.txt", 3760), ("test.txt", 4358)])
def test_wikitext2(corpora, name, lines):
    """Only a file to predict from keeps its blank lines."""
    data = LanguageModelDataModule(predict=corpora / "wikitext2" / name)
    assert counts(data, ["predict"]) == [lines]


def test_the_cnn_dailymail_vocabulary(corpora):
    assert len(Vocab.load(corpora / "cnndm_samples/finished_files/vocab")) == 4 + 1025
