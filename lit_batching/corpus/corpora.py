"""A split's input: its corpora end to end, as columns."""

import copy
import filecmp
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.ahead import map_ahead
from lit_batching.arrays import Array, Bools, Ints, chunks, offsets_of
from lit_batching.corpus.encoding import MIXED
from lit_batching.corpus.mixing import MixOptions, Mixture
from lit_batching.corpus.shard import Shard, shards_of
from lit_batching.corpus.tokens import Tokens, merged_words
from lit_batching.errors import DataError
from lit_batching.formats import cells
from lit_batching.formats.databin import DataBin
from lit_batching.formats.reader import Reader
from lit_batching.formats.references import References
from lit_batching.store.cache import Cache, digest
from lit_batching.store.entry import Blocks, Entry
from lit_batching.store.ragged import Ragged, joined
from lit_batching.text.tokenizers import Tokenizer

NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE](-\d+|\+?[0-2]?\d))?$"  # and within float32's range


class Corpora:
    """
    `parts` has each corpus's readers, or none. `tokens` and `numbers` hold the columns by name.
    `members` marks the rows that belong to `split` when several are carved from these files.
    """

    def __init__(
        self,
        split: str,
        parts: Mapping[str, Sequence[Reader]],
        tokenizers: Mapping[str, Tokenizer],
        cache: Cache,
        mixing: MixOptions | None = None,
    ) -> None:
        self.split, self.parts, self.tokenizers = split, _alike(parts), tokenizers
        self.readers = [reader for readers in self.parts.values() for reader in readers]
        self.names = list(dict.fromkeys(name for reader in self.readers for name in reader.names))
        self.members: Bools | None = None
        self._cache = cache
        by_corpus = [
            shards_of(own, tokenizers, cache) if own else [] for own in self.parts.values()
        ]
        self.ends: Ints = np.cumsum([sum(map(len, shards)) for shards in by_corpus])
        shards = [shard for shards in by_corpus for shard in shards]
        self.shards = list(filter(len, shards)) or shards[:1]
        self._offsets = offsets_of(np.array(list(map(len, self.shards))))
        names, join = list(self.shards[0].tokens), partial(_tokens, self.shards)
        columns = map_ahead(join, names, ahead=2, threads=2) if shards[1:] else map(join, names)
        self.tokens = dict(zip(names, columns, strict=True))
        self.numbers = {
            name: joined([shard.numbers[name] for shard in self.shards])
            for name in self.names
            if all(name in shard.numbers for shard in self.shards)
        }
        self.mixture = None if mixing is None else Mixture(mixing, list(parts), self.ends)
        self.content, self.rows_content = self._contents()
        """The second is equal wherever row numbers mean the same, as under other shares."""

    def __len__(self) -> int:
        return int(self.ends[-1])

    def part(self, split: str, members: Bools | None) -> "Corpora":
        part = copy.copy(self)
        part.split, part.members = split, members
        return part

    def reread(
        self, tokenizers: Mapping[str, Tokenizer], change: Callable[[Any], Reader] = lambda r: r
    ) -> "Corpora":
        """The same rows, with other tokenizers or through changed readers."""
        parts = {name: list(map(change, readers)) for name, readers in self.parts.items()}
        return Corpora(self.split, parts, tokenizers, self._cache)

    def locate(self, row: int, column: str | None = None) -> str:
        """The file and line of a row, for a message."""
        shard = int(self._offsets.searchsorted(row, "right")) - 1
        return self.shards[shard].locate(row - int(self._offsets[shard]), column)

    def text(self, column: str, rows: Ints) -> list[Any]:
        """These rows' raw cells, uncut."""
        if cells.is_list(texts := self.cells(column, rows)):
            return list(texts.to_pylist())
        return list(texts.to_numpy(zero_copy_only=False).tolist())  # faster than `to_pylist`

    def cells(self, column: str, rows: Ints) -> pa.Array:
        if len(self.shards) == 1 or not len(rows):
            return self.shards[0].text(column, rows)
        owners = self._offsets.searchsorted(rows, "right") - 1
        found = [
            self.shards[shard].text(column, rows[owners == shard] - self._offsets[shard])
            for shard in np.unique(owners).tolist()
        ]
        return pa.concat_arrays(found).take(owners.argsort(kind="stable").argsort())

    def floats(self, column: str) -> Ragged:
        """A column whose cells each hold a number, or a list of them."""

        def build() -> Blocks:
            for part in list(chunks(len(self))) or [slice(0, 0)]:
                texts = self.cells(column, np.arange(part.start, part.stop))
                texts = cells.joined(texts) if cells.is_list(texts) else texts
                lists = pc.split_pattern_regex(pc.utf8_trim(texts, "[] \t"), r",? +")
                wrong = pc.index(pc.match_substring_regex(lists.values, NUMBER), False).as_py()
                if wrong >= 0:
                    row = part.start + pc.list_parent_indices(lists)[wrong].as_py()
                    raise DataError(
                        f"{self.locate(row, column)}: the {column} is "
                        f"{lists.values[wrong].as_py()[:20]!r}. Write a number, such as 0.5."
                    )
                values: Array = lists.values.cast(pa.float32()).to_numpy()
                yield {"floats": Ragged.from_lengths(values, lists.value_lengths().to_numpy())}

        return self.derived(("floats", column), build).rows("floats")

    def word_counts(self, columns: Sequence[str]) -> tuple[pa.Array, Ints]:
        """These columns' distinct words, and their counts in this split."""
        held_out = np.flatnonzero(False if self.members is None else ~self.members)
        tokens = [self.tokens[column] for column in columns]
        counts = [column.counts_without(held_out) for column in tokens]
        if len(tokens) == 1:
            return tokens[0].words, counts[0]
        return merged_words([column.words for column in tokens], counts)[:2]

    def derived(self, recipe: object, build: Callable[[], Blocks]) -> Entry:
        """Arrays computed from all rows, cached for each `repr(recipe)`."""
        columns = [(reader, reader.names, len(reader.files)) for reader in self.readers]
        inputs = [file for reader in self.readers for file in reader.inputs]
        return self._cache.entry((recipe, columns, self.tokenizers), inputs, build)

    def _contents(self) -> tuple[str, str]:
        """Checkpoints hold these, so they must never be computed in another way."""
        if self.mixture is None:
            content = digest([self._cache.content_hash(reader.inputs) for reader in self.readers])
            return content, digest(content, len(self))
        by_column = ([r for r in self.readers if name in r.names] for name in self.names)
        content = digest([self._cache.content_hash(_inputs(readers)) for readers in by_column])
        rows = content, self.mixture.names, self.ends.tolist()
        return digest(*rows, self.mixture.shares), digest(*rows)


