"""Hugging Face tokenizers, run by `tokenizers` 0.2x or 1.x without `transformers`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lit_batching.errors import DataError
from lit_batching.extras import require
from lit_batching.text.pretrained import Pretrained, described, language_tags, template_of
from lit_batching.text.tokenizers import TOKENIZERS, USUAL_SPELLINGS, roles_among

HIDDEN = "\U0010fffe\U0010ffff\ufdd0\ufdef"  # non-characters, which no text holds


@dataclass(frozen=True, kw_only=True, repr=False)
class HuggingFace(Pretrained):
    """`model` is a `tokenizer.json`."""

    name = "huggingface"

    @staticmethod
    def from_json(model: str, **options: Any) -> "HuggingFace":
        """A bare file names no roles, so its special tokens are known by their spelling."""
        spec = _deterministic(model)
        engine = _engine(spec)
        specials = [
            *_special_words(spec),
            *filter(None, [unknown := spec["model"].get("unk_token")]),
        ]
        spelt = roles_among(specials) | ({"unk": unknown} if unknown else {})
        roles = dict.fromkeys(USUAL_SPELLINGS) | {
            r: engine.token_to_id(t) for r, t in spelt.items()
        }
        tags = language_tags(specials, engine.token_to_id)
        template = template_of(lambda x, add: engine.encode(x, add_special_tokens=add).ids, tags)
        if roles["end"] is None and template[1]:
            roles["end"] = template[1][-1]
        templates = {"source": template, "target": template}
        return HuggingFace(
            model=model,
            roles=roles,
            templates=templates,
            tags=tags,
            special_tokens="keep",
            **options,
        )

    @staticmethod
    def from_transformers(tokenizer: Any, **options: Any) -> "HuggingFace":
        fields = described(tokenizer)  # first, as encoding clears the backend's padding settings
        return HuggingFace(model=tokenizer.backend_tokenizer.to_str(), **fields, **options)

    def vocabulary(self) -> tuple[list[str], dict[str, int]]:
        return self.vocabulary_of({i: token.removeprefix(HIDDEN) for token, i in self._ids.items()})

    def special_words(self) -> list[str]:
        return self._special_words

    def encode_batch(self, texts: list[str]) -> list[list[int]]:
        encode = getattr(self._engine, "encode_batch_fast", None) or self._engine.encode_batch
        return [encoding.ids for encoding in encode(texts, add_special_tokens=False)]

    def join(self, tokens: Sequence[str]) -> str:
        ids = [self._ids.get(token, self._ids.get(HIDDEN + token)) for token in tokens]
        known = [i for i in ids if i is not None]
        return str(self._engine.decode(known, skip_special_tokens=False)).replace(HIDDEN, "")

    @cached_property
    def _engine(self) -> Any:
        spec = _deterministic(self.model)
        return _engine(spec if self.keeps_special_tokens else _with_specials_hidden(spec))

    @cached_property
    def _special_words(self) -> list[str]:
        return _special_words(_deterministic(self.model))

    @cached_property
    def _ids(self) -> dict[str, int]:
        return dict(self._engine.get_vocab())


TOKENIZERS[HuggingFace.name] = HuggingFace


def _engine(spec: dict[str, Any]) -> Any:
    library = require("tokenizers")
    try:
        tokenizer = library.Tokenizer.from_str(json.dumps(spec))
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    except Exception as error:  # 0.2x raises nothing narrower
        raise DataError(f"This is not a tokenizer.json that tokenizers reads: {error}") from error


def _deterministic(model: str) -> dict[str, Any]:
    """Lengths are the DataModule's business, and cached ids cannot be sampled."""
    spec: dict[str, Any] = {"added_tokens": [], **json.loads(model)}
    if "dropout" in spec["model"]:
        spec["model"]["dropout"] = None
    return spec | {"padding": None, "truncation": None}


def _special_words(spec: dict[str, Any]) -> list[str]:
    return [token["content"] for token in spec["added_tokens"] if token["special"]]


def _with_specials_hidden(spec: dict[str, Any]) -> dict[str, Any]:
    """
    Special tokens, respelt so that no text matches them. The library's `encode_special_tokens`
    is not enough: T5's Unigram model, for one, still finds `</s>` among its own pieces.
    """
    model, added = spec["model"], [token for token in spec["added_tokens"] if token["special"]]
    hidden = {token["content"]: HIDDEN + token["content"] for token in added}
    for token in added:
        token |= {"content": hidden[token["content"]], "normalized": False}
    if isinstance(vocab := model["vocab"], dict):
        model["vocab"] = {hidden.get(token, token): i for token, i in vocab.items()}
    else:
        model["vocab"] = [[hidden.get(token, token), score] for token, score in vocab]
    if model.get("unk_token") in hidden:
        model["unk_token"] = hidden[model["unk_token"]]
    if "merges" in model:
        prefix = model.get("continuing_subword_prefix") or ""
        pairs = (pair.split(" ") if isinstance(pair, str) else pair for pair in model["merges"])
        model["merges"] = [
            [a, b] for a, b in pairs if hidden.keys().isdisjoint((a, b, a + b.removeprefix(prefix)))
        ]
    return spec | {"post_processor": None}
