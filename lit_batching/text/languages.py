"""Which of a multilingual tokenizer's languages each side of the data is in."""

import difflib
import re
from collections.abc import Collection, Mapping
from dataclasses import replace

from lit_batching.errors import DataError, check_choice
from lit_batching.text.pretrained import ARGUMENTS, Pretrained
from lit_batching.text.tokenizers import Tokenizer

LIKE_A_LANGUAGE = re.compile(r"(?!src$|tgt$|trg$|ref$)[a-z]{2,3}([_-][A-Za-z]{2,4})?")


def is_multilingual(tokenizer: Tokenizer) -> bool:
    return isinstance(tokenizer, Pretrained) and any(map(tokenizer.is_tagged, ARGUMENTS))


def in_languages(
    tokenizer: Tokenizer, asked: Mapping[str, str], names: Mapping[str, Collection[str | None]]
) -> Tokenizer:
    """
    A side's language is the one `asked` for; or its suffix or column in all corpora, among `names`,
    if that is a code; or the one that it had. A side that is in several languages has none.
    """
    if not isinstance(tokenizer, Pretrained):
        return tokenizer
    languages = dict(tokenizer.languages)
    for side in filter(tokenizer.is_tagged, names):
        own = {str(name).rpartition(".")[2] for name in names[side]}  # as in translation.de
        if sum(name in tokenizer.tags or bool(LIKE_A_LANGUAGE.fullmatch(name)) for name in own) > 1:
            languages.pop(side, None)
        elif side in asked:
            languages[side] = _known(asked[side], tokenizer.tags)
        elif own and own <= tokenizer.tags.keys():
            languages[side] = own.pop()
    return replace(tokenizer, languages=languages)


def check_languages(asked: object) -> None:
    if not isinstance(asked, Mapping):
        raise DataError("languages goes by side: languages={source: CODE, target: CODE}.")
    for side in asked:
        check_choice("a key of languages", side, ARGUMENTS)


def check_tagged(tokenizer: Tokenizer, side: str) -> None:
    if not isinstance(tokenizer, Pretrained):
        return
    if tokenizer.is_tagged(side) and side not in tokenizer.languages:
        raise DataError(
            f"This tokenizer tags each text with its language, and that of the {side} is not "
            "known. Set languages={source: CODE, target: CODE}, with codes such as "
            f"{', '.join(list(tokenizer.tags)[:3])}. The corpora of a mixture must share them."
        )


def _known(code: str, tags: Collection[str]) -> str:
    if (bare := str(code).strip("_")) in tags:
        return bare
    near = [tag for tag in tags if tag.startswith(bare)] or difflib.get_close_matches(bare, tags)
    raise DataError(
        f"languages holds {code!r}, which this tokenizer does not know. "
        f"Use its own codes, such as {', '.join((near or list(tags))[:5])}."
    )
