"""Whatever goes wrong around the cache, batches are right and the user's files are untouched."""

import json
import os
import resource
import shutil
import signal
import zipfile
from collections import Counter
from contextlib import contextmanager

import numpy as np
import pytest

from lit_batching import Cache, DataError, ExtractiveDataModule, Seq2SeqDataModule
from lit_batching.store import cache, entry, hashes
from tests.store.test_cache import processes
from tests.support import decoded_pairs, random_pairs, write_lines, write_pairs

PAIRS = random_pairs(30)
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def state(folder):
    return {file: (file.read_bytes(), file.stat().st_ctime_ns) for file in folder.iterdir()}


@pytest.fixture
def folder(tmp_path):
    """A read-only folder with the pairs, also zipped. No test may change it."""
    folder = write_pairs(tmp_path / "data", "train", PAIRS)
    with zipfile.ZipFile(folder / "pairs.zip", "w") as archive:
        for name in ("train.src", "train.tgt"):
            archive.write(folder / name, name)
    for path in (*folder.iterdir(), folder):
        path.chmod(0o555)
    before = state(folder)
    yield folder
    assert state(folder) == before
    folder.chmod(0o755)


@pytest.fixture
def hashed(monkeypatch):
    """The files that are read to be hashed."""
    files, real = [], hashes._file_hash
    monkeypatch.setattr(hashes, "_file_hash", lambda file: files.append(file) or real(file))
    return files


def check(path, **options):
    data = Seq2SeqDataModule(path=path, **options)
    assert decoded_pairs(data) == PAIRS
    assert data.texts("train", "source", range(30)) == [source for source, _ in PAIRS]


def flip(file):
    """One bit, keeping the size and the time of modification."""
    before, content = file.stat(), bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@contextmanager
def room_for(size):
    """Writes past this many bytes of a file fail, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_flipped_bit_in_any_file_of_an_entry_is_mended(folder, cache_dir):
    check(folder / "pairs.zip")
    files = {f: f.read_bytes() for f in cache_dir.glob("*.entry/**/*") if f.is_file()}
    assert {"train.src", "0.tokens.values", "manifest.json"} <= {file.name for file in files}
    for file in {file.name: file for file in files}.values():
        flip(file)
        check(folder / "pairs.zip")
        assert file.read_bytes() == files[file]


def test_damaged_memos_of_hashes_are_not_believed(folder, cache_dir):
    check(folder)
    keys = Cache().entries()
    for memo in cache_dir.glob("*.hash"):
        flip(memo)
    check(folder)
    assert Cache().entries() == keys


@pytest.mark.parametrize("damage", [os.unlink, lambda file: file.rename(file.with_stem("test"))])
def test_an_unpacked_file_that_is_gone_comes_back(folder, cache_dir, damage):
    check(folder / "pairs.zip")
    damage(*cache_dir.rglob("train.tgt"))
    check(folder / "pairs.zip")


def test_a_warm_start_reads_no_array_and_no_text(folder, hashed):
    check(folder / "pairs.zip")
    assert hashed
    hashed.clear()
    check(folder / "pairs.zip")
    assert not hashed


def test_a_copied_cache_is_checked_and_not_rebuilt(folder, cache_dir, tmp_path, monkeypatch):
    check(folder)
    monkeypatch.delattr(cache, "write_entry")
    check(folder, cache_dir=shutil.copytree(cache_dir, tmp_path / "copy"))


def test_verify_finds_damage_that_left_no_trace_in_the_file_times(folder, cache_dir, monkeypatch):
    check(folder)
    file, real = next(cache_dir.glob("*.entry/0.tokens.values")), os.stat
    before = file.stat()
    flip(file)
    monkeypatch.setattr(os, "stat", lambda f, **k: before if f == str(file) else real(f, **k))
    assert len(Cache().entries()) == 3
    assert Cache().verify() == [file.parent.stem]
    monkeypatch.setattr(os, "stat", real)
    check(folder)
    assert Cache().verify() == []


@pytest.mark.parametrize("room", [0, 40, 300, 750])
def test_a_full_disk_is_reported_and_leaves_nothing_half_built(folder, cache_dir, room):
    with pytest.raises(DataError, match="has room"), room_for(room):
        Seq2SeqDataModule(path=folder / "pairs.zip").setup("fit")
    assert not list(cache_dir.glob("*.partial"))
    check(folder / "pairs.zip")


def test_a_full_disk_still_serves_what_is_cached(folder, tmp_path):
    check(folder)
    copy = shutil.copytree(folder, tmp_path / "copy")
    with room_for(0):
        pairs = decoded_pairs(Seq2SeqDataModule(path=copy))
    assert pairs == PAIRS


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("step", ["write_entry", "seal"])
def test_ctrl_c_or_a_kill_during_a_build_costs_only_the_build(tmp_path, ending, step):
    def blocks():
        return [{"numbers": np.arange(1000)}]

    def interrupted():
        def write_half(folder, *_):
            entry.write_entry(folder, [{"numbers": np.arange(500)}], [])
            signal.raise_signal(ending)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        setattr(cache, step, write_half)
        Cache().entry("numbers", [], blocks)

    victim = processes.Process(target=interrupted)
    victim.start()
    victim.join(60)
    assert victim.exitcode and not Cache().entries()
    assert Cache().entry("numbers", [], blocks).arrays["numbers"].tolist() == list(range(1000))


def test_text_is_never_served_from_a_later_version_of_the_file(tmp_path):
    data = Seq2SeqDataModule(path=write_pairs(tmp_path, "train", PAIRS))
    data.setup("fit")
    write_pairs(tmp_path, "train", PAIRS[::-1])
    with pytest.raises(DataError, match=r"train\.src changed"):
        data.texts("train", "source", [0])
    assert decoded_pairs(Seq2SeqDataModule(path=tmp_path)) == PAIRS[::-1]


def test_a_warm_start_looks_at_each_document_once(tmp_path, monkeypatch):
    document = json.dumps({"article": ["a b", "c"], "abstract": ["c"]})
    files = [str(write_lines(tmp_path / f"{number}.json", [document])) for number in range(5)]
    ExtractiveDataModule(train=tmp_path).setup("fit")
    looks, real = Counter(), os.stat
    monkeypatch.setattr(os, "stat", lambda f, **k: looks.update([str(f)]) or real(f, **k))
    ExtractiveDataModule(train=tmp_path).setup("fit")
    assert [looks[file] for file in files] == [1] * 5
