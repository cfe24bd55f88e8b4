"""Joining the pieces of a corpus that subword-nmt or SentencePiece had cut before it came here."""

import re
from collections.abc import Callable
from functools import lru_cache

import regex  # type: ignore[import-untyped]

from lit_batching.text.scripts import UNSPACED
from lit_batching.text.tokenizers import Whitespace
from lit_batching.text.vocab import SPELLINGS, Vocab


def joiner(vocab: Vocab) -> Callable[[str], str]:
    """What makes running text of this vocabulary's corpus. Text that was not cut stays as it is."""
    return _joiner(tuple(vocab.tokens)) if isinstance(vocab.tokenizer, Whitespace) else str


def rejoined(text: str, join: Callable[[str], str]) -> str:
    """Of text that may have been joined already, whose spaces must then stay."""
    return text if join is _join_sentencepiece and "▁" not in text else join(text)


@lru_cache(maxsize=4)
def _joiner(tokens: tuple[str, ...]) -> Callable[[str], str]:
    words = set(tokens).difference(SPELLINGS.values())

    def share(pattern: str) -> float:
        return sum(map(bool, map(regex.compile(pattern).fullmatch, words))) / max(len(words), 1)

    # SentencePiece's mark is also a sparkline's lowest bar. Among characters, it may stand alone.
    alone = "▁" in words and not share(".*[▂-█].*") and share(f".|(?:{UNSPACED})+") > 0.5
    if alone or share("▁[^▁-█]+") > 0.1:
        return _join_sentencepiece
    return _join_subword_nmt if share(".*[^@]@@") > 0.02 else str


def _join_sentencepiece(text: str) -> str:
    return re.sub("▁+", " ", text.replace(" ", "")).strip(" ")


def _join_subword_nmt(text: str) -> str:
    return re.sub("@@( |$)", "", text, flags=re.MULTILINE)
