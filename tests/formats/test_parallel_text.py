import bz2
import gzip
import lzma

import pytest

from lit_batching import DataError, Seq2SeqDataModule
from lit_batching.formats import files
from tests.support import decoded_pairs, random_pairs, rows_by_index, write_lines, write_pairs

PAIRS = [("größe 1", "size"), ("b", "𒀭 c d"), ("e f", "g")]
DE_EN = {"source": "de", "target": "en"}


@pytest.mark.parametrize("block_bytes", [3, 1 << 20])
@pytest.mark.parametrize(
    "save",
    [
        lambda data: data,
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.rstrip(b"\n"),
        lambda data: data + b"\n \n",
        lambda data: data.replace(b" ", b" \t "),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, monkeypatch, save, block_bytes):
    monkeypatch.setattr(files, "BLOCK_BYTES", block_bytes)
    file = write_pairs(tmp_path / "données", "train", PAIRS) / "train.src"
    file.write_bytes(save(file.read_bytes()))
    assert decoded_pairs(Seq2SeqDataModule(path=file.parent)) == PAIRS


@pytest.mark.parametrize("stray", ["\r", "\u2028", "\u2029", "\x85", "\x0b", "\x0c", "\x1c"])
def test_only_lf_and_crlf_end_a_line(tmp_path, stray):
    write_pairs(tmp_path, "train", [(f"a{stray}b", "x"), ("c", "y")])
    assert decoded_pairs(Seq2SeqDataModule(path=tmp_path)) == [("a b", "x"), ("c", "y")]


@pytest.mark.parametrize(("suffix", "codec"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files_are_read_and_cut_ones_refused(tmp_path, suffix, codec):
    plain = write_pairs(tmp_path, "train", PAIRS) / "train.tgt"
    packed = tmp_path / f"train.tgt.{suffix}"
    packed.write_bytes(codec.compress(plain.read_bytes()))
    plain.unlink()
    assert decoded_pairs(Seq2SeqDataModule(path=tmp_path)) == PAIRS
    assert decoded_pairs(Seq2SeqDataModule(train=tmp_path / "train")) == PAIRS
    packed.write_bytes(packed.read_bytes()[:-12])
    with pytest.raises(DataError, match=packed.name):
        Seq2SeqDataModule(path=tmp_path).setup("fit")


def test_undecodable_bytes_name_the_line_and_the_option(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BLOCK_BYTES", 64)
    pairs = [*random_pairs(40), ("größe", "x")]
    file = write_pairs(tmp_path, "train", pairs) / "train.src"
    file.write_bytes(file.read_bytes().decode().encode("latin-1"))
    with pytest.raises(DataError, match=r"train\.src, line 41: .*encoding=latin-1"):
        Seq2SeqDataModule(path=tmp_path).setup("fit")
    assert decoded_pairs(Seq2SeqDataModule(path=tmp_path, encoding="latin-1")) == pairs


def test_unequal_line_counts_name_both_files(tmp_path):
    write_pairs(tmp_path, "train", PAIRS)
    write_lines(tmp_path / "train.tgt", ["x", "y"])
    with pytest.raises(
        DataError, match=r"train\.src has 3 lines but .*train\.tgt has 2, so line 3"
    ):
        Seq2SeqDataModule(path=tmp_path).setup("fit")


def test_shards_are_aligned_one_by_one(tmp_path):
    for shard, pair in enumerate(PAIRS):
        write_pairs(tmp_path, f"train.{shard}", [pair])
    write_lines(tmp_path / "train.0.src", [PAIRS[0][0], ""])
    data = Seq2SeqDataModule(path=tmp_path)
    assert decoded_pairs(data) == PAIRS
    assert data.texts("train", "source", [2, 1]) == ["e f", "b"]
    write_lines(tmp_path / "train.0.src", ["a", "one too many"])
    write_lines(tmp_path / "train.1.tgt", ["b", "made up for here"])
    with pytest.raises(DataError, match=r"train\.0\.src has 2 lines"):
        Seq2SeqDataModule(path=tmp_path).setup("fit")


@pytest.mark.parametrize("name", ["valid", "val", "dev", "val.lc.tok", "valid.de-en", "dev_2016"])
def test_validation_goes_by_its_usual_names(tmp_path, name):
    write_pairs(tmp_path, "train", PAIRS, ("de", "en"))
    write_pairs(tmp_path, name, PAIRS[:2], ("de", "en"))
    write_pairs(tmp_path, "devices", PAIRS, ("de", "en"))
    assert decoded_pairs(Seq2SeqDataModule(path=tmp_path, **DE_EN), "val") == PAIRS[:2]


@pytest.mark.parametrize(
    "names", [("test2016", "test2017"), ("test", "test.tok"), ("test1", "test3")]
)
def test_two_candidates_for_a_split_are_listed(tmp_path, names):
    for name in ("train", *names):
        write_pairs(tmp_path, name, PAIRS)
    with pytest.raises(DataError, match="several candidates") as error:
        Seq2SeqDataModule(path=tmp_path).setup("test")
    assert all(name in str(error.value) for name in names)
    assert (
        decoded_pairs(Seq2SeqDataModule(path=tmp_path, test=tmp_path / names[0]), "test") == PAIRS
    )


def test_every_way_to_name_a_split(tmp_path):
    write_pairs(tmp_path, "part1", PAIRS[:1], ("de", "en"))
    write_pairs(tmp_path, "part2", PAIRS[1:], ("de", "en"))
    sides = {"source": tmp_path / "part*.de", "target": tmp_path / "part*.en"}
    assert decoded_pairs(Seq2SeqDataModule(train=sides)) == PAIRS
    assert decoded_pairs(Seq2SeqDataModule(train=tmp_path / "part*", **DE_EN)) == PAIRS
    assert decoded_pairs(Seq2SeqDataModule(path=tmp_path / "part2", **DE_EN)) == PAIRS[1:]
    data = Seq2SeqDataModule(train=sides, predict=tmp_path / "part*.de")
    assert list(rows_by_index(data.predict_dataloader())) == [0, 1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "ambiguous.*source=de target=en"),
        ({"source": "fr", "target": "en"}, r"train\.en has no \.fr file"),
        ({"source": "de", "target": "fr"}, r"train\.de has no target"),
        ({"source": "it", "target": "fr"}, r"no train split.*train\.de, train\.en"),
        ({"train": "nowhere"}, "nowhere"),
    ],
)
def test_a_location_that_does_not_fit_says_why(tmp_path, options, message):
    write_pairs(tmp_path, "train", PAIRS, ("de", "en"))
    with pytest.raises(DataError, match=message):
        Seq2SeqDataModule(path=tmp_path, **options).setup("fit")


@pytest.mark.parametrize(
    ("folder", "pair", "counts"),
    [
        ("multi30k_de_en/tok", ("de", "en"), [29000, 1014, 1000]),
        ("multi30k_de_en/raw", ("de", "en"), [29000, 1014, 1000]),
        ("americasnlp_es_nah", ("es", "nah"), [16145, 672, 1003]),
    ],
)
def test_real_corpora_load_whole(corpora, folder, pair, counts):
    data = Seq2SeqDataModule(path=corpora / folder, source=pair[0], target=pair[1])
    assert [len(data.feed.supply.input(split)) for split in ("train", "val", "test")] == counts
    lines = data.texts("val", "source", range(counts[1]))
    served = rows_by_index(data.val_dataloader())
    assert list(served.values()) == [[*data.source_vocab.encode(line), 2] for line in lines]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["a b\nc\n", "да нет\r\nда\r\n"])
def test_utf_16_with_no_mark_does_not_pass_as_utf_8(tmp_path, encoding, text):
    for side in ("src", "tgt"):
        (tmp_path / f"train.{side}").write_bytes(text.encode(encoding))
    with pytest.raises(DataError, match=f"encoding={encoding}"):
        Seq2SeqDataModule(path=tmp_path).setup()
    data = Seq2SeqDataModule(path=tmp_path, encoding=encoding)
    assert data.texts("train", "source", [0, 1]) == text.splitlines()
