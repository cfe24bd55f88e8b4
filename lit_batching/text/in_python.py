"""The tokenizers of transformers that are written in Python, such as Marian's and ByT5's."""

import base64
import json
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from lit_batching.errors import DataError
from lit_batching.extras import require
from lit_batching.formats.layout import inside
from lit_batching.text.pretrained import ARGUMENTS, PROBE, Pretrained, described
from lit_batching.text.tokenizers import TOKENIZERS

ONE_AT_A_TIME = threading.Lock()  # such a tokenizer changes its own state to encode a target


@dataclass(frozen=True, kw_only=True, repr=False)
class InPython(Pretrained):
    """`model` holds the name of the tokenizer's class, and the files that it saves."""

    name = "transformers"

    side: str = "source"

    @staticmethod
    def from_transformers(tokenizer: Any, **options: Any) -> "InPython":
        kind = type(tokenizer)
        try:
            model = json.dumps({"class": _name_of(kind), "files": _saved(tokenizer)})
            faithful = _behaviour(_rebuilt(model)) == _behaviour(tokenizer)
        except (OSError, ValueError, TypeError, LookupError, NotImplementedError) as error:
            raise _unsavable(kind, repr(error)) from error
        if not faithful:
            raise _unsavable(kind, "its ids change")
        return InPython(model=model, **described(tokenizer), **options)

    def for_side(self, side: str) -> Self:
        """Marian has a model for each side, and may have a vocabulary for each."""
        return replace(self, side=side)

    def vocabulary(self) -> tuple[list[str], dict[str, int]]:
        return self.vocabulary_of({i: token for token, i in self._ids.items()})

    def special_words(self) -> list[str]:
        return list(self._own.all_special_tokens)

    def encode_batch(self, texts: list[str]) -> list[list[int]]:
        """With the template, which is then cut off: ByT5 adds no end to a text that has one."""
        options = {"split_special_tokens": not self.keeps_special_tokens, "verbose": False}
        with ONE_AT_A_TIME:
            rows = self._own(**{ARGUMENTS[self.side]: texts}, **options)["input_ids"]
        opening, closing = map(len, self.templates[self.side])
        return [row[opening : len(row) - closing] for row in rows]

    def join(self, tokens: Sequence[str]) -> str:
        return str(self._own.convert_tokens_to_string([t for t in tokens if t in self._ids]))

    @property
    def _own(self) -> Any:
        return _rebuilt(self.model)

    @cached_property
    def _ids(self) -> dict[str, int]:
        if self.side == "target" and getattr(self._own, "separate_vocabs", False):
            return {**self._own.get_added_vocab(), **self._own.target_encoder}
        return {**self._own.get_vocab(), **getattr(self._own, "lang_token_to_id", {})}


TOKENIZERS[InPython.name] = InPython


def _saved(tokenizer: Any) -> dict[str, str]:
    with TemporaryDirectory() as folder:
        tokenizer.save_pretrained(folder)
        files = sorted(file for file in Path(folder).iterdir() if file.is_file())
        return {file.name: base64.b64encode(file.read_bytes()).decode() for file in files}


@lru_cache(maxsize=4)
def _rebuilt(model: str) -> Any:
    saved = json.loads(model)
    with TemporaryDirectory() as folder:
        for name, content in saved["files"].items():
            inside(Path(folder), name, "The saved tokenizer").write_bytes(base64.b64decode(content))
        tokenizer = _class_named(saved["class"]).from_pretrained(folder, trust_remote_code=False)
    if hasattr(tokenizer, "set_tgt_lang_special_tokens"):  # M2M100 encodes no target without one
        tokenizer.tgt_lang = tokenizer.src_lang
    return tokenizer


def _name_of(kind: type) -> str:
    """Those of transformers go without their modules, which may move."""
    known = kind.__module__.startswith("transformers.")
    return kind.__name__ if known else f"{kind.__module__}.{kind.__name__}"


def _class_named(name: str) -> Any:
    """One that transformers has or the program has defined. A checkpoint imports nothing else."""
    library = require("transformers")
    getattr(library, name, None)  # it defines its classes on first use
    kinds = {_name_of(kind): kind for kind in _descendants(library.PreTrainedTokenizerBase)}
    if name not in kinds:
        raise DataError(f"The saved tokenizer is a {name}. Import that class before loading it.")
    return kinds[name]


def _descendants(kind: Any) -> Iterator[type]:
    for child in kind.__subclasses__():
        yield child
        yield from _descendants(child)


def _behaviour(tokenizer: Any) -> object:
    return tokenizer.get_vocab(), tokenizer.tokenize(PROBE + " The Dog's")


def _unsavable(kind: type, reason: str) -> DataError:
    return DataError(
        f"{kind.__name__} does not survive save_pretrained and from_pretrained ({reason}), so no "
        "checkpoint could hold it. Make it do so, or give the data as a column of its ids."
    )
