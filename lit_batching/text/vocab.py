"""Vocabularies: tokens, their ids, and the tokenizer that they belong to."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.arrays import Ints
from lit_batching.atomic import write_text
from lit_batching.errors import DataError, check_choice, check_version, check_whole
from lit_batching.formats.dictionary import read_listing
from lit_batching.formats.layout import PathLike

# Imported so that they join TOKENIZERS, where a saved vocabulary finds its own.
from lit_batching.text import hugging_face, in_python, lemma_and_tags, sentence_piece  # noqa: F401
from lit_batching.text.ids import ID_MARK, ids_of
from lit_batching.text.subwords import with_roles
from lit_batching.text.tokenizers import SPELLINGS as SPELLINGS
from lit_batching.text.tokenizers import Tokenizer, Whitespace, roles_among

FORMAT_VERSION = 1
FAIRSEQ_IDS = {"start": 0, "pad": 1, "end": 2, "unk": 3}


class HasToList(Protocol):
    def tolist(self) -> Any: ...


class Vocab:
    """`tokens[i]` has id i. Only a pretrained tokenizer encodes text to padding or a marker."""

    def __init__(
        self,
        tokens: Sequence[str],
        special_ids: Mapping[str, int],
        tokenizer: Tokenizer | None = None,
    ) -> None:
        self.tokens = list(tokens)
        self.special_ids = dict(special_ids)
        self.tokenizer = tokenizer or Whitespace()
        self.pad_id, self.unk_id = special_ids["pad"], special_ids["unk"]
        self.start_id, self.end_id = special_ids["start"], special_ids["end"]
        templates = filter(None, map(self.tokenizer.template, ("source", "target")))
        around = {i for template in templates for part in template for i in part}
        self._silent = {self.pad_id, self.start_id, self.end_id} | around
        self.never_generated = sorted({self.pad_id, self.start_id} - {self.end_id} - around)

    @staticmethod
    def from_words(
        words: Sequence[str],
        special_ids: Mapping[str, int] | None = None,
        tokenizer: Tokenizer | None = None,
    ) -> "Vocab":
        """The special tokens take their ids, and `words` take the others in order."""
        ids = checked_ids(special_ids or FAIRSEQ_IDS, len(words) + len(SPELLINGS))
        tokens = list(words)
        for role in sorted(ids, key=ids.__getitem__):
            tokens.insert(ids[role], SPELLINGS[role])
        return Vocab(tokens, ids, tokenizer)

    @staticmethod
    def load(
        path: PathLike,
        special_ids: Mapping[str, int] | None = None,
        tokenizer: Tokenizer | None = None,
    ) -> "Vocab":
        """From a `.json` file that `save` wrote, or a dictionary with a token on each line."""
        path = Path(path).expanduser()
        if path.suffix != ".json":
            return _listed_in(path, special_ids, tokenizer)
        try:
            return Vocab.from_state(json.loads(path.read_bytes()))
        except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
            reason = f"{type(error).__name__}: {error}"
            raise DataError(f"{path} is not a file that Vocab.save wrote ({reason}).") from error

    def save(self, path: PathLike) -> None:
        if Path(path).suffix != ".json":
            raise DataError(f"Vocabularies are saved as JSON: end {path} in .json.")
        write_text(path, json.dumps(self.state(), ensure_ascii=False))

    def state(self) -> dict[str, Any]:
        return {
            "version": FORMAT_VERSION,
            "tokens": self.tokens,
            "special_ids": self.special_ids,
            "tokenizer": self.tokenizer.state(),
        }

    @staticmethod
    def from_state(state: Mapping[str, Any]) -> "Vocab":
        check_version("vocabulary", state["version"], FORMAT_VERSION)
        tokens, ids = state["tokens"], dict(state["special_ids"])
        "".join(tokens).encode()  # raises unless they are all text
        if not all(isinstance(i, int) and 0 <= i < len(tokens) for i in ids.values()):
            raise DataError(f"Its special ids {ids} are not all among its {len(tokens)} tokens.")
        return Vocab(tokens, ids, Tokenizer.from_state(state["tokenizer"]))

    def __len__(self) -> int:
        return len(self.tokens)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocab) and self.state() == other.state()

    __hash__ = None  # type: ignore[assignment]

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocab, (self.tokens, self.special_ids, self.tokenizer)

    def encode(self, text: str) -> list[int]:
        """The ids of the text's tokens, with no markers."""
        pieces = self.tokenizer(pa.array([text], pa.string()))
        words = pieces.words.take(pieces.ids).to_pylist()
        return [self._ids.get(word.removeprefix(ID_MARK), self.unk_id) for word in words]

    def decode(self, ids: Sequence[int] | HasToList, oov_words: Sequence[str] = ()) -> str:
        """
        The text, without padding and markers. Ids past the last stand for `oov_words`, and any
        beyond those are skipped, since a model may have more outputs than tokens.
        """
        listed, size = ids if isinstance(ids, Sequence) else ids.tolist(), len(self.tokens)
        spelt = range(size + len(oov_words))
        spoken = [i for i in map(int, listed) if i in spelt and i not in self._silent]
        words = [self.tokens[i] if i < size else oov_words[i - size] for i in spoken]
        return self.tokenizer.join(words)

    def lookup(self, words: pa.Array) -> Ints:
        """The id of each word. Unknown words and nulls get `unk_id`."""
        if pc.all(pc.starts_with(words, ID_MARK)).as_py():
            given = ids_of(words)
            return np.where((given >= 0) & (given < len(self)), given, self.unk_id)
        ids = np.append(np.fromiter(self._ids.values(), np.int64, len(self._ids)), self.unk_id)
        found = pc.index_in(words, value_set=pa.array(list(self._ids), words.type))
        return ids.take(np.asarray(found.fill_null(-1)))

    @cached_property
    def _ids(self) -> dict[str, int]:
        """Of a repeated token, the last id that is no marker's, as in fairseq."""
        kept = self._silent if self.tokenizer.keeps_special_tokens else ()
        markers = {self.tokens[i]: i for i in kept}
        return markers | {token: i for i, token in enumerate(self.tokens) if i not in self._silent}


