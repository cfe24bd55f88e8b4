"""Past the stated limits a file is refused in bounded memory, and no file runs code."""

import gzip
import json
import os
import pickle
import resource
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from lit_batching import (
    Cache,
    DataError,
    ExtractiveDataModule,
    LanguageModelDataModule,
    Seq2SeqDataModule,
    TextGenDataModule,
    TreeDataModule,
    Vocab,
)
from lit_batching.cli.checkpoints import KEY, read_checkpoint
from lit_batching.corpus import encoding
from lit_batching.formats.brackets import MAX_DEPTH
from lit_batching.formats.pickles import load_plain
from lit_batching.store import entry
from tests.store.test_cache import processes
from tests.support import train_py, write_corpus, write_lines, write_pairs

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
capped = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")

GIGABYTE = 1 << 30


def under_a_cap(work):
    """What `work` raises in a process with 2 GB to spare, and how much more memory it touched."""
    results = processes.SimpleQueue()

    def run():
        size = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (size + 2 * GIGABYTE,) * 2)
        before, outcome = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, None
        try:
            work()
        except Exception as error:
            outcome = repr(error)
        results.put((outcome, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024))

    child = processes.Process(target=run, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0
    return results.get()


def fit(kind):
    return lambda file: kind(train=file).setup("fit")


@capped
@pytest.mark.parametrize(
    ("name", "head", "repeated", "read", "message"),
    [
        ("a.txt", b"a\n", b"b ", fit(LanguageModelDataModule), "line 2: over 67,108,864"),
        ("a.csv", b'source,target\n"', b"a" * 999 + b"\n", fit(Seq2SeqDataModule), "never closes"),
        ("a.json", b'["', b"a,", fit(Seq2SeqDataModule), "line 1: not valid JSON"),
        ("a.ptb", b"(A\n", b" (A\n", fit(TreeDataModule), "no line starts with"),
        ("0.json", b"{", b"\n ", fit(ExtractiveDataModule), "over 67,108,864"),
        ("dict.txt", b"", b"a\n", Vocab.load, "over 16,777,216 lines"),
    ],
    ids=["line", "cell", "item", "tree", "document", "dictionary"],
)
def test_8_gigabytes_past_a_limit_are_refused_within_one(
    tmp_path, name, head, repeated, read, message
):
    megabyte = gzip.compress(repeated * ((1 << 20) // len(repeated)))
    (file := tmp_path / f"{name}.gz").write_bytes(gzip.compress(head) + megabyte * 8192)
    error, memory = under_a_cap(lambda: read(file))
    assert error.startswith("DataError") and name in error and message in error
    assert memory < GIGABYTE


@capped
def test_a_tree_a_million_deep_is_refused(tmp_path):
    file = write_lines(tmp_path / "deep", ["(A " * 10**6 + "b" + ")" * 10**6])
    error, memory = under_a_cap(lambda: fit(TreeDataModule)(file))
    assert f"a depth over {MAX_DEPTH:,}" in error and memory < GIGABYTE


def test_text_with_too_many_different_words_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(encoding, "MAX_WORDS", 100)
    fit(LanguageModelDataModule)(write_lines(tmp_path / "fits", range(100)))
    with pytest.raises(DataError, match="ids: over 100 different words by line 101"):
        fit(LanguageModelDataModule)(write_lines(tmp_path / "ids", range(101)))


@capped
def test_a_pickle_of_a_few_bytes_takes_no_gigabyte(tmp_path):
    (file := tmp_path / "vocab.pkl").write_bytes(b"\x80\x02]r\xff\xff\xff\x03.")
    assert under_a_cap(lambda: load_plain(file))[1] < GIGABYTE / 10


class Trap:
    """Makes a folder if it is unpickled without care."""

    def __init__(self, folder):
        self.folder = str(folder)

    def __reduce__(self):
        return os.mkdir, (self.folder,)


@pytest.fixture
def trap(tmp_path):
    trap = Trap(tmp_path / "sprung")
    yield trap
    assert not os.path.exists(trap.folder)
    pickle.loads(pickle.dumps(trap))
    assert os.path.exists(trap.folder)


@pytest.mark.parametrize(
    ("kind", "text"), [(ExtractiveDataModule, "A b."), (TreeDataModule, "(A b)")]
)
def test_a_pickled_vocabulary_runs_no_code(tmp_path, trap, kind, text):
    (vocab := tmp_path / "vocab.pkl").write_bytes(pickle.dumps([trap]))
    with pytest.raises(DataError, match="mkdir"):
        kind(path=write_pairs(tmp_path, "train", [("A b.", text)]), vocab=vocab).setup("fit")


def test_a_quoted_line_runs_no_code(tmp_path, trap):
    write_pairs(tmp_path, "train", [(f"__import__('os').mkdir({trap.folder!r})", "'a'")])
    with pytest.raises(DataError, match="not a quoted string"):
        TextGenDataModule(path=tmp_path, quoted=True).setup("fit")


def test_a_checkpoint_runs_no_code(tmp_path, trap):
    torch.save({KEY: {"version": 1, "data": trap}}, tmp_path / "model.ckpt")
    with pytest.raises(DataError, match="plain data"):
        read_checkpoint(str(tmp_path / "model.ckpt"))


def test_a_checkpoints_options_are_never_instantiated(tmp_path, trap):
    tiny = ["model.layers=1", "model.width=16", "trainer.max_steps=1"]
    train_py(tmp_path, f"data.path={write_corpus(tmp_path / 'data', 8, 2, 2)}", *tiny)
    checkpoint = torch.load(file := tmp_path / "checkpoints/last.ckpt", weights_only=True)
    call = {"_target_": "os.mkdir", "_args_": [trap.folder]}
    checkpoint[KEY]["data"] |= {**call, "tokenizer": call}
    torch.save(checkpoint, file)
    assert "test/loss" in train_py(tmp_path / "again", "stage=test", f"ckpt_path={file}")[1]


def test_a_forged_cache_entry_is_never_read_as_python_objects(cache_dir):
    def numbers():
        return Cache().entry("numbers", [], lambda: [{"numbers": np.arange(1, 4)}]).arrays

    numbers()
    [manifest] = cache_dir.glob("*.entry/manifest.json")
    manifest.write_text(json.dumps({"sources": [], "arrays": {"numbers": ["O", 3]}}))
    entry.seal(manifest.parent)
    dtype = numbers()["numbers"].dtype
    assert dtype == np.int64
