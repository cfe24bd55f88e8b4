"""Hugging Face tokenizers, run by `tokenizers` 0.2x or 1.x without `transformers`."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from lit_batching.errors import DataError
from lit_batching.extras import require
from lit_batching.text.subwords import Subwords, with_roles
from lit_batching.text.tokenizers import TOKENIZERS, Template

HIDDEN = "\U0010fffe\U0010ffff\ufdd0\ufdef"  # non-characters, which no text holds
USUAL_SPELLINGS = {
    "pad": ("<pad>", "[PAD]", "<|pad|>", "<|padding|>"),
    "unk": ("<unk>", "[UNK]"),
    "start": ("<s>", "[CLS]", "<bos>", "[BOS]", "<|begin_of_text|>"),
    "end": ("</s>", "[SEP]", "<eos>", "[EOS]", "<|end_of_text|>", "<|endoftext|>"),
}


@dataclass(frozen=True, kw_only=True, repr=False)
class HuggingFace(Subwords):
    """`model` is a `tokenizer.json`."""

    name = "huggingface"

    roles: Mapping[str, int | None]
    templates: Mapping[str, Sequence[Sequence[int]]]
    """For `source` and `target`, the ids before and after the text."""

    @staticmethod
    def from_json(model: str, **options: Any) -> "HuggingFace":
        """A bare file names no roles, so its special tokens are known by their spelling."""
        spec = _deterministic(model)
        engine = _engine(spec)
        specials = [token["content"] for token in spec["added_tokens"] if token["special"]]
        specials += filter(None, [spec["model"].get("unk_token")])
        roles = {
            role: next((engine.token_to_id(name) for name in names if name in specials), None)
            for role, names in USUAL_SPELLINGS.items()
        }
        if unknown := spec["model"].get("unk_token"):
            roles["unk"] = engine.token_to_id(unknown)
        template = _template(lambda text, add: engine.encode(text, add_special_tokens=add).ids)
        if roles["end"] is None and template[1]:
            roles["end"] = template[1][-1]
        templates = {"source": template, "target": template}
        return HuggingFace(model=model, roles=roles, templates=templates, **options)

    @staticmethod
    def from_transformers(tokenizer: Any, **options: Any) -> "HuggingFace":
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise DataError(
                f"{type(tokenizer).__name__} is not backed by the tokenizers library. Give its "
                "SentencePiece model, or use it in a collate function of TokenBudgetDataModule."
            )

        def ids(side: str, text: str, add: bool) -> Any:
            return tokenizer(**{side: text}, add_special_tokens=add)["input_ids"]

        def first(*names: str) -> int | None:
            found = (getattr(tokenizer, f"{name}_token_id") for name in names)
            return next((i for i in found if i is not None), None)

        sides = {"source": "text", "target": "text_target"}
        templates = {side: _template(partial(ids, argument)) for side, argument in sides.items()}
        roles = {"pad": first("pad"), "unk": first("unk")}
        roles |= {"start": first("bos", "cls"), "end": first("eos", "sep")}
        model = tokenizer.backend_tokenizer.to_str()
        return HuggingFace(model=model, roles=roles, templates=templates, **options)

    def template(self, side: str) -> Template:
        return Template(*map(tuple, self.templates[side]))

    def vocabulary(self) -> tuple[list[str], dict[str, int]]:
        """A missing role takes an id that the pretrained model has, as its own code would."""
        by_id = {i: token.removeprefix(HIDDEN) for token, i in self._ids.items()}
        tokens = [by_id.get(i, f"<unused {i}>") for i in range(max(by_id) + 1)]
        tokens, ids = with_roles(tokens, self.roles, ["end"])
        ids.setdefault("pad", ids["end"])
        return tokens, {"start": ids["pad"], "unk": ids["pad"], **ids}

    def encode_batch(self, texts: list[str]) -> list[list[int]]:
        encode = getattr(self._engine, "encode_batch_fast", None) or self._engine.encode_batch
        return [encoding.ids for encoding in encode(texts, add_special_tokens=False)]

    def join(self, tokens: Sequence[str]) -> str:
        ids = [self._ids.get(token, self._ids.get(HIDDEN + token)) for token in tokens]
        known = [i for i in ids if i is not None]
        return str(self._engine.decode(known, skip_special_tokens=False)).replace(HIDDEN, "")

    @cached_property
    def _engine(self) -> Any:
        return _engine(_with_specials_hidden(_deterministic(self.model)))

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


def _template(ids: Callable[[str, bool], list[int]]) -> list[list[int]]:
    """The ids that the tokenizer puts before and after a text, found by trying one."""
    probe = "a e 1 . 一"
    plain, full = ids(probe, False), ids(probe, True)
    start = next(i for i in range(len(full) + 1) if full[i : i + len(plain)] == plain)
    return [full[:start], full[start + len(plain) :]]
