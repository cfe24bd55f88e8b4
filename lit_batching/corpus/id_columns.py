"""A table's columns of ids: telling them from text, checking them, and their vocabulary."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from lit_batching.arrays import chunks, offsets_of
from lit_batching.corpus.corpora import Corpora
from lit_batching.errors import DataError, check_choice, check_whole
from lit_batching.formats.cells import is_list
from lit_batching.formats.dictionary import MAX_WORDS
from lit_batching.formats.parallel import SIDES
from lit_batching.formats.reader import Reader
from lit_batching.formats.tables import Table
from lit_batching.store.cache import Cache
from lit_batching.store.entry import Blocks
from lit_batching.text.ids import ID_MARK, Ids, ids_of
from lit_batching.text.subwords import with_roles
from lit_batching.text.tokenizers import SPELLINGS
from lit_batching.text.vocab import Vocab

EMPTY, TEXT, IDS = range(3)


def id_columns(readers: Sequence[Reader], cache: Cache) -> dict[str, Table]:
    """The sides whose cells are lists of integers, each with a table that holds it."""
    found: dict[str, Table] = {}
    texts: dict[str, Path] = {}
    leaves = {id(leaf): leaf for leaf in _leaves(readers) if set(SIDES) & set(leaf.names)}
    for reader in leaves.values():
        for file, name, kind in _kinds(reader, cache):
            if kind == TEXT:
                texts.setdefault(name, file)
            elif kind == IDS and name in SIDES and isinstance(reader, Table):
                found.setdefault(name, replace(reader, files=(file,)))
    for name in found.keys() & texts.keys():
        raise DataError(
            f"The {name} is lists of ids in {found[name].files[0]}, but text in {texts[name]}. "
            "Give all of a split's files in one form."
        )
    return found


def holds_ids(corpus: Corpora, column: str) -> bool:
    return isinstance(corpus.tokenizers.get(column), Ids)


def as_text(
    corpus: Corpora, column: str, cells: list[Any], vocabs: Callable[[], Mapping[str, Vocab]]
) -> list[Any]:
    """Ids are decoded, so that they can be compared with outputs."""
    if not holds_ids(corpus, column):
        return cells
    return [vocabs()[column].decode(list(map(int, cell.split()))) for cell in cells]


def check_ids(corpus: Corpora, column: str, size: int) -> None:
    tokens = corpus.tokens[column]
    ids = ids_of(tokens.words)
    wrong = (ids < 0) | (ids >= size)
    for part in chunks(len(tokens), 1 << 12) if wrong.any() else ():
        words = tokens.rows.flat(part)
        if len(places := np.flatnonzero(wrong[words])):
            row = int(offsets_of(tokens.rows.lengths[part]).searchsorted(places[0], "right")) - 1
            value = tokens.words[words[places[0]]].as_py().removeprefix(ID_MARK)
            raise DataError(
                f"{corpus.locate(part.start + row, column)}: the {column} holds {value[:20]}, "
                f"which is no id from 0 to {size - 1}. Give the tokenizer that made these ids or "
                "a vocab_size that fits them, and leave padding such as -100 out."
            )


def vocab_of_ids(
    columns: Iterable[tuple[Corpora, str]], size: int | None, special_ids: Mapping[str, int] | None
) -> Vocab:
    """Token i is the number i. The roles that `special_ids` does not name follow the last."""
    roles = {r: check_whole(f"special_ids.{r}", i, 0) for r, i in (special_ids or {}).items()}
    for role in roles:
        check_choice("a key of special_ids", role, SPELLINGS)
    room = size - len(SPELLINGS.keys() - roles.keys()) if size else MAX_WORDS
    if (largest := max(roles.values(), default=0)) >= room:
        raise DataError(f"special_ids must be below {room}, not {roles}. Raise vocab_size.")
    for corpus, column in columns:
        check_ids(corpus, column, room)
        largest = int(ids_of(corpus.tokens[column].words).max(initial=largest))
    return Vocab(*with_roles(list(map(str, range(room if size else largest + 1))), roles), Ids())


def _leaves(values: Iterable[object]) -> Iterator[Reader]:
    """The readers that open the files, inside any that wrap them."""
    for value in values:
        if isinstance(value, Reader):
            yield from list(_leaves(vars(value).values())) or [value]
        elif isinstance(value, tuple) and value and isinstance(value[0], Reader):
            yield from _leaves(value)


def _kinds(reader: Reader, cache: Cache) -> list[tuple[Path, str, int]]:
    """What each column of each file holds."""
    if not isinstance(reader, Table) or {"json", "columnar"}.isdisjoint(reader.formats):
        return [(file, name, TEXT) for file in reader.files[:1] for name in reader.names]
    table = replace(reader, join_lists=False)

    def build() -> Blocks:
        return ({"kinds": np.array(_first_kinds(table, file), np.int8)} for file in table.files)

    kinds = iter(cache.entry(("kinds", table), table.inputs, build).arrays["kinds"].tolist())
    return [(file, name, next(kinds)) for file in table.files for name in table.names]


def _first_kinds(table: Table, file: Path) -> list[int]:
    kinds = [EMPTY] * len(table.names)
    for block in table.blocks(file):
        kinds = [kind or _kind(cells) for kind, cells in zip(kinds, block.columns, strict=True)]
        if all(kinds):
            break
    return kinds


def _kind(cells: pa.Array) -> int:
    values = cells.flatten() if is_list(cells) else cells
    return EMPTY if not len(values) else IDS if pa.types.is_integer(values.type) else TEXT
