"""Corpus-level BLEU, with the tokenizer that suits the target's language."""

import logging
from collections.abc import Sequence
from itertools import zip_longest

import regex  # type: ignore[import-untyped]
from sacrebleu import BLEU

from lit_batching.errors import DataError, check_choice
from lit_batching.text.scripts import UNSPACED

log = logging.getLogger("lit_batching")

References = Sequence[str | Sequence[str]]
"""One reference, or several, for each row."""

LANGUAGES = {"zho": "zh", "cmn": "zh", "jpn": "ja", "kor": "ko"}


def check_tokenizer(tokenize: str) -> None:
    """Making one imports its package or downloads its model."""
    check_choice("model.bleu_tokenize", tokenize, BLEU.TOKENIZERS)
    try:
        BLEU(tokenize=tokenize)
    except (ImportError, OSError, RuntimeError, SystemExit) as error:
        reason = " ".join(str(error).split())
        raise DataError(
            f"model.bleu_tokenize={tokenize} cannot be used ({reason}). "
            "Provide what it needs, or set it to null."
        ) from error


def bleu(
    hypotheses: Sequence[str],
    references: References,
    tokenize: str | None = None,
    lowercase: bool = False,
    target: str = "",
) -> tuple[float, str]:
    """The sacreBLEU score and its signature. `target` is the references' suffix or column."""
    rows = [[row] if isinstance(row, str) else row for row in references]
    script = _unspaced_script([text for row in rows for text in row])
    if script and tokenize in ("13a", "intl"):
        log.warning("bleu_tokenize=%s finds no words in this script. Set it to null.", tokenize)
    code = regex.split("[-_]", target.rpartition(".")[2].lower())[0]
    language = LANGUAGES.get(code, code)
    if language not in ("zh", "ja"):
        language = script or language
    tokenize = tokenize or ("char" if language == "other" else None)
    try:
        metric = BLEU(lowercase, True, tokenize, trg_lang="" if tokenize else language)
    except RuntimeError:  # Japanese and Korean ask for MeCab
        metric = BLEU(lowercase, True, "char" if language == "ja" else "13a")
    # sacreBLEU takes None where a row has fewer references than others.
    score = metric.corpus_score(hypotheses, list(zip_longest(*rows))).score
    return score, str(metric.get_signature())


def _unspaced_script(texts: Sequence[str]) -> str | None:
    """`zh`, `ja` or `other`, if more than a stray few of the texts are mostly unspaced."""
    found = ((regex.findall(UNSPACED, text), text) for text in texts)
    unspaced = ["".join(letters) for letters, text in found if len(letters) > len(text.split())]
    if len(unspaced) <= 0.05 * len(texts):
        return None
    letters = "".join(unspaced)
    han, kana = (len(regex.findall(p, letters)) for p in (r"\p{Han}", r"[\p{Hira}\p{Kana}]"))
    if han + kana < 0.9 * len(letters):
        return "other"
    return "ja" if kana > 0.05 * len(letters) else "zh"
