"""However a file is damaged, its parser gives sound rows or a `DataError`, and nothing else."""

import gzip
import io
import json
import pickle
import zipfile
from collections import Counter
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lit_batching import Cache, DataError, Vocab
from lit_batching.corpus.locations import localize
from lit_batching.formats import articles, sigmorphon, treebank
from lit_batching.formats.databin import DataBin
from lit_batching.formats.lines import Lines
from lit_batching.formats.nmtlab import SPECIALS, read_nmtlab
from lit_batching.formats.structured import Structure, Structured
from lit_batching.formats.summaries import Summaries
from lit_batching.formats.tables import Table
from tests.formats.databin_files import write_binary, write_dictionary

SYNTAX = [bytes([byte]) for byte in b"\0\t\n\r \"'(),-.019:;[\\]{}\x7f\x80\xff"]
SYNTAX += [b"null", b"[]", b"{}", b"\\ud800", b"1e999", b"9" * 20, b"\xff" * 7 + b"\x7f", b"<kv>"]
RECORDS = [{"a": ["x y.", "é"], "b": "z", "c": [0, 1]}, {"a": ["w"], "b": "v u", "c": [0]}]
NAMES = ("source", "target", "labels")


@st.composite
def damaged(draw, sample):
    """The sample with a few stretches overwritten, put in or left out, or its end cut off."""
    content = bytearray(sample)
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(content)))
        new = draw(st.sampled_from(SYNTAX) | st.binary(max_size=2))
        content[at : at + draw(st.sampled_from([len(new), len(new), 0, 5, len(content)]))] = new
    return bytes(content)


def rows_of(make):
    def read(file):
        for block in make(file).blocks(file):
            for column in block.columns:
                column.validate(full=True)
                assert len(column) == len(block.lines)

    return read


def structured(kind, separator="\t", **options):
    structure = Structure(kind, separator, **options)
    return rows_of(lambda f: Structured((f,), (), Lines((f,), ("line",)), (structure,)))


def summaries(inner):
    return rows_of(lambda f: Summaries((f,), NAMES, inner(f), "sentences", "en", False))


def vocabulary(file):
    vocab = Vocab.load(file)
    assert vocab.decode([vocab.pad_id, *vocab.encode("a b"), vocab.end_id])
    assert max(vocab.special_ids.values()) < len(vocab)
    vocab.lookup(pa.array(["a"]))


def saved(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(buffer):
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(zipfile.ZipInfo("a/train.txt"), "a b\n")


table = summaries(lambda f: Table((f,), NAMES, ("a", "b", "c")))
PARSERS = {
    "lines.gz": (gzip.compress(b"a b\nc\n", mtime=0), rows_of(lambda f: Lines((f,), ("line",)))),
    "corpus.zip": (saved(zipped), lambda file: localize(file, Cache())),
    "table.csv": ('a,b,c\n"x, ""é""\ny",z,"[0, 1]"\nw,v,0\n', table),
    "table.jsonl": ("\n".join(map(json.dumps, RECORDS)), table),
    "table.json": (json.dumps(RECORDS, indent=1), table),
    "table.parquet": (
        saved(lambda buffer: pyarrow.parquet.write_table(pa.Table.from_pylist(RECORDS), buffer)),
        table,
    ),
    "0.json": (
        json.dumps(RECORDS[0] | {"b": ["z"]}),
        summaries(lambda f: articles.NumberedJson((f,), NAMES, (f,), "utf-8", (*"abc",), ("a",))),
    ),
    "a.story": (
        "It rained.\n\n@highlight\n\nRain\n",
        rows_of(lambda f: articles.Stories((f,), NAMES[:2], (f,), "utf-8")),
    ),
    "trees.txt": (
        "(S (A é)\n  (B b))\n\n(C (.))\n",
        rows_of(lambda f: treebank.Treebank((f,), treebank.COLUMNS, blank_rows=None, repair=True)),
    ),
    "eng.tst": (
        "go\twent\tV;PST\n\nsee\tsaw\tV\n",
        rows_of(lambda f: sigmorphon.Inflections((f,), sigmorphon.COLUMNS, keeps_blank_lines=True)),
    ),
    "dialogue": ("a __eou__ é __eou__\t1\t2 3\nb __eou__ c\n", structured("dialogue", "__eou__")),
    "records": ("a[b c], d[é]\nk<kv>v\tl<kv>w\n", structured("records")),
    "attributes": ("a\té\n\n\tc\n", structured("attributes", attributes=("x", "y"))),
    "literals": ("'a\\n é'\n['b', \"c's\"]\n", structured("sentences", quoted=True)),
    "dict.txt": ("a 3\nb 2\na 1 #fairseq:overwrite\n", vocabulary),
    "vocab.json": (json.dumps(Vocab.from_words(["a", "b"]).state()), vocabulary),
    "vocab_cnt.pkl": (pickle.dumps(Counter("aab"), 2), articles.read_counts),
    "nmtlab.vocab": (pickle.dumps([*SPECIALS.values(), "a"], 0), read_nmtlab),
}


@pytest.mark.filterwarnings("ignore:invalid (octal )?escape")
@pytest.mark.parametrize("name", PARSERS)
def test_a_damaged_file_is_read_or_refused(tmp_path, name):
    sample, read = PARSERS[name]
    sample, file = sample.encode() if isinstance(sample, str) else sample, tmp_path / name
    file.write_bytes(sample)
    read(file)

    @settings(max_examples=50)
    @given(damaged(sample))
    def check(content):
        file.write_bytes(content)
        try:
            read(file)
        except DataError as error:
            assert name in str(error)

    check()


@pytest.mark.parametrize("legacy", [False, True])
def test_a_damaged_index_never_moves_a_sentence(tmp_path, legacy):
    sentences = [[4, 5], [], [6, 4, 5], [5]]
    write_binary(tmp_path / "train", sentences, legacy)
    file, index = tmp_path / "train.bin", tmp_path / "train.idx"
    reader = DataBin((file,), ("source",), write_dictionary(tmp_path / "dict.txt", "abc"))

    @settings(max_examples=150)
    @given(damaged(index.read_bytes()))
    def check(content):
        index.write_bytes(content)
        with suppress(DataError):
            values = reader.values(reader.files[0])
            [block] = reader.blocks(file)
            spans = zip(*(column.to_pylist() for column in block.columns), strict=True)
            assert [(values[at:][:size] - legacy).tolist() for at, size in spans] == sentences

    check()
