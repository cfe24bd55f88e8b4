"""ROUGE, in any script."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import chain
from statistics import fmean
from types import SimpleNamespace
from typing import Any

import regex  # type: ignore[import-untyped]

from lit_batching.formats.summaries import split_sentences
from lit_batching.text.scripts import UNSPACED

KINDS = ("rouge1", "rouge2", "rougeL", "rougeLsum")
WORD = regex.compile(
    rf"(?=[\p{{L}}\p{{N}}])(?:{UNSPACED}|(?:(?!{UNSPACED})[\p{{L}}\p{{N}}][\p{{M}}\u200c\u200d]*)+)"
)
"""A character of an unspaced script, or a run of other letters and digits, with their marks."""


def rouge(
    summaries: Sequence[str], references: Sequence[Sequence[str]], language: str
) -> dict[str, float]:
    """Mean F1 in percent, with stemming. A summary is scored against its closest reference."""
    # Imported here, since it takes a second and the command line imports every model.
    from rouge_score import rouge_scorer, tokenizers  # type: ignore[import-untyped]

    def by_line(text: str) -> str:
        return "\n".join(split_sentences(text, language))

    def scorer(split: Callable[[str], list[str]]) -> Any:
        def tokenize(text: str) -> list[str]:
            return [token for word in text.split() for token in split(word)]

        return rouge_scorer.RougeScorer(KINDS, tokenizer=SimpleNamespace(tokenize=tokenize))

    def in_any_script(text: str) -> list[str]:
        words = WORD.findall(unicodedata.normalize("NFKC", text).casefold())
        return [token for word in words for token in (stems(word) if word.isascii() else [word])]

    stems = cache(tokenizers.DefaultTokenizer(use_stemmer=True).tokenize)  # the slowest step
    published, universal = scorer(stems), scorer(cache(in_any_script))
    # Published English scores leave out the odd accented or Greek letter, so these do too.
    english = language == "en" and _share_beyond_ascii(chain(*references)) < 0.002
    scores = []
    for summary, texts in zip(summaries, references, strict=True):
        chosen = published if english and _share_beyond_ascii(texts) < 0.5 else universal
        scores.append(chosen.score_multi(list(map(by_line, texts or [""])), by_line(summary)))
    return {kind: 100 * fmean(score[kind].fmeasure for score in scores) for kind in KINDS}


def _share_beyond_ascii(texts: Iterable[str]) -> float:
    letters = regex.sub(r"[^\p{L}\p{M}]+", "", "".join(texts))
    return 1 - len(letters.encode("ascii", "ignore")) / len(letters) if letters else 0
