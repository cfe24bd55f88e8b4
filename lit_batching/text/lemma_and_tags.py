"""The tokenizer of inflection's sources."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.arrays import offsets_of, ranges
from lit_batching.text.tokenizers import TOKENIZERS, Characters, Pieces, roles_among


@dataclass(frozen=True, kw_only=True)
class LemmaAndTags(Characters):
    """`go<TAB>V;PST` gives `g`, `o`, `[V]`, `[PST]`, so that no tag is spelt like a character."""

    name = "lemma_and_tags"

    bare_tags: bool = False
    """Whether tags go without their brackets, as other systems' vocabularies have them."""

    def __call__(self, texts: pa.Array) -> Pieces:
        # One more tab, so that text with no tags has a second part too.
        closed = pc.binary_join_element_wise(texts.cast(pa.string()), "", "\t")
        parts = pc.split_pattern(closed, "\t")
        lemmas = super().__call__(pc.list_element(parts, 0))
        return _concatenated(lemmas, self._tags(pc.list_element(parts, 1)))

    def _tags(self, texts: pa.Array) -> Pieces:
        lists = pc.split_pattern(texts, ";")
        filled = pc.not_equal(lists.values, "")
        rows = pc.list_parent_indices(lists).filter(filled).to_numpy()
        tags = lists.values.filter(filled).dictionary_encode()
        words = tags.dictionary
        if not self.bare_tags:
            words = pc.binary_join_element_wise("[", words, "]", "")
        return Pieces(tags.indices.to_numpy(), np.bincount(rows, minlength=len(texts)), words)


TOKENIZERS[LemmaAndTags.name] = LemmaAndTags


def has_bare_tags(tokens: Collection[str]) -> bool:
    specials = {*roles_among(tokens).values(), "[MASK]"}
    return not any(re.fullmatch(r"\[.+\]", token) for token in set(tokens) - specials)


def _concatenated(first: Pieces, second: Pieces) -> Pieces:
    lengths = first.lengths + second.lengths
    from_second = np.zeros(lengths.sum(), bool)
    from_second[ranges(offsets_of(lengths)[1:] - second.lengths, second.lengths)] = True
    ids = np.empty(len(from_second), np.int32)
    ids[~from_second], ids[from_second] = first.ids, second.ids + len(first.words)
    words = pa.concat_arrays([first.words, second.words.cast(first.words.type)])
    return Pieces(ids, lengths, words)