def _listed_in(
    path: Path, special_ids: Mapping[str, int] | None, tokenizer: Tokenizer | None
) -> Vocab:
    """A file that lists its own special tokens keeps every id. Any other makes room for ours."""
    words, counted, fairseq = read_listing(path)
    roles = {role: words.index(token) for role, token in roles_among(set(words)).items()}
    counted_as_a_word = counted and roles.keys() == {"unk"} and roles["unk"] > 0  # as in WikiText
    if fairseq or counted_as_a_word or not roles:
        return Vocab.from_words(words, special_ids, tokenizer)
    tokens, ids = with_roles(words, roles)
    if not (special_ids or {}).items() <= ids.items():
        raise DataError(f"{path} gives its special tokens the ids {ids}. Remove special_ids.")
    return Vocab(tokens, ids, tokenizer)


def commonest(words: pa.Array, counts: Ints, size: int | None, min_count: int) -> list[str]:
    """Of distinct words, those for `size` entries, specials included. Ties go by code point."""
    if size and size < len(counts):  # sorting them all would take most of a warm start
        min_count = max(min_count, np.partition(counts, -size)[-size])
    table = pa.table({"word": words, "count": counts}).filter(counts >= min_count)
    table = table.filter(pc.not_equal(table["word"], SPELLINGS["unk"]))
    order = pc.sort_indices(table, [("count", "descending"), ("word", "ascending")])
    ranked: list[str] = table["word"].take(order).to_pylist()
    return ranked if size is None else ranked[: size - len(SPELLINGS)]


def checked_ids(special_ids: Mapping[str, int], size: int) -> dict[str, int]:
    for role in special_ids:
        check_choice("a key of special_ids", role, SPELLINGS)
    ids = {role: check_whole(f"special_ids.{role}", i, 0) for role, i in special_ids.items()}
    if len(set(ids.values())) < len(SPELLINGS) or max(ids.values()) >= size:
        raise DataError(
            f"special_ids must give pad, unk, start and end four different ids below {size}, "
            f"not {ids}."
        )
    return ids
