import random

import pytest

from lit_batching import Cache, DataError, Seq2SeqDataModule
from tests.formats.databin_files import write_databin, write_dictionary
from tests.support import decoded_pairs, rows_by_index, write_lines

PAIRS = [([4, 5], [6]), ([6], [4, 5, 6]), ([5, 3, 4], [5, 4])]
TEXT = [("a b", "c"), ("c", "a b c"), ("b <unk> a", "b a")]

both_formats = pytest.mark.parametrize("legacy", [False, True])


@both_formats
def test_the_pair_is_inferred_and_ids_are_kept(tmp_path, legacy):
    write_databin(tmp_path, "train", PAIRS, legacy)
    write_lines(tmp_path / "notes.my-draft.txt", ["no language pair"])
    data = Seq2SeqDataModule(path=tmp_path)
    assert list(rows_by_index(data.train_dataloader()).values()) == [[*s, 2] for s, _ in PAIRS]
    assert decoded_pairs(data) == TEXT


@pytest.mark.parametrize("options", [{"source": "en", "target": "de"}, {"source": "en"}])
def test_either_direction_in_the_name(tmp_path, options):
    data = Seq2SeqDataModule(path=write_databin(tmp_path, "train", PAIRS), **options)
    assert decoded_pairs(data) == [pair[::-1] for pair in TEXT]


@pytest.mark.parametrize("languages", [("zh-CN", "en"), ("en", "pt-BR"), ("bpe.de", "bpe.en")])
def test_language_codes_may_hold_hyphens_and_dots(tmp_path, languages):
    write_databin(tmp_path, "train", PAIRS, languages=languages)
    named = dict(zip(("source", "target"), languages, strict=True))
    assert decoded_pairs(Seq2SeqDataModule(path=tmp_path, **named)) == TEXT
    assert decoded_pairs(Seq2SeqDataModule(path=tmp_path)) == TEXT


def test_two_pairs_in_a_folder_must_be_told_apart(tmp_path):
    write_databin(tmp_path, "train", PAIRS)
    write_databin(tmp_path, "train", PAIRS[:1], languages=("fr", "en"))
    with pytest.raises(DataError, match=r"ambiguous \(found de-en, fr-en\)"):
        Seq2SeqDataModule(path=tmp_path).setup("fit")
    assert decoded_pairs(Seq2SeqDataModule(path=tmp_path, source="fr")) == TEXT[:1]


@both_formats
@pytest.mark.parametrize("options", [{}, {"left_pad_source": True}])
def test_shards_follow_each_other_in_numeric_order(tmp_path, legacy, options):
    rng, expected = random.Random(0), []
    for shard in ["", *range(1, 12)]:
        pairs = [([rng.randrange(4, 10) for _ in range(rng.randint(1, 9))], [4]) for _ in range(5)]
        write_databin(tmp_path, f"train{shard}", pairs, legacy)
        expected += [[*source, 2] for source, _ in pairs]
    loader = Seq2SeqDataModule(path=tmp_path, max_tokens=80, **options).train_dataloader()
    assert list(rows_by_index(loader).values()) == expected


def test_ids_stay_in_their_files(tmp_path):
    write_databin(tmp_path, "train", [([4] * 1000, [5] * 1000)] * 100)
    Seq2SeqDataModule(path=tmp_path).setup("fit")
    assert sum(entry.size for entry in Cache().entries()) < 10_000


def test_a_prefix_names_a_binary_split_and_text_is_encoded_with_its_dictionary(tmp_path):
    write_databin(tmp_path, "part", PAIRS)
    data = Seq2SeqDataModule(
        train=tmp_path / "part", predict=write_lines(tmp_path / "new", ["c z"])
    )
    assert decoded_pairs(data) == TEXT
    assert rows_by_index(data.predict_dataloader()) == {0: [6, 3, 2]}


def test_an_unknown_word_in_a_reference_matches_no_hypothesis(tmp_path):
    data = Seq2SeqDataModule(path=write_databin(tmp_path, "test", [([4], [5, 3])]))
    assert data.texts("test", "target", [0]) == ["b unknownreferenceword"]


@both_formats
@pytest.mark.parametrize("suffix", ["idx", "bin"])
def test_every_truncation_is_an_error_that_names_the_file(tmp_path, legacy, suffix):
    file = write_databin(tmp_path, "train", PAIRS, legacy) / f"train.de-en.en.{suffix}"
    whole = file.read_bytes()
    for size in range(8, len(whole), 5):
        file.write_bytes(whole[:size])
        with pytest.raises(DataError, match=rf"{file.name} is truncated.*rerun fairseq-preprocess"):
            Seq2SeqDataModule(path=tmp_path).setup("fit")


@pytest.mark.parametrize("name", ["train.de-en.en.idx", "train.de-en.en.bin", "dict.en.txt"])
def test_a_missing_file_is_named(tmp_path, name):
    (write_databin(tmp_path, "train", PAIRS) / name).unlink()
    with pytest.raises(DataError, match=name):
        Seq2SeqDataModule(path=tmp_path).setup("fit")


@both_formats
def test_an_id_beyond_the_dictionary_names_its_sentence(tmp_path, legacy):
    write_databin(tmp_path, "train", PAIRS, legacy)
    write_dictionary(tmp_path / "dict.de.txt", "ab")
    with pytest.raises(DataError, match=r"de\.bin, sentence \(line\) 2: id 6 is beyond.*dict\.de"):
        Seq2SeqDataModule(path=tmp_path).setup("fit")


@pytest.mark.parametrize("split", ["valid", "test"])
def test_akkadian_text_encodes_to_exactly_its_binary_ids(corpora, split):
    root = corpora / "fairseq_akkadian_en"
    pair = {"source": "ak", "target": "en"}
    vocab = {side: root / f"data-bin/dict.{language}.txt" for side, language in pair.items()}
    text = Seq2SeqDataModule(test=root / "text" / split, vocab=vocab, **pair).test_dataloader()
    binary = Seq2SeqDataModule(test=root / "data-bin" / split).test_dataloader()
    for side, language in (("source", "ak"), ("target_out", "en")):
        stored = (root / f"data-bin/{split}.ak-en.{language}.bin").read_bytes()
        rows = rows_by_index(text, side)
        assert [i for row in rows.values() for i in row] == memoryview(stored).cast("H").tolist()
        assert rows == rows_by_index(binary, side)


def test_the_legacy_iwslt_files_load(corpora):
    data = Seq2SeqDataModule(path=corpora / "fairseq_iwslt14_legacy")
    assert [len(decoded_pairs(data, split)) for split in ("val", "test")] == [7283, 6750]
