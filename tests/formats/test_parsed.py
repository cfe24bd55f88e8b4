"""What ParsedLines promises."""

import pytest

from lit_batching import DataError, LanguageModelDataModule
from lit_batching.formats.parsed import ParsedLines
from tests.support import write_lines


def words_by(parse, file):
    class Parsing(LanguageModelDataModule):
        def at(self, location, split):
            return [ParsedLines((location,), ("target",), parse)]

    return Parsing(train=file).target_vocab.tokens[4:]


def test_the_cache_follows_an_edit_to_the_function(tmp_path):
    file = write_lines(tmp_path / "text", ["a,b"])
    assert words_by(lambda line: [line.split(",")[0]], file) == ["a"]
    assert words_by(lambda line: [line.split(",")[1]], file) == ["b"]


def test_a_function_whose_code_does_not_say_what_it_does_is_refused(tmp_path):
    file, column = write_lines(tmp_path / "text", ["a,b"]), 1
    with pytest.raises(DataError, match="by its code alone"):
        words_by(lambda line: [line.split(",")[column]], file)


def test_a_value_error_gets_its_file_and_line(tmp_path):
    with pytest.raises(DataError, match="text, line 2: could not convert"):
        words_by(lambda line: [str(float(line))], write_lines(tmp_path / "text", ["1", "x"]))
