"""Fields with a run of tokens for each example: an input, or a target with its shifted copy."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from lit_batching.arrays import Array, Bools, Ints
from lit_batching.corpus.id_columns import holds_ids
from lit_batching.corpus.task import Task
from lit_batching.corpus.tokens import Encoded, Markers
from lit_batching.corpus.view import View
from lit_batching.corpus.vocabularies import encoded, tag_tokens
from lit_batching.errors import DataError
from lit_batching.fields.examples import Limits
from lit_batching.fields.field import ROWS, Axes, Field
from lit_batching.fields.packing import Packing
from lit_batching.fields.weights import Weights
from lit_batching.store.frame import Frame
from lit_batching.text.vocab import Vocab


@dataclass(eq=False)
class SequenceField(Field):
    """
    The column `name` as `name` (B, S) and `name_lengths` or, packed, flat with `name_packing`.
    A pretrained tokenizer's own markers take the place of `start` and `end`.
    """

    READS: ClassVar[tuple[str, ...]] = ("name",)

    name: str
    _: KW_ONLY
    start: bool = False
    end: bool = False
    left: bool = False
    """Whether to pad at the start, which sets the batch's `left_pad_<name>`."""
    width: int | None = None
    """A width for every batch, which the budget pays for."""

    def measure(self, task: Task, view: View, limits: Limits) -> bool:
        if (tokens := view.tokens.get(self.name)) is None:
            return False
        self.task, self.view, self.tokens = task, view, tokens
        self._pack, self.left = task.pack, self.left and not task.pack
        self._around = self._markers()
        self._marks = [m if isinstance(m, bool) else len(m) for m in self._around]
        markers = sum(self._marks)
        empty, limit = tokens.rows.lengths == 0, limits.get(self.name)
        self.sizes = tokens.sizes(markers, limit)
        # A row with neither words nor markers gets one token, for attention to look at.
        self._blank: Bools | None = empty if not markers and empty.any() else None
        self.sizes[empty & (not markers)] = 1
        self._tagged: Ints | None = None
        if task.tags and self.name == "source":
            self._tag(tokens.sizes(markers + 1, limit))
        wide = (
            self.sizes if self.width is None else np.maximum(self.sizes, self.width, dtype=np.int32)
        )
        self.lengths = self.totals = {self.name: wide}
        self.unusable = {"empty": empty}
        self._keys = self._named("lengths", "packing")
        return True

    @cached_property
    def column(self) -> Encoded:
        return encoded(self.task, self.view.corpus, self.name, self.tokens)

    def prepare(self) -> object:
        return self.column

    def gather(self, rows: Ints, batch: dict[str, Any]) -> None:
        batch[self.name] = self._ids(self.column, rows, self._frame(rows, batch))

    def regathered(self, column: Encoded, rows: Ints, batch: Mapping[str, Any]) -> Array:
        """The same cells in other ids."""
        frame = Frame(batch[self._keys[0]], self._pack, self.left, self.width or 0)
        return self._ids(column, rows, frame)

    def cells(self, filler: float) -> Axes:
        """Of a tensor with a value for each token."""
        return Axes((self.name,) if self._pack else (ROWS, self.name), filler, self.left)

    def axes(self) -> Mapping[str, Axes]:
        return {self.name: self.cells(self.column.vocab.pad_id), **self._layout()}

    def _named(self, *suffixes: str) -> list[str]:
        """Interned, so that the batch's constructor matches them without comparing letters."""
        return [sys.intern(f"{self.name}_{suffix}") for suffix in suffixes]

    def _layout(self) -> dict[str, Axes]:
        return {self._keys[0]: Axes((ROWS,)), self._keys[1]: Axes((self.name,))}

    def _markers(self) -> tuple[Markers, Markers]:
        tokenizer = self.view.corpus.tokenizers.get(self.name)
        return (tokenizer and tokenizer.template("source")) or (self.start, self.end)

    def _frame(self, rows: Ints, batch: dict[str, Any]) -> Frame:
        batch[self._keys[0]] = lengths = self.sizes.take(rows).astype(np.int64)
        if self._pack:
            batch[self._keys[1]] = Packing.of(lengths, self.task.position_offset)
        elif self.left:
            batch[f"left_pad_{self.name}"] = True
        return Frame(lengths, self._pack, self.left, self.width or 0)

    def _ids(self, column: Encoded, rows: Ints, frame: Frame) -> Array:
        tagged = None if self._tagged is None else self._tagged.take(rows)
        ids = column.framed(rows, frame, *self._around, gaps=tagged)
        if self._blank is not None:
            ids.put(frame.firsts[self._blank.take(rows)], self._stand_in(column.vocab))
        if tagged is not None:
            tags = self._tag_ids(column.vocab).take(self._corpus_of(self.view.index(rows)))
            ids.put(frame.firsts[some := tagged.nonzero()[0]], tags[some])
        return ids

    def _stand_in(self, vocab: Vocab) -> int:
        return vocab.unk_id

    def _tag(self, with_tag: Ints) -> None:
        mixture = self.view.corpus.mixture
        assert mixture is not None
        self._corpus_of, self._tags = mixture.corpus_of, tag_tokens(self.task, mixture.names)
        owners = mixture.corpus_of(self.view.index(np.arange(len(with_tag))))
        self._tagged = np.array([tag is not None for tag in self._tags], np.int8).take(owners)
        self.sizes = np.where(self._tagged, with_tag, self.sizes)
        self._known_tags: dict[int, Ints] = {}

    def _tag_ids(self, vocab: Vocab) -> Ints:
        """In the source vocabulary or, for `copy`, in the target's, which may not know them."""
        if id(vocab) not in self._known_tags:
            ids: dict[str | None, int] = {token: i for i, token in enumerate(vocab.tokens)}
            if vocab is self.column.vocab and (unknown := {*filter(None, self._tags)} - ids.keys()):
                raise DataError(
                    f"The checkpoint has no tag {min(map(str, unknown))}. Use a corpus name that "
                    "it was trained with."
                )
            self._known_tags[id(vocab)] = np.array([ids.get(t, vocab.unk_id) for t in self._tags])
        return self._known_tags[id(vocab)]


