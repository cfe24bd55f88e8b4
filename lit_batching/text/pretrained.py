"""What a pretrained model's tokenizer has beside its pieces: roles, templates and languages."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from lit_batching.text.subwords import Subwords, with_roles
from lit_batching.text.tokenizers import Template

ARGUMENTS = {"source": "text", "target": "text_target"}  # of a transformers tokenizer
PROBE = "a e 1 . 一"
LANGUAGE_TAG = re.compile(r"[a-z]{2,3}_[A-Z][A-Za-z]{1,3}|__\w+__")  # deu_Latn, de_DE, __de__
DEFAULT_LANGUAGES = {None, "en", "en_XX", "eng_Latn"}  # what both sides are if nobody set them
SEAMLESS_DEFAULTS = ("eng", "fra")
TAG = -1  # a language tag's place in a template
UNLIMITED = 1 << 30  # transformers says 1e30 where it knows no limit


@dataclass(frozen=True, kw_only=True, repr=False)
class Pretrained(Subwords):
    """The defaults are those of a saved state that lacks the key."""

    roles: Mapping[str, int | None]
    templates: Mapping[str, Sequence[Sequence[int]]]
    """For `source` and `target`, the ids before and after the text."""
    special_tokens: str = "text"
    max_length: int | None = None
    """The longest input that the model takes, if the tokenizer states it."""
    tags: Mapping[str, int] = field(default_factory=dict)
    """A multilingual tokenizer's language codes, and their ids."""
    languages: Mapping[str, str] = field(default_factory=dict)
    """The code of each side whose language is known."""

    @property
    def keeps_special_tokens(self) -> bool:
        return self.special_tokens == "keep"

    def template(self, side: str) -> Template:
        """A language that is not known has no tag."""
        tag = (self.tags[self.languages[side]],) if side in self.languages else ()
        parts = self.templates[side]
        return Template(*(sum((tag if i == TAG else (i,) for i in part), ()) for part in parts))

    def is_tagged(self, side: str) -> bool:
        return any(TAG in part for part in self.templates[side])

    def vocabulary_of(self, by_id: Mapping[int, str]) -> tuple[list[str], dict[str, int]]:
        """A missing role takes an id that the pretrained model has, as its own code would."""
        tokens = [by_id.get(i, f"<unused {i}>") for i in range(max(by_id) + 1)]
        tokens, ids = with_roles(tokens, self.roles, ["end"])
        ids.setdefault("pad", ids["end"])
        return tokens, {"start": ids["pad"], "unk": ids["pad"], **ids}


def described(tokenizer: Any) -> dict[str, Any]:
    """The fields of `Pretrained`, for a tokenizer of transformers."""

    def first(*names: str) -> int | None:
        found = (getattr(tokenizer, f"{name}_token_id") for name in names)
        return next((i for i in found if i is not None), None)

    roles, limit = {"pad": first("pad"), "unk": first("unk")}, tokenizer.model_max_length
    fields = {
        "roles": roles | {"start": first("bos", "cls"), "end": first("eos", "sep")},
        "special_tokens": "text" if tokenizer.split_special_tokens else "keep",
        "max_length": int(limit) if 0 < limit < UNLIMITED else None,
    }
    if hasattr(tokenizer, "set_src_lang_special_tokens"):
        return fields | _multilingual(tokenizer)
    return fields | {"templates": _templates(tokenizer, {})}


def language_tags(specials: Iterable[str], to_id: Callable[[str], int]) -> dict[str, int]:
    return {tag.strip("_"): to_id(tag) for tag in sorted(specials) if LANGUAGE_TAG.fullmatch(tag)}


def template_of(ids: Callable[[str, bool], list[int]], tags: Mapping[str, int]) -> list[list[int]]:
    """The ids that the tokenizer puts before and after a text, found by trying one."""
    plain, full = ids(PROBE, False), ids(PROBE, True)
    start = next(i for i in range(len(full) + 1) if full[i : i + len(plain)] == plain)
    parts = full[:start], full[start + len(plain) :]
    return [[TAG if i in tags.values() else i for i in part] for part in parts]


def _templates(tokenizer: Any, tags: Mapping[str, int]) -> dict[str, list[list[int]]]:
    def ids(argument: str, text: str, add: bool) -> Any:
        return tokenizer(**{argument: text}, add_special_tokens=add, verbose=False)["input_ids"]

    return {side: template_of(partial(ids, argument), tags) for side, argument in ARGUMENTS.items()}


def _multilingual(tokenizer: Any) -> dict[str, Any]:
    own, to_id = (tokenizer.src_lang, tokenizer.tgt_lang), tokenizer.convert_tokens_to_ids
    added = tokenizer.get_added_vocab()
    tags = language_tags([*tokenizer.all_special_tokens, *added], to_id)
    tags |= {code: added[code] for code in own if code in added}  # a user's, however it is spelt
    tags |= {code.strip("_"): i for code, i in getattr(tokenizer, "lang_code_to_id", {}).items()}
    try:
        tokenizer.src_lang = tokenizer.tgt_lang = next(iter(tags), own[0])
        templates = _templates(tokenizer, tags)
    finally:
        tokenizer.src_lang, tokenizer.tgt_lang = own
    codes = tuple(code and code.strip("_") for code in own)
    chosen = not DEFAULT_LANGUAGES.issuperset(codes) and codes != SEAMLESS_DEFAULTS
    sides = zip(ARGUMENTS, codes, strict=True)
    languages = {side: code for side, code in sides if chosen and code in tags}
    return {"templates": templates, "tags": tags, "languages": languages}
