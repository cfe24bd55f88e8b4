import multiprocessing
import os
import signal
import sys

import numpy as np
import pytest

from lit_batching import Cache, DataError, Seq2SeqDataModule
from lit_batching.cli import cache as cache_command
from tests.support import decoded_pairs, random_pairs, write_lines, write_pairs

PAIRS = random_pairs(30)
processes = multiprocessing.get_context("fork")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def keys():
    return {entry.key for entry in Cache().entries()}


@pytest.fixture
def folder(tmp_path):
    Seq2SeqDataModule(path=write_pairs(tmp_path / "data", "train", PAIRS)).setup("fit")
    return tmp_path / "data"


def test_a_moved_folder_and_batching_or_vocabulary_options_reuse_the_cache(folder, tmp_path):
    built, moved = keys(), folder.rename(tmp_path / "moved")
    assert decoded_pairs(Seq2SeqDataModule(path=moved, max_tokens=30, seed=5)) == PAIRS
    Seq2SeqDataModule(path=moved, vocab_size=10, source="tgt", target="src").setup("fit")
    assert keys() == built
    Seq2SeqDataModule(path=moved, tokenizer="characters").setup("fit")
    assert keys() > built
    assert sorted(file.name for file in moved.iterdir()) == ["train.src", "train.tgt"]


def test_an_edit_rebuilds_even_at_the_same_size_and_time(folder):
    file = folder / "train.src"
    before = file.stat()
    file.write_bytes(file.read_bytes().replace(b"w", b"v"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert decoded_pairs(Seq2SeqDataModule(path=folder)) == [
        (s.replace("w", "v"), t) for s, t in PAIRS
    ]


def test_a_warm_start_opens_no_text(folder):
    opened = []
    sys.addaudithook(
        lambda event, args: event == "open" and opened is not None and opened.append(str(args[0]))
    )
    assert decoded_pairs(Seq2SeqDataModule(path=folder)) == PAIRS
    seen, opened = opened, None
    assert seen and not [path for path in seen if str(folder) in path]


def test_users_can_see_and_clear_it(folder, cache_dir, monkeypatch, capsys):
    theirs = write_lines(cache_dir / "notes.txt", ["not ours"])
    monkeypatch.setattr(sys, "argv", ["lit-batching-cache"])
    cache_command.main()
    assert str(folder / "train.src") in capsys.readouterr().out
    monkeypatch.setattr(sys, "argv", ["lit-batching-cache", "clear"])
    cache_command.main()
    assert list(cache_dir.iterdir()) == [theirs]


def test_an_entry_with_a_cut_or_missing_file_is_rebuilt(folder, cache_dir):
    for number, file in enumerate(sorted(cache_dir.glob("*.entry/*"))):
        file.unlink() if number % 2 else file.write_bytes(file.read_bytes()[:-3])
        assert decoded_pairs(Seq2SeqDataModule(path=folder)) == PAIRS


def numbers(log, die=False):
    def build():
        with log.open("a") as file:
            file.write("built\n")
        for block in range(200):
            yield {"numbers": np.arange(block * 1000, block * 1000 + 1000)}
            if die:
                os.kill(os.getpid(), signal.SIGKILL)

    assert (Cache().entry("numbers", [], build).arrays["numbers"] == np.arange(200_000)).all()


def test_builders_that_race_build_once(tmp_path):
    start = processes.Barrier(4)
    racers = [
        processes.Process(target=lambda: (start.wait(), numbers(tmp_path / "log")))
        for _ in range(4)
    ]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join(60)
    assert [racer.exitcode for racer in racers] == [0] * 4
    assert (tmp_path / "log").read_text() == "built\n"


def test_a_killed_build_is_not_taken_for_a_finished_one(tmp_path, cache_dir):
    victim = processes.Process(target=numbers, args=(tmp_path / "log", True))
    victim.start()
    victim.join(60)
    assert victim.exitcode == -signal.SIGKILL and list(cache_dir.glob("*.partial")) and not keys()
    numbers(tmp_path / "log")
    assert not list(cache_dir.glob("*.partial"))


def test_a_file_edited_during_the_build_is_not_cached(tmp_path):
    file = write_lines(tmp_path / "file", ["old"])

    def build():
        yield {"size": np.array([write_lines(file, ["edited"]).stat().st_size])}

    with pytest.raises(DataError, match="changed while it was being read"):
        Cache().entry("size", [file], build)
    assert not keys()


def test_a_cache_folder_that_cannot_be_written_names_the_option(folder):
    with pytest.raises(DataError, match="cache_dir"):
        Seq2SeqDataModule(path=folder, cache_dir=folder / "train.src").setup("fit")
