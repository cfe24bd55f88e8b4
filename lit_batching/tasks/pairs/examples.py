"""From a source and a target column to `PairBatch`es."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from torch import from_numpy

from lit_batching.arrays import Array, Ints
from lit_batching.errors import DataError
from lit_batching.loading.collating.encoded import Encoded, Markers, shifted
from lit_batching.loading.collating.packing import Packing
from lit_batching.loading.examples import Examples, Limits
from lit_batching.loading.reading.corpus import Corpus
from lit_batching.loading.reading.id_columns import holds_ids
from lit_batching.loading.reading.tokens import Tokens
from lit_batching.loading.text_datamodule import TextDataModule
from lit_batching.plan.sizes import Sizes
from lit_batching.tasks.pairs.batch import PairBatch
from lit_batching.tasks.pairs.copying import CopyIds
from lit_batching.text.languages import check_tagged


@dataclass(frozen=True, kw_only=True)
class PairLayout:
    """How a task lays out its pairs."""

    source_start: bool = False
    source_end: bool = True
    end_first: bool = False
    left_pad_source: bool = False
    left_pad_target: bool = False
    copy: bool = False
    pack: bool = False
    position_offset: int = 0


@dataclass(frozen=True)
class View:
    """Pairs made from parts of a corpus's rows, such as sentences. `recipe` says how."""

    source: Tokens
    target: Tokens | None
    rows: Ints | None = None
    recipe: object = None


class Pairs:
    def __init__(
        self,
        data: TextDataModule[Any],
        corpus: Corpus,
        limits: Limits,
        layout: PairLayout,
        view: View | None = None,
    ) -> None:
        self.data, self.corpus, self.layout = data, corpus, layout
        self.view = view = view or View(corpus.tokens["source"], corpus.tokens.get("target"))
        self._around_source, self._around_target = _markers(corpus, layout)
        self._markers = _count(self._around_source)
        self.lengths = {"source": view.source.sizes(self._markers, limits.get("source"))}
        self.empty = view.source.rows.lengths == 0
        if not self._markers:  # one unknown token, so that attention has something to look at
            self.lengths["source"][self.empty] = 1
        if view.target is not None:
            self.lengths["target"] = view.target.sizes(
                _count(self._around_target), limits.get("target")
            )
            self.empty |= (blank := view.target.rows.lengths == 0)
            if not _count(self._around_target):  # an end marker, since every row needs a target
                self.lengths["target"][blank] = 1

    def examples(self) -> Examples[PairBatch]:
        return Examples(
            sizes=Sizes(self.lengths, flat=tuple(self.lengths) if self.layout.pack else ()),
            targets=self.lengths.get("target", self.lengths["source"]),
            collate=self.collate,
            prepare=lambda: (self._source, self._target),
            unusable={"empty": self.empty},
            rows=self.view.rows,
        )

    def collate(self, rows: Ints) -> PairBatch:
        layout = self.layout
        lengths = self.lengths["source"].take(rows).astype(np.int64)
        batch = PairBatch(
            source=from_numpy(self._source_ids(self._source, rows, lengths)),
            source_lengths=from_numpy(lengths),
            left_pad_source=layout.left_pad_source,
            left_pad_target=layout.left_pad_target,
        )
        if layout.pack:
            batch.source_packing = Packing.of(lengths, layout.position_offset)
        if layout.copy:
            ids = self._source_ids(self._copy.source, rows, lengths)
            batch.source_extended = from_numpy(ids)
            batch.extra_text = self._copy.extra_words(rows, ids)
            batch.extended_size = len(self._copy.vocab) + int(batch.extra_text.counts.max())
        if self._target is not None:
            self._add_target(batch, self._target, rows)
        if self.data.raw_text:
            index = rows if self.view.rows is None else self.view.rows[rows]
            batch.source_text = self.corpus.text("source", index)
            batch.target_text = None if self._target is None else self.corpus.text("target", index)
        return batch

    def copyable(self) -> Tokens:
        """The source, with nulls for the words that may not be copied."""
        return self.view.source

    def _source_ids(self, column: Encoded, rows: Ints, lengths: Ints) -> Array:
        (start, end), left = self._around_source, self.layout.left_pad_source
        if self.layout.pack:
            ids = column.packed(rows, lengths, start=start, end=end)
        else:
            ids = column.padded(rows, lengths, start=start, end=end, left=left)
        if not self._markers:
            self._fill_blanks(
                ids, column.rows.lengths.take(rows), lengths, left, column.vocab.unk_id
            )
        return ids

    def _fill_blanks(self, ids: Array, words: Ints, lengths: Ints, left: bool, filler: int) -> None:
        """The one cell of each row that has neither words nor markers."""
        blank = words == 0
        ids[lengths.cumsum()[blank] - 1 if self.layout.pack else (blank, -1 if left else 0)] = (
            filler
        )

    def _add_target(self, batch: PairBatch, column: Encoded, rows: Ints) -> None:
        vocab, left = column.vocab, self.layout.left_pad_target
        start, end = self._around_target
        lengths = self.lengths["target"].take(rows).astype(np.int64)
        if self.layout.pack:
            ids = column.packed(rows, lengths, start=start, end=end)
            batch.target_packing = Packing.of(lengths, self.layout.position_offset)
        else:
            ids = column.padded(rows, lengths, start=start, end=end, left=left)
        if not (start or end):
            self._fill_blanks(ids, column.rows.lengths.take(rows), lengths, left, vocab.end_id)
        first = vocab.end_id if self.layout.end_first else vocab.start_id
        inputs = shifted(ids, lengths, first, vocab.pad_id, left)
        if batch.extra_text is not None:
            np.putmask(inputs, inputs >= len(vocab), vocab.unk_id)
            # A word that truncation took from the source can no longer be copied.
            np.putmask(ids, ids >= len(vocab) + batch.extra_text.counts[:, None], vocab.unk_id)
        batch.target_in, batch.target_out = from_numpy(inputs), from_numpy(ids)
        batch.target_lengths = from_numpy(lengths)

    # On first use, because a checkpoint's vocabularies arrive only after `setup`.

    @cached_property
    def _source(self) -> Encoded:
        return self.data.encoded(self.corpus, "source", self.view.source)

    @cached_property
    def _target(self) -> Encoded | None:
        if (target := self.view.target) is None:
            if not holds_ids(self.corpus, "source"):
                check_tagged(self.data.source_vocab.tokenizer, "target")  # decoding needs it
            return None
        column = self.data.encoded(self.corpus, "target", target)
        return self._copy.target if self.layout.copy else column

    @cached_property
    def _copy(self) -> CopyIds:
        if holds_ids(self.corpus, "source") or holds_ids(self.corpus, "target"):
            raise DataError("`copy` finds unknown words, and this data holds ids. Leave it off.")
        view, vocab = self.view, self.data.target_vocab
        return CopyIds(self.corpus, self.copyable(), view.target, vocab, view.recipe)


def _markers(corpus: Corpus, layout: PairLayout) -> list[tuple[Markers, Markers]]:
    """Around the source and the target. A text target always closes, so that decoding can stop."""
    source, target = (
        corpus.tokenizers[side].template(side) if side in corpus.tokenizers else None
        for side in ("source", "target")
    )
    closes = not holds_ids(corpus, "target")
    return [
        source or (layout.source_start, layout.source_end),
        (target.opening, target.closing or closes) if target else (False, True),
    ]


def _count(markers: tuple[Markers, Markers]) -> int:
    return sum(side if isinstance(side, bool) else len(side) for side in markers)
