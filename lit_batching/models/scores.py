"""Corpus-level scores, on text whose subword pieces have been joined."""

import re
from collections.abc import Sequence

from sacrebleu import BLEU


def join_pieces(text: str) -> str:
    """Undo subword-nmt's `@@` and SentencePiece's `▁`."""
    if "▁" in text:
        return " ".join(text.replace(" ", "").replace("▁", " ").split())
    return re.sub(r"@@( |$)", "", text)


def bleu(
    hypotheses: Sequence[str], references: Sequence[str], tokenize: str, lowercase: bool
) -> tuple[float, str]:
    """The sacreBLEU score and its signature."""
    metric = BLEU(tokenize=tokenize, lowercase=lowercase, force=True)
    score = metric.corpus_score(hypotheses, [[join_pieces(text) for text in references]])
    return score.score, str(metric.get_signature())
