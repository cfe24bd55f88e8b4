"""Columns that hold ids already, and so need no tokenizer."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.arrays import Ints
from lit_batching.text.tokenizers import TOKENIZERS, Pieces, Template, Whitespace

ID_MARK = "\ufdd1"  # a non-character, which no text holds


class Ids(Whitespace):
    """Each number is a marked word, which any vocabulary takes for that id."""

    name = "ids"

    @property
    def keeps_special_tokens(self) -> bool:
        return True

    def split(self, texts: pa.Array) -> Pieces:
        pieces = super().split(texts)
        return replace(pieces, words=pc.utf8_replace_slice(pieces.words, 0, 0, ID_MARK))

    def template(self, side: str) -> Template:
        return Template((), ())


TOKENIZERS[Ids.name] = Ids


def ids_of(words: pa.Array) -> Ints:
    """The id that each marked word stands for, and -1 for any other word."""
    digits = pc.extract_regex(words, rf"^{ID_MARK}(?P<id>\d{{1,18}})$")
    ids: Ints = pc.struct_field(digits, "id").cast(pa.int64()).fill_null(-1).to_numpy()
    return ids
