"""A file is read whole and as what it is, or refused with the cause."""

import bz2
import csv
import gzip
import io
import json
import lzma
import resource
import shutil
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest

import lit_batching as lb
from lit_batching import DataError, LanguageModelDataModule, Seq2SeqDataModule
from lit_batching.corpus import encoding
from lit_batching.corpus.locations import localize
from lit_batching.formats import files
from tests.formats.databin_files import write_databin
from tests.support import write_lines, write_pairs

LINES = [f"line {number}" for number in range(500)]
TEXT = "".join(f"{line}\n" for line in LINES).encode()
CODECS = {
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    ".lz4": lambda data: pa.compress(data, "lz4", asbytes=True),
}


def texts(data, split="train", column="target"):
    return data.texts(split, column, range(len(data.feed.input(split))))


def documents(split="train", **options):
    return texts(LanguageModelDataModule(**options), split)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def tar_of(members, links=()):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as tar:
        for name, content in members.items():
            (item := tarfile.TarInfo(name)).size = len(content)
            tar.addfile(item, io.BytesIO(content))
        for name, target in links:
            item = tarfile.TarInfo(name)
            item.type, item.linkname = tarfile.SYMTYPE, target
            tar.addfile(item)
    return buffer.getvalue()


@pytest.mark.parametrize("suffix", CODECS)
def test_every_format_may_be_compressed(tmp_path, suffix):
    pyarrow.parquet.write_table(pa.table({"text": LINES}), parquet := io.BytesIO())
    records = "\n".join(json.dumps({"text": line}) for line in LINES).encode()
    formats = {"txt": TEXT, "csv": b"text\n" + TEXT, "jsonl": records, "pq": parquet.getvalue()}
    for kind, content in formats.items():
        write(tmp_path / kind / f"train.{kind}{suffix}", CODECS[suffix](content))
        assert documents(path=tmp_path / kind) == LINES


@pytest.mark.parametrize("suffix", CODECS)
@pytest.mark.parametrize("kept", [0, 30, -2])
def test_a_compressed_shard_that_is_cut_short_is_named(tmp_path, suffix, kept):
    write(tmp_path / f"a.txt{suffix}", CODECS[suffix](TEXT))
    write(tmp_path / f"b.txt{suffix}", CODECS[suffix](TEXT)[:kept])
    with pytest.raises(DataError, match=rf"b\.txt\{suffix} cannot be read"):
        documents(train=tmp_path / "*")


@pytest.mark.parametrize("suffix", [".tar", ".tgz", ".tar.gz", ".tar.xz", ".tar.zst"])
def test_a_tar_archive_is_read_like_the_folder_inside_it(tmp_path, suffix):
    members = {"./c/README.md": b"no", "./c/train.txt": TEXT, "./c/._dev.txt": b"\0", "c/x": b"x\n"}
    compress = CODECS.get(suffix.replace("tgz", "gz").removeprefix(".tar"), bytes)
    archive = write(tmp_path / f"c{suffix}", compress(tar_of(members, [("c/dev.txt", "x")])))
    assert documents(path=archive) == documents(train=f"{archive}/c/train.txt") == LINES
    assert documents(train=f"tar://c/train.txt::{archive}") == LINES
    assert documents("val", path=archive) == ["x"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (tar_of({"train.txt": b"a\n", "test.txt": b"b\n"})[:1024], "cannot be unpacked"),
        (tar_of({"train.txt": b"a\n", "test.txt": b"b\n"})[:1100], "cannot be unpacked"),
        (tar_of({"train.txt": b"a\n"}) * 2, "cannot be unpacked"),
        (tar_of({"../train.txt": b"a\n"}), "lies outside it"),
        (tar_of({}, [("train.txt", "../../other")]), "lies outside it"),
        (tar_of({}, [("train.txt", "gone")]), "links to no file"),
    ],
    ids=["cut", "cut in a header", "two", "outside", "link to outside", "dangling"],
)
def test_a_faulty_tar_archive_is_refused(tmp_path, content, message):
    with pytest.raises(DataError, match=message):
        documents(path=write(tmp_path / "c.tar", content))


def test_a_zip_among_shards_must_hold_one_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.txt", TEXT)
    assert documents(train=tmp_path / "*.zip") == LINES
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("b.txt", "more")
    with pytest.raises(DataError, match=r"a\.zip is an archive of 2 files"):
        documents(train=tmp_path / "*.zip")


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
@pytest.mark.parametrize(
    "content",
    [
        np.arange(1, 120, dtype="<u2").tobytes(),
        np.random.default_rng(0).integers(300, 50_000, 5000, "<u2").tobytes(),
        tar_of({"train.txt": TEXT}),
        TEXT * 9 + bytes(512) + TEXT,
    ],
    ids=["small ids", "large ids", "tar", "a hole"],
)
def test_binary_is_never_text(tmp_path, content, encoding):
    with pytest.raises(DataError, match=r"data\.bin holds binary data"):
        documents(train=write(tmp_path / "data.bin", content), encoding=encoding)


