"""
Extended ids for copy models. An example's k-th distinct source word that the target vocabulary
lacks has id `len(vocab) + k`, in that example alone.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.arrays import Array, Ints, chunks, offsets_of, ranges
from lit_batching.corpus.id_columns import holds_ids
from lit_batching.corpus.task import Task
from lit_batching.corpus.tokens import Encoded, Tokens
from lit_batching.corpus.view import View
from lit_batching.errors import DataError
from lit_batching.fields.examples import Limits
from lit_batching.fields.field import Axes, Field
from lit_batching.fields.nested import NestedField
from lit_batching.fields.sequences import SequenceField, TargetField
from lit_batching.plan.shapes import Shape
from lit_batching.store.cache import digest
from lit_batching.store.entry import Blocks
from lit_batching.store.ragged import Ragged
from lit_batching.text.vocab import Vocab

TOKENS_A_BLOCK = 1 << 20


class ExtraWords:
    """Each row's words beyond the vocabulary, kept flat until someone asks."""

    def __init__(self, words: Array, counts: Ints) -> None:
        self.words, self.counts = words, counts

    def tolist(self) -> list[list[str]]:
        return [row.tolist() for row in np.split(self.words, offsets_of(self.counts)[1:-1])]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ExtraWords) and self.tolist() == other.tolist()

    def __reduce__(self) -> tuple[Any, ...]:
        return ExtraWords, (self.words, self.counts)


class _Unspelt(ExtraWords):
    """Training never asks for the words, and finding them would take a third of its batch time."""

    def __init__(self, lexicon: pa.Array, extras: Ragged, rows: Ints, counts: Ints) -> None:
        self._lexicon, self._extras, self._rows, self.counts = lexicon, extras, rows, counts

    @cached_property
    def words(self) -> Array:  # type: ignore[override]
        chosen = self._extras.at(ranges(self._extras.starts.take(self._rows), self.counts))
        return np.asarray(self._lexicon.take(chosen))


@dataclass(eq=False)
class CopyField(Field):
    """
    Adds `source_extended`, `extended_size` and `extra_text`, and gives `target` extended ids. It
    goes after both.
    """

    source: SequenceField | NestedField
    target: TargetField
    copyable: Callable[[Tokens], Tokens] = lambda tokens: tokens
    """Gives nulls for the source words that may not be copied."""

    def measure(self, task: Task, view: View, limits: Limits) -> bool:
        if holds_ids(view.corpus, "source") or holds_ids(view.corpus, "target"):
            raise DataError("`copy` finds unknown words, and this data holds ids. Leave it off.")
        self._task, self._view, self._targets = task, view, view.tokens.get("target")
        self.target.other_ids = lambda: self._columns[1]
        return True

    def prepare(self) -> object:
        return self._columns

    def gather(self, rows: Ints, batch: dict[str, Any]) -> None:
        sources, _, extras = self._columns
        batch["source_extended"] = ids = self.source.regathered(sources, rows, batch)
        size, unk = len(sources.vocab), sources.vocab.unk_id
        cells = batch["source_lengths"].reshape(len(rows), -1).sum(1) if ids.ndim == 1 else None
        # Ids follow first appearance, so a row's words are those up to its highest id.
        if cells is None:
            highest = np.maximum.reduce(ids.reshape(len(rows), -1), axis=1)
        else:
            highest = np.maximum.reduceat(ids, offsets_of(cells)[:-1])
        counts = np.maximum(highest - (size - 1), 0)
        batch["extra_text"] = _Unspelt(self._words, extras, rows, counts)
        batch["extended_size"] = size + counts.item(counts.argmax())
        if self._targets is None:
            return
        inputs, targets = batch["target_in"], batch["target_out"]
        np.putmask(inputs, inputs >= size, unk)
        # A word that truncation took from the source can no longer be copied.
        ends = highest[:, None] if cells is None else highest.repeat(batch["target_lengths"])
        np.putmask(targets, targets > np.maximum(ends, size - 1), unk)
        if isinstance(self.source, NestedField):  # whose sentences are each cut
            theirs = _keyed(targets, None if cells is None else batch["target_lengths"])
            np.putmask(targets, (targets >= size) & ~np.isin(theirs, _keyed(ids, cells)), unk)

    def axes(self) -> Mapping[str, Axes]:
        return {"source_extended": self.source.cells(self._columns[0].vocab.pad_id)}

    def fill(self, batch: Any, shape: Shape) -> None:
        extra = batch.extra_text
        counts = np.pad(extra.counts, (0, shape.rows - len(extra.counts)))
        batch.extra_text = ExtraWords(extra.words, counts)
        batch.extended_size = len(self._columns[0].table)

    @cached_property
    def _columns(self) -> tuple[Encoded, Encoded, Ragged]:
        """Both sides in extended ids, and each row's extra words."""
        view, vocab = self._view, self._task.vocabs["target"]
        source, target = self.copyable(view.tokens["source"]), self._targets
        views = type(view).__name__, view.recipe, len(source), target is None
        key = "copy", views, digest(vocab.state())
        entry = view.corpus.derived(key, lambda: _extend(source, target, vocab))
        extras, self._words = entry.rows("extras"), source.words
        ids = np.arange(len(vocab) + extras.lengths.max(initial=0))
        sources, targets = entry.rows("source"), entry.ragged("target") or entry.rows("source")
        return Encoded(sources, ids, vocab), Encoded(targets, ids, vocab), extras


