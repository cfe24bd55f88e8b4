"""Corpus-level scores, on text whose subword pieces have been joined."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from sacrebleu import BLEU

References = Sequence[str | Sequence[str]]
"""One reference, or several, for each row."""


def join_pieces(text: str) -> str:
    """Undo subword-nmt's `@@` and SentencePiece's `▁`."""
    if "▁" in text:
        return " ".join(text.replace(" ", "").replace("▁", " ").split())
    return re.sub(r"@@( |$)", "", text)


def bleu(
    hypotheses: Sequence[str], references: References, tokenize: str, lowercase: bool
) -> tuple[float, str]:
    """The sacreBLEU score and its signature."""
    rows = ([row] if isinstance(row, str) else row for row in references)
    # sacreBLEU takes None where a row has fewer references than others.
    streams = list(zip_longest(*(map(join_pieces, row) for row in rows)))
    metric = BLEU(tokenize=tokenize, lowercase=lowercase, force=True)
    return metric.corpus_score(hypotheses, streams).score, str(metric.get_signature())