def test_a_stray_control_character_is_text(tmp_path):
    lines = ["a\0b", "\x1b[1m\x1b[0m\x1b[0m", "c\x07"]
    assert documents(train=write_lines(tmp_path / "a.txt", lines)) == lines


def test_json_lines_under_an_unknown_suffix_are_not_taken_for_text(tmp_path):
    record = '{"text": "a"}'
    with pytest.raises(DataError, match=r"a\.dat opens with a JSON object"):
        documents(train=write_lines(tmp_path / "a.dat", [record]))
    assert documents(train=write_lines(tmp_path / "a.txt", [record])) == [record]


@pytest.mark.parametrize(
    "kind",
    [
        LanguageModelDataModule,
        Seq2SeqDataModule,
        lb.AbstractiveDataModule,
        lb.TreeDataModule,
        lb.InflectionDataModule,
        lambda train: lb.TextGenDataModule(train=train, source_format="dialogue"),
    ],
)
@pytest.mark.parametrize("names", [("a.jsonl", "b.txt"), ("b.jsonl", "a.txt")])
def test_a_table_and_text_are_no_shards_of_one_split(tmp_path, kind, names):
    write_lines(tmp_path / names[0], ['{"text": "a", "source": "a", "target": "(A a)"}'])
    write_lines(tmp_path / names[1], ["(B b)"])
    with pytest.raises(DataError, match=f"{names[0]} is a table and .*{names[1]} is not"):
        kind(train=tmp_path / "*").setup("fit")


@pytest.mark.parametrize(
    ("rows", "style"),
    [
        ([["a", "b"], ['He said, "yes".', "c"]], csv.QUOTE_MINIMAL),
        ([["a", "b"], ["c", "d"]], csv.QUOTE_ALL),
        ([["a"], ["b\nc"]], csv.QUOTE_MINIMAL),
    ],
)
def test_a_quoted_tsv_file_never_gives_its_quoting_as_text(tmp_path, rows, style):
    with (file := tmp_path / "a.tsv").open("w", newline="") as out:
        csv.writer(out, delimiter="\t", quoting=style).writerows(rows)
    with pytest.raises(DataError, match=r"a\.tsv, line \d: .*quoting=true"):
        documents(train=file, target=0)
    assert documents(train=file, target=0, quoting=True) == [row[0] for row in rows]
    assert documents(train=file, target=0, quoting=False)[1].startswith('"')


def test_a_corpus_with_quotes_as_text_loads_unasked(tmp_path):
    cells = ['"Go," he said.', '"Who?" "Me."', '"Stop."', '"Open', 'an empty "" pair']
    file = write_lines(tmp_path / "a.tsv", [f"{cell}\tx" for cell in cells])
    assert documents(train=file, target=0) == cells


def test_tags_before_the_form_are_never_the_target(tmp_path):
    write_lines(tmp_path / "eng.trn", ["walk\tV;PST\twalked", "go\tV;PRS;NOM(3,SG)\tgoes"])
    write_lines(tmp_path / "eng.tst", ["see\tV;PST"])
    with pytest.raises(DataError, match=r"eng\.trn, line 1: .*columns={lemma: 0, tags: 1, form"):
        lb.InflectionDataModule(path=tmp_path).setup("fit")
    data = lb.InflectionDataModule(path=tmp_path, columns={"lemma": 0, "tags": 1, "form": 2})
    assert texts(data) == ["walked", "goes"]
    assert texts(data, "predict", "tags") == ["V;PST"]


def test_a_backslash_escapes_a_bracket_unless_it_is_the_word(tmp_path):
    trees = [r"(S (SYM :\)) (A a))", r"(S (SYM \) (A a))", "(S (SYM \\(:)\n  (A a))", "(A a)"]
    data = lb.TreeDataModule(train=write_lines(tmp_path / "trees", trees), order="file")
    [batch] = data.train_dataloader()
    assert data.word_vocab.decode(batch.words[batch.has_word]) == r":\) a \ a \(: a a"