def _keyed(ids: Array, packed: Ints | None) -> Array:
    """Equal only for the same id in the same row."""
    cells = np.full(len(ids), ids[0].size) if packed is None else packed
    keys: Array = ids + (np.arange(len(cells)) << 32).repeat(cells).reshape(ids.shape)
    return keys


def _extend(source: Tokens, target: Tokens | None, vocab: Vocab) -> Blocks:
    source_ids, radix = source.encoded(vocab).table, len(source.words) + 1
    spelt = pc.not_equal(source.words, vocab.tokens[vocab.unk_id]).fill_null(False)
    copyable = (source_ids[:-1] == vocab.unk_id) & spelt.to_numpy(False)
    if target is not None:
        target_ids = target.encoded(vocab).table
        in_source = pc.index_in(target.words, source.words, skip_nulls=True)
        as_source_word = in_source.fill_null(radix - 1).to_numpy()
    for part in list(chunks(len(source), _rows_a_block(source))) or [slice(0, 0)]:
        lengths, words = source.rows.lengths[part], source.rows.flat(part)
        unknown = np.flatnonzero(copyable[words])
        keys = _rows_of(unknown, lengths) * radix + words[unknown]
        keys, first, which = np.unique(keys, return_index=True, return_inverse=True)
        counts, by_first = np.bincount(keys // radix, minlength=len(lengths)), np.argsort(first)
        extended = np.empty(len(keys), np.int32)
        extended[by_first] = ranges(len(vocab), counts)
        ids = source_ids[words].astype(np.int32)
        ids[unknown] = extended[which]
        yield {
            "source": Ragged.from_lengths(ids, lengths),
            "extras": Ragged.from_lengths((keys[by_first] % radix).astype(np.int32), counts),
        }
        if target is not None:
            lengths, words = target.rows.lengths[part], target.rows.flat(part)
            ids = target_ids[words].astype(np.int32)
            unknown = np.flatnonzero(ids == vocab.unk_id)
            wanted = _rows_of(unknown, lengths) * radix + as_source_word[words[unknown]]
            found = np.isin(wanted, keys)
            ids[unknown[found]] = extended[np.searchsorted(keys, wanted[found])]
            yield {"target": Ragged.from_lengths(ids, lengths)}


def _rows_of(positions: Ints, lengths: Ints) -> Ints:
    return np.searchsorted(offsets_of(lengths), positions, "right") - 1


def _rows_a_block(tokens: Tokens) -> int:
    return max(1, len(tokens) * TOKENS_A_BLOCK // max(int(tokens.rows.lengths.sum()), 1))
