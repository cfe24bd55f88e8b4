"""Subword models, which bring a vocabulary of their own."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pyarrow as pa
import xxhash

from lit_batching.ahead import map_ahead
from lit_batching.arrays import chunks
from lit_batching.text.tokenizers import SPELLINGS, Pieces, Tokenizer

BATCH_ROWS = 1 << 12
ROWS_OF_IDS = pa.large_list(pa.int32())


@dataclass(frozen=True, kw_only=True, repr=False)
class Subwords(Tokenizer):
    model: str = field(repr=False)
    """The whole model as text, so that a checkpoint needs no other file."""

    @abstractmethod
    def vocabulary(self) -> tuple[list[str], dict[str, int]]:
        """The tokens by id, and the ids of pad, unk, start and end."""

    @abstractmethod
    def encode_batch(self, texts: list[str]) -> list[list[int]]:
        """The library's ids, with no special tokens."""

    def listed(self, texts: pa.Array) -> list[Any]:
        """What `encode_batch` takes."""
        return list(texts.to_numpy(False).tolist())

    def split(self, texts: pa.Array) -> Pieces:
        def encode(part: slice) -> pa.Array:
            return pa.array(self.encode_batch(self.listed(texts[part])), ROWS_OF_IDS)

        # One thread converts its part to and from Python's lists while the other's is encoded.
        parts = list(chunks(len(texts), BATCH_ROWS))
        encoded = map_ahead(encode, parts, ahead=4, threads=2) if parts[1:] else map(encode, parts)
        rows = pa.chunked_array(list(encoded), ROWS_OF_IDS).combine_chunks()
        return Pieces(rows.flatten().to_numpy(), rows.value_lengths().to_numpy(), self.words)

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
