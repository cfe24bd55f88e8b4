"""Tokenizers, which split a whole Arrow column at once."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.arrays import Array, Ints, offsets_of, ranges, span_sums
from lit_batching.errors import check_choice
from lit_batching.formats.strings import from_bytes, is_filled, to_bytes

SPELLINGS = {"start": "<s>", "pad": "<pad>", "end": "</s>", "unk": "<unk>"}
USUAL_SPELLINGS = {
    "pad": ("<pad>", "[PAD]", "<|pad|>", "<|padding|>", "<PAD>", "<blank>"),
    "unk": ("<unk>", "[UNK]", "<UNK>"),
    "start": ("<s>", "[CLS]", "<bos>", "[BOS]", "<|begin_of_text|>", "<BOS>", "<sos>", "<SOS>"),
    "end": ("</s>", "[SEP]", "<eos>", "[EOS]", "<|end_of_text|>", "<|endoftext|>", "<EOS>"),
}
NORMAL_FORMS = (None, "NFC", "NFKC", "NFD", "NFKD")


@dataclass(frozen=True)
class Pieces:
    """Text as numbers: row i has `lengths[i]` of the `ids`, which are positions in `words`."""

    ids: Ints
    lengths: Ints
    words: pa.Array


class Template(NamedTuple):
    """The ids that a pretrained tokenizer puts around a text."""

    opening: tuple[int, ...]
    closing: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Tokenizer(ABC):
    """The `repr` goes into cache keys, and `state()` into checkpoints."""

    name: ClassVar[str]

    lowercase: bool = False
    normalize: str | None = None
    prefix: str = ""
    """Put before each text that is not blank."""

    def __call__(self, texts: pa.Array) -> Pieces:
        if self.prefix:
            prefixed = pc.utf8_replace_slice(texts, 0, 0, self.prefix)
            texts = pc.if_else(is_filled(texts), prefixed, texts)
        if self.normalize:
            texts = pc.utf8_normalize(texts, self.normalize)
        return self.split(_lower(texts) if self.lowercase else texts)

    @abstractmethod
    def split(self, texts: pa.Array) -> Pieces: ...

    @abstractmethod
    def join(self, tokens: Sequence[str]) -> str: ...

    def template(self, side: str) -> Template | None:
        """What takes the place of the markers of a `source` or `target`, if anything does."""
        return None

    def for_side(self, side: str) -> Self:
        return self

    def for_vocab(self) -> "Tokenizer":
        """The one that a vocabulary of these tokens encodes with."""
        return replace(self, prefix="") if self.prefix else self

    @property
    def keeps_special_tokens(self) -> bool:
        """Whether text may encode to padding or a marker."""
        return False

    def special_words(self) -> list[str]:
        """The tokens that `keeps_special_tokens` is about."""
        return []

    def state(self) -> dict[str, Any]:
        return {"name": self.name, **asdict(self)}

    @staticmethod
    def from_state(state: dict[str, Any]) -> "Tokenizer":
        options = dict(state)
        check_choice("tokenizer", name := options.pop("name"), TOKENIZERS)
        check_choice("normalize", options.get("normalize"), NORMAL_FORMS)
        return TOKENIZERS[name](**options)


class Whitespace(Tokenizer):
    """As `str.split`."""

    name = "whitespace"

    def split(self, texts: pa.Array) -> Pieces:
        # Cutting at spaces in NumPy is five times faster than Arrow's Unicode split, which then
        # has only the distinct stretches to look at.
        stretches = _cut_after_spaces(texts)
        return expanded(stretches, _without_empty(pc.utf8_split_whitespace(stretches.words)))

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)


class Characters(Tokenizer):
    """A token for each code point, spaces included."""

    name = "characters"

    def split(self, texts: pa.Array) -> Pieces:
        data, offsets = to_bytes(texts)
        return _cut(data, np.flatnonzero(data & 0xC0 != 0x80), offsets)

    def join(self, tokens: Sequence[str]) -> str:
        return "".join(tokens)


class Whole(Tokenizer):
    """A token for each whole value, such as a label."""

    name = "whole"

    def split(self, texts: pa.Array) -> Pieces:
        values = texts.dictionary_encode()
        return Pieces(values.indices.to_numpy(), np.ones(len(texts), np.int64), values.dictionary)

    def join(self, tokens: Sequence[str]) -> str:
        return " ".join(tokens)


class Labels(Whole):
    """A class for each value, and none for a blank. Their vocabulary is never cut."""

    name = "labels"

    def split(self, texts: pa.Array) -> Pieces:
        filled = is_filled(texts)
        pieces = super().split(pc.utf8_trim_whitespace(texts.filter(filled)))
        return replace(pieces, lengths=filled.astype(np.int64))


TOKENIZERS: dict[str, type[Tokenizer]] = {
    kind.name: kind for kind in (Whitespace, Characters, Whole, Labels)
}


def roles_among(tokens: Collection[str]) -> dict[str, str]:
    """The token for each role, going by the usual spellings."""
    spellings = USUAL_SPELLINGS.items()
    return {role: name for role, names in spellings for name in names[::-1] if name in tokens}


def expanded(coarse: Pieces, fine: Pieces) -> Pieces:
    """`coarse`'s rows in finer tokens, where row i of `fine` is `coarse.words[i]`."""
    if (fine.lengths == 1).all():
        return Pieces(fine.ids.take(coarse.ids), coarse.lengths, fine.words)
    counts = fine.lengths.take(coarse.ids)
    ids = fine.ids.take(ranges(offsets_of(fine.lengths).take(coarse.ids), counts))
    return Pieces(ids, span_sums(counts, coarse.lengths), fine.words)


def _cut(data: Array, starts: Ints, row_offsets: Ints) -> Pieces:
    """Number the tokens that begin at `starts`."""
    tokens = from_bytes(data, starts).dictionary_encode()
    lengths = np.diff(np.searchsorted(starts, row_offsets))
    return Pieces(tokens.indices.to_numpy(), lengths, tokens.dictionary)


def _cut_after_spaces(texts: pa.Array) -> Pieces:
    data, offsets = to_bytes(texts)
    filled = data != ord(" ")
    begins = np.zeros_like(filled)
    np.greater(filled[1:], filled[:-1], out=begins[1:])
    firsts = offsets[offsets < len(data)]
    begins[firsts] = filled[firsts]
    return _cut(data, np.flatnonzero(begins), offsets)


def _without_empty(rows: pa.ListArray) -> Pieces:
    """Arrow's split, unlike Python's, gives an empty token for whitespace at either end."""
    filled = pc.binary_length(rows.values).to_numpy() > 0
    tokens = rows.values.filter(filled).dictionary_encode()
    lengths = np.diff(np.searchsorted(np.flatnonzero(filled), rows.offsets.to_numpy()))
    return Pieces(tokens.indices.to_numpy(), lengths, tokens.dictionary)


def _lower(texts: pa.Array) -> pa.Array:
    """As `str.lower`, whose dotted I and final sigma Arrow's kernel lacks."""
    special = pc.match_substring_regex(texts, "[İΣ]")
    by_python = pa.array([text.lower() for text in texts.filter(special).to_pylist()], texts.type)
    return pc.replace_with_mask(pc.utf8_lower(texts), special, by_python)
