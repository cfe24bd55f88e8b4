"""Files as editors and other systems save them give the clean result, or a message."""

import json

import pytest

from lit_batching import (
    DataError,
    ExtractiveDataModule,
    InflectionDataModule,
    LanguageModelDataModule,
    TreeDataModule,
    Vocab,
)
from tests.support import decoded_pairs, write_lines


@pytest.mark.parametrize("kind", [LanguageModelDataModule, TreeDataModule, InflectionDataModule])
def test_lines_that_end_in_a_lone_cr_are_never_one_example(tmp_path, kind):
    (file := tmp_path / "old.txt").write_bytes(b"(A b)\r(C d)\r")
    with pytest.raises(DataError, match=r"old\.txt: its lines end in a lone CR"):
        kind(train=file).setup("fit")


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (["a 2 ", "b 1", " ", ""], ["a", "b"]),
        (["a ", "b\t", "   "], ["a", "b"]),
        (["a", " "], ["a", " "]),
        (["a 2", "  1"], ["a", " "]),
    ],
)
def test_spaces_after_a_dictionarys_tokens_are_no_part_of_them(tmp_path, lines, words):
    assert Vocab.load(write_lines(tmp_path / "dict.txt", lines)).tokens[4:] == words


def test_a_space_after_the_last_tag_makes_no_new_tag(tmp_path):
    file = write_lines(tmp_path / "eng.trn", ["go\twent\tV;PST "])
    assert decoded_pairs(InflectionDataModule(train=file)) == [("go[V][PST]", "went")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("0.JSON", json.dumps({"article": ["Rain."], "abstract": ["Rain."]}, indent=1)),
        ("A.STORY", "Rain.\n\n@highlight\n\nRain."),
    ],
)
def test_a_documents_suffix_may_be_in_capitals(tmp_path, name, text):
    write_lines(tmp_path / name, [text])
    assert ExtractiveDataModule(train=tmp_path).texts("train", "source", [0]) == [["Rain."]]
