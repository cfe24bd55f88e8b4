"""Subword models, which bring a vocabulary of their own."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pyarrow as pa
import xxhash

from lit_batching.text.tokenizers import SPELLINGS, Tokenizer


@dataclass(frozen=True, kw_only=True, repr=False)
class Subwords(Tokenizer):
    model: str = field(repr=False)
    """The whole model as text, so that a checkpoint needs no other file."""

    @abstractmethod
    def vocabulary(self) -> tuple[list[str], dict[str, int]]:
        """The tokens by id, and the ids of pad, unk, start and end."""

    @cached_property
    def words(self) -> pa.Array:
        return pa.array(self.vocabulary()[0], pa.string())

    def __repr__(self) -> str:
        state = self.state() | {"model": xxhash.xxh3_128_hexdigest(self.model.encode())}
        return f"Subwords({state})"

    def __reduce__(self) -> tuple[Any, ...]:
        return Tokenizer.from_state, (self.state(),)


def with_roles(
    tokens: list[str], ids: Mapping[str, int | None], roles: Iterable[str] = SPELLINGS
) -> tuple[list[str], dict[str, int]]:
    """Each of `roles` that the model lacks gets a new token, after all of the model's own."""
    known = {role: i for role, i in ids.items() if i is not None and i >= 0}
    lacking = [role for role in roles if role not in known]
    added = {role: len(tokens) + i for i, role in enumerate(lacking)}
    return tokens + [SPELLINGS[role] for role in lacking], known | added
