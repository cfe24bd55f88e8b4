import pickle
from collections import Counter, OrderedDict
from fractions import Fraction

import pytest

from lit_batching import DataError
from lit_batching.formats.pickles import load_plain


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_plain_containers_load_in_order(tmp_path, protocol):
    content = [Counter("äbä"), OrderedDict(b=1, a=2.5), {"x"}, ("y", None)]
    (tmp_path / "plain.pkl").write_bytes(pickle.dumps(content, protocol))
    loaded = load_plain(tmp_path / "plain.pkl")
    assert loaded == content
    assert list(loaded[1]) == ["b", "a"]


def test_python_2_strings_are_read_as_utf8(tmp_path):
    (tmp_path / "old.pkl").write_bytes(b"(lp0\nS'\\xc3\\xa4'\np1\na.")
    assert load_plain(tmp_path / "old.pkl") == ["ä"]


@pytest.mark.parametrize(
    ("content", "reason"),
    [(pickle.dumps([Fraction(1, 2)]), "fractions.Fraction"), (pickle.dumps(["cut"])[:-4], "")],
)
def test_anything_else_is_refused_by_name(tmp_path, content, reason):
    (tmp_path / "other.pkl").write_bytes(content)
    with pytest.raises(DataError, match=rf"other\.pkl is not a pickle of plain.*{reason}"):
        load_plain(tmp_path / "other.pkl")