@dataclass(eq=False)
class TargetField(SequenceField):
    """`name_out` is the words and the end. `name_in` is the start and all of them but the last."""

    READS = ("name", "weights")

    _: KW_ONLY
    end: bool = True
    end_first: bool = False
    """Whether `name_in` opens with the end marker, as in fairseq."""
    templated: bool = True
    """Whether a pretrained tokenizer's own markers apply."""
    weights: str | None = None
    """A column with a number for each example or word, which gives `name_weights`."""
    other_ids: Callable[[], Encoded] | None = None
    """Gives the column in other ids than its vocabulary's."""

    def measure(self, task: Task, view: View, limits: Limits) -> bool:
        if not super().measure(task, view, limits):
            return False
        self.terms, self._weights = self.sizes, None
        if self.weights and self.weights in view.corpus.names:
            self._weights = Weights(view, self.weights, self.tokens.rows.lengths, self._marks)
            self.terms = self._weights.sums(self.sizes)
        self._names = self._named("in", "out", "weights")
        return True

    @cached_property
    def column(self) -> Encoded:
        own = encoded(self.task, self.view.corpus, self.name, self.tokens)
        return self.other_ids() if self.other_ids else own

    def gather(self, rows: Ints, batch: dict[str, Any]) -> None:
        frame, vocab = self._frame(rows, batch), self.column.vocab
        batch[self._names[1]] = ids = self._ids(self.column, rows, frame)
        batch[self._names[0]] = frame.shifted(ids, self._first(rows), vocab.pad_id)
        if self._weights:
            batch[self._names[2]] = self._weights.framed(rows, frame)

    def axes(self) -> Mapping[str, Axes]:
        ids = self.cells(self.column.vocab.pad_id)
        return dict(zip(self._names, (ids, ids, self.cells(0)), strict=True)) | self._layout()

    def _first(self, rows: Ints) -> int | Ints:
        return self.column.vocab.end_id if self.end_first else self.column.vocab.start_id

    def _markers(self) -> tuple[Markers, Markers]:
        """Text always closes, so that decoding can stop."""
        tokenizer = self.view.corpus.tokenizers.get(self.name)
        if not (template := self.templated and tokenizer and tokenizer.template("target")):
            return self.start, self.end
        return template.opening, template.closing or not holds_ids(self.view.corpus, self.name)

    def _stand_in(self, vocab: Vocab) -> int:
        return vocab.end_id