def test_suffixes_may_hold_dots_after_a_language_pair(tmp_path):
    write_pairs(tmp_path, "news.zh-en", [("a", "b")], ("src.zh", "ref.A.en"))
    write_lines(tmp_path / "new.zh-en.src.zh", ["c"])
    prefixes = {"train": tmp_path / "news.zh-en", "test": tmp_path / "new.zh-en"}
    data = Seq2SeqDataModule(**prefixes, source="src.zh", target="ref.A.en")
    assert (texts(data), texts(data, "test", "source")) == (["b"], ["c"])


def test_data_bin_shards_hold_no_file_open(tmp_path):
    for shard in range(150):
        write_databin(tmp_path, f"train{shard or ''}", [([4], [4 + shard % 6])])
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        assert texts(Seq2SeqDataModule(path=tmp_path)) == list("abcdef" * 25)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize("option", [{"lowercase": True}, {"normalize": "NFC"}])
def test_a_data_bin_refuses_options_for_text(tmp_path, option):
    write_databin(tmp_path, "train", [([4], [5])])
    with pytest.raises(DataError, match=f"tokenised already. Leave `{next(iter(option))}`"):
        Seq2SeqDataModule(path=tmp_path, **option).setup("fit")


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("a.txt", ["a", "b" * 105, "c"]),
        ("a.csv", ["text", '"' + "b\n" * 52 + '"']),
    ],
)
def test_the_limit_on_a_line_holds_wherever_a_block_ends(tmp_path, monkeypatch, name, lines):
    monkeypatch.setattr(files, "BLOCK_BYTES", 64)
    for module in files, encoding:
        monkeypatch.setattr(module, "MAX_LINE_CHARACTERS", 100)
    with pytest.raises(DataError, match=r"line 2: .*over 100 characters"):
        documents(train=write_lines(tmp_path / name, lines))


def label(line):
    return ([int(line)],)


class Uneven(lb.Reader):
    def blocks(self, file):
        yield lb.Block([pa.array(["a"] * 9), pa.array([[0]] * 12)], range(1, 10))


@pytest.mark.parametrize(
    ("readers", "message"),
    [
        (lambda a, b: [lb.Lines((a,), ("source",)), lb.Lines((b,), ("label",))], "12 lines but"),
        (
            lambda a, b: [lb.Lines((a,), ("source",)), lb.ParsedLines((b,), ("label",), label)],
            "12 lines but",
        ),
        (lambda a, b: [Uneven((a,), ("source", "label"))], "columns of 9, 12 cells"),
    ],
)
def test_every_column_of_a_task_has_as_many_rows(tmp_path, readers, message):
    class Labelled(Seq2SeqDataModule):
        def at(self, location, split):
            return readers(location, write_lines(tmp_path / "labels", [0] * 12))

    with pytest.raises(DataError, match=message):
        Labelled(train=write_lines(tmp_path / "texts", ["a"] * 9)).feed.supply.input("train")


VIEW = pa.string_view()
CODED = pa.DictionaryArray.from_arrays(pa.array([1, 0], pa.uint32()), pa.array(["c", "a b"], VIEW))


@pytest.mark.parametrize(
    "column",
    [
        pa.array(["a b", "c"], VIEW),
        CODED,
        pa.LargeListArray.from_arrays([0, 1, 2], CODED),
        pa.array([["a", "b"], ["c"]], pa.list_view(VIEW)),
        pa.array([[["a", "b"]], [["c"]]], pa.large_list(pa.large_list(VIEW))),
    ],
    ids=lambda column: str(column.type),
)
def test_the_types_that_polars_uses_are_read(tmp_path, column):
    table = pa.table({"text": column, "inner": pa.StructArray.from_arrays([column], ["text"])})
    pyarrow.feather.write_feather(table, tmp_path / "a.arrow")
    for location in table, tmp_path / "a.arrow":
        for name in "text", "inner.text":
            assert documents(train=location, target=name) == ["a b", "c"]


def test_a_table_of_views_takes_its_own_size_in_the_cache():
    lines = pa.array([f"the line with the number {number}" for number in range(60_000)])
    localize(pa.table({"text": lines.cast(VIEW)}), lb.Cache())
    assert sum(entry.size for entry in lb.Cache().entries()) < 1.5 * lines.nbytes


def test_tables_that_differ_in_a_nested_dictionary_each_give_their_own_text():
    for word in "ab":
        lists = pa.ListArray.from_arrays([0, 1], pa.array([word]).dictionary_encode())
        assert documents(train=pa.table({"text": lists})) == [word]


def test_a_real_token_file_is_no_text(corpora, tmp_path):
    [tokens] = (corpora / "megatron_openwebtext").glob("*.bin")
    with pytest.raises(DataError, match="holds binary data"):
        documents(train=shutil.copy(tokens, tmp_path), encoding="latin-1")
