"""The sides of a text generation example: how large each is, and which batch fields it fills."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import from_numpy

from lit_batching.arrays import Array, Bools, Ints
from lit_batching.loading.collating.encoded import shifted
from lit_batching.loading.collating.sentences import Sentences
from lit_batching.loading.examples import Limits
from lit_batching.loading.reading.tokens import Tokens
from lit_batching.loading.text_datamodule import TextDataModule
from lit_batching.tasks.pairs.examples import PairLayout, Pairs

Data = TextDataModule[Any]


class Side(ABC):
    """`lengths` and `nested` are as `Sizes` takes them. `tokens` counts markers."""

    lengths: Mapping[str, Ints]
    nested: Mapping[str, tuple[str, ...]] = {}
    tokens: Ints
    empty: Bools

    @abstractmethod
    def fields(self, rows: Ints) -> dict[str, Any]: ...

    def prepare(self) -> None:  # noqa: B027
        """As `Examples.prepare`."""


class Plain(Side):
    """A source of plain text, with its target if that is plain too."""

    def __init__(self, pairs: Pairs) -> None:
        self.pairs, self.lengths, self.empty = pairs, pairs.lengths, pairs.empty
        self.tokens = pairs.examples().targets

    def fields(self, rows: Ints) -> dict[str, Any]:
        return vars(self.pairs.collate(rows))

    def prepare(self) -> None:
        self.pairs.examples().prepare()


class Raw(Side):
    """Has a size, in words, and no ids."""

    def __init__(self, name: str, words: Ints, limits: Limits) -> None:
        self.lengths, self.empty = {name: words.clip(1, limits.get(name))}, words == 0
        self.tokens = np.ones(len(words), np.int8)

    def fields(self, rows: Ints) -> dict[str, Any]:
        return {}


class Attributes(Side):
    def __init__(self, data: Data, columns: Mapping[str, Tokens]) -> None:
        self.data, self.columns = data, columns
        self.empty = np.all([column.rows.lengths == 0 for column in columns.values()], axis=0)
        self.tokens = np.full(len(self.empty), len(columns), np.int16)
        self.lengths = {"source": self.tokens}

    def fields(self, rows: Ints) -> dict[str, Any]:
        ids, vocabs = np.empty((len(rows), len(self.columns)), np.int64), self.data.vocabs
        for place, (name, tokens) in enumerate(self.columns.items()):
            column = tokens.encoded(vocabs[name])
            ids[:, place] = column.table.take(column.rows.at(column.rows.starts.take(rows)))
            ids[column.rows.lengths.take(rows) == 0, place] = column.vocab.unk_id
        lengths = np.full(len(rows), len(self.columns))
        source = {"source": from_numpy(ids), "source_lengths": from_numpy(lengths)}
        return {**source, "of_attributes": True}


class Nested(Side):
    """(B, N, S), where `count` names the dimension N."""

    def __init__(
        self, name: str, count: str, tokens: Tokens, limits: Limits, start: bool, end: bool
    ) -> None:
        self.sentences = sentences = Sentences(
            tokens,
            start=start,
            end=end,
            max_sentences=limits.get(count),
            max_length=limits.get(name),
            max_cells=limits.get(f"padded {name}"),
        )
        self.lengths = {count: sentences.counts, name: sentences.widths}
        self.nested = {f"padded {name}": (count, name)}
        self.tokens, self.empty = sentences.totals, tokens.rows.lengths == 0


class SourceSentences(Nested):
    """Sentences, turns or, given `keys`, the values of records."""

    def __init__(
        self, data: Data, tokens: Tokens, keys: Tokens | None, limits: Limits, layout: PairLayout
    ) -> None:
        markers = layout.source_start, layout.source_end
        super().__init__("source", "sentences", tokens, limits, *markers)
        self.data, self.keys = data, keys
        if keys is not None:
            self.empty = keys.rows.lengths == 0

    def fields(self, rows: Ints) -> dict[str, Any]:
        ids, lengths, counts = self.sentences.gather(rows, self.data.source_vocab)
        fields = {"source": from_numpy(ids), "source_lengths": from_numpy(lengths)}
        if self.keys is not None:
            column = self.keys.encoded(self.data.vocabs["keys"])
            keys = column.padded(rows, counts)
            keys[self.empty.take(rows), 0] = column.vocab.unk_id
            fields["source_keys"] = from_numpy(keys)
        return fields


class TargetSentences(Nested):
    def __init__(self, data: Data, tokens: Tokens, limits: Limits, layout: PairLayout) -> None:
        super().__init__("target", "target_sentences", tokens, limits, start=False, end=True)
        self.data, self.layout = data, layout

    def fields(self, rows: Ints) -> dict[str, Any]:
        ids, lengths, _ = self.sentences.gather(rows, self.data.target_vocab)
        return _target_fields(ids, lengths, self.data, self.layout)


class TargetWords(Side):
    """A plain target beside a source that is not."""

    def __init__(self, data: Data, tokens: Tokens, limits: Limits, layout: PairLayout) -> None:
        self.data, self.column, self.layout = data, tokens, layout
        self.tokens, self.empty = tokens.sizes(1, limits.get("target")), tokens.rows.lengths == 0
        self.lengths = {"target": self.tokens}

    def fields(self, rows: Ints) -> dict[str, Any]:
        lengths = self.tokens.take(rows).astype(np.int64)
        ids = self.column.encoded(self.data.target_vocab).padded(rows, lengths, end=True)
        return _target_fields(ids, lengths, self.data, self.layout)


def _target_fields(ids: Array, lengths: Ints, data: Data, layout: PairLayout) -> dict[str, Any]:
    vocab = data.target_vocab
    first = vocab.end_id if layout.end_first else vocab.start_id
    inputs = shifted(ids.reshape(lengths.size, -1), lengths.ravel(), first, vocab.pad_id)
    if ids.ndim == 3:
        inputs[lengths.ravel() == 0, 0] = vocab.pad_id
    return {
        "target_in": from_numpy(inputs.reshape(ids.shape)),
        "target_out": from_numpy(ids),
        "target_lengths": from_numpy(lengths),
    }