def _alike(parts: Mapping[str, Sequence[Reader]]) -> Mapping[str, Sequence[Reader]]:
    """Checks that the corpora have the same columns and, if any is a data-bin, dictionaries."""
    if any(isinstance(reader, References) for readers in parts.values() for reader in readers):
        parts = {corpus: list(map(References.of, readers)) for corpus, readers in parts.items()}
    firsts = {
        name: r for readers in reversed(list(parts.values())) for r in readers for name in r.names
    }
    for corpus, readers in parts.items():
        own = {name: reader for reader in readers for name in reader.names}
        if own and (lacking := firsts.keys() - own.keys()):
            file = readers[0].files[0]
            raise DataError(f"{file} of {corpus} has no {min(lacking)}, but other corpora do.")
        for name, reader in own.items():
            both = [r.dictionary for r in (firsts[name], reader) if isinstance(r, DataBin)]
            alike = reader is firsts[name] or (
                len(both) == 2 and filecmp.cmp(both[0], both[1], False)
            )
            if both and not alike:
                raise DataError(
                    f"{reader.files[0]} and {firsts[name].files[0]} are not both data-bins with "
                    f"the dictionary {both[0]}. A mixture has one vocabulary: binarise every "
                    "corpus with it, or give text for all."
                )
    return parts


def _tokens(shards: Sequence[Shard], name: str) -> Tokens:
    for shard in shards:
        if (shard.tokens[name].sentences is None) != (shards[0].tokens[name].sentences is None):
            raise DataError(f"{shard.locate(0, name)}: {MIXED}")
    return Tokens.joined([shard.tokens[name] for shard in shards])


def _inputs(readers: Sequence[Reader]) -> list[Path]:
    if isinstance(readers[0], DataBin):
        return replace(readers[0], files=tuple(f for r in readers for f in r.files)).inputs
    return [file for reader in readers for file in reader.inputs]
