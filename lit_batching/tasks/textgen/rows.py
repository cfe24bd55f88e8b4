"""Which examples the rows of a text generation corpus make, and their raw text."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.arrays import Array, Ints, offsets_of, spread
from lit_batching.formats.strings import to_bytes
from lit_batching.loading.collating.sentences import spans
from lit_batching.loading.reading.corpus import Corpus
from lit_batching.loading.reading.tokens import Tokens
from lit_batching.store.entry import Blocks
from lit_batching.store.ragged import Ragged


class Rows:
    """An example a row. With `grouped`, its references are those of every row with its source."""

    rows: Ints | None = None
    """Each example's row, if not its own number. `parts` is then its place in that row."""
    parts: Ints | None = None

    def __init__(self, corpus: Corpus, grouped: bool = False) -> None:
        self.corpus, self.tokens = corpus, dict(corpus.tokens)
        self.same_source = same_source(corpus) if grouped else None

    def sources(self, examples: Ints) -> list[str]:
        return self.corpus.text(
            "source_text", examples if self.rows is None else self.rows[examples]
        )

    def targets(self, examples: Ints) -> list[str]:
        return self.corpus.text("target_text", examples)

    def references(self, examples: Ints) -> list[list[str]] | None:
        """None where each example's target is its only reference."""
        if self.same_source is None:
            return None
        targets = self.targets(self.same_source.flat(examples))
        return _regrouped(targets, self.same_source.lengths[examples])


class Alternatives(Rows):
    """Targets are lists of references. Training has an example for each; the rest, the first."""

    def __init__(self, corpus: Corpus, grouped: bool) -> None:
        super().__init__(corpus, grouped)
        target = corpus.tokens["target"]
        assert target.sentences is not None
        counts = target.sentences.lengths
        self.rows, self.parts = spread(counts if corpus.split == "train" else counts.clip(max=1))
        self.tokens = {name: column.select(self.rows) for name, column in corpus.tokens.items()}
        self.tokens["target"] = _item(target, self.rows, self.parts)

    def targets(self, examples: Ints) -> list[str]:
        assert self.rows is not None and self.parts is not None
        lists = self.corpus.text("target", self.rows[examples])
        return [(row or [""])[part] for row, part in zip(lists, self.parts[examples], strict=True)]

    def references(self, examples: Ints) -> list[list[str]]:
        assert self.rows is not None
        rows, groups = self.rows[examples], self.same_source
        if groups is None:
            lists = self.corpus.text("target", rows)
        else:
            nested = _regrouped(self.corpus.text("target", groups.flat(rows)), groups.lengths[rows])
            lists = [list(chain(*group)) for group in nested]
        return [references or [""] for references in lists]


class Replies(Rows):
    """
    Each turn after a dialogue's first is a target, and up to `turns` before it are its source.
    Both are views of the one stored dialogue. To predict, a whole dialogue is the source.
    """

    def __init__(self, corpus: Corpus, glue: str, turns: int | None) -> None:
        super().__init__(corpus)
        self._glue, self._dialogues = glue, corpus.tokens["target"]
        assert self._dialogues.sentences is not None
        self._turns = self._dialogues.sentences
        if corpus.split == "predict":
            self.rows, self._ends = np.arange(len(corpus)), self._turns.lengths
            del self.tokens["target"]
        else:  # a dialogue with no reply has an empty one, so that it is counted
            self.rows, before = spread(self._turns.lengths - 1)
            self.parts = self._ends = np.minimum(before + 1, self._turns.lengths[self.rows])
            self.tokens["target"] = _item(self._dialogues, self.rows, self.parts)
        self._counts = np.minimum(self._ends, turns) if turns else self._ends
        self.tokens["source"] = self._contexts(self._counts)

    def keep_latest(
        self, markers: int, turns: int | None, width: int | None, cells: int | None
    ) -> None:
        """Truncate contexts from the front. Their raw text stays whole."""
        counts = np.minimum(self._counts, turns) if turns else self._counts.copy()
        live, widest, count = np.flatnonzero(counts), np.ones(1, np.int64), 0
        ends = self._turns.starts[self.rows] + self._ends
        while cells and len(live):
            count += 1
            lengths = self._turns.at(ends[live] - count) + markers
            widest = np.maximum(widest, lengths.clip(max=min(width or cells, cells)))
            fits = widest * count <= cells
            counts[live[~fits]] = count - 1
            going = fits & (counts[live] > count)
            live, widest = live[going], widest[going]
        self.tokens["source"] = self._contexts(counts)

    def sources(self, examples: Ints) -> list[str]:
        counts = self._counts.take(examples)
        return self._joined(self._replies.take(examples) - counts, counts)

    def targets(self, examples: Ints) -> list[str]:
        present = self.tokens["target"].rows.lengths.take(examples) > 0
        return self._joined(self._replies.take(examples), present)

    def _contexts(self, counts: Ints) -> Tokens:
        assert self.rows is not None
        return spans(self._dialogues, self.rows, self._ends - counts, counts)

    @cached_property
    def _replies(self) -> Ints:
        """Where each reply is among all turns."""
        places: Ints = self._turns.starts[self.rows] + self._ends
        return places

    def _joined(self, firsts: Ints, counts: Array) -> list[str]:
        """Runs of turns, each of which is one slice of the stored text."""
        text, offsets = self._text
        starts = offsets.take(firsts)
        stops = np.maximum(offsets.take(firsts + counts) - len(self._glue.encode()), starts)
        return [
            str(text[a:b], "utf-8") for a, b in zip(starts.tolist(), stops.tolist(), strict=True)
        ]

    @cached_property
    def _text(self) -> tuple[memoryview, Ints]:
        """All turns in UTF-8, with the glue after each, and where each begins."""
        (reader,) = self.corpus.readers

        def build() -> Blocks:
            yield {"offsets": (offsets := np.zeros(1, np.int64)), "text": np.empty(0, np.uint8)}
            for block in chain.from_iterable(map(reader.blocks, reader.files)):
                turns = pc.binary_join_element_wise(block.columns[0].flatten(), self._glue, "")
                text, ends = to_bytes(turns)
                offsets = ends + offsets[-1]
                yield {"text": text, "offsets": offsets[1:]}

        arrays = self.corpus.derived(("turns", self._glue), build).arrays
        return arrays["text"].data, arrays["offsets"]


def same_source(corpus: Corpus) -> Ragged:
    """For each row, all rows whose source has the same raw text, in order."""

    def build() -> Blocks:
        sources = pa.array(corpus.text("source_text", np.arange(len(corpus))), pa.large_string())
        group = sources.dictionary_encode().indices.to_numpy()
        counts = np.bincount(group)
        rows, starts = np.argsort(group, kind="stable"), offsets_of(counts)[group]
        yield {"rows": Ragged(rows, starts, counts[group])}

    rows = corpus.derived("same source", build).ragged("rows")
    assert rows is not None
    return rows


def _item(lists: Tokens, rows: Ints, places: Ints) -> Tokens:
    """One item of each of these rows, as plain text. It is empty if the row has none there."""
    assert lists.sentences is not None
    present = (places < lists.sentences.lengths[rows]).astype(np.int32)
    return replace(spans(lists, rows, places, present), sentences=None)


def _regrouped(items: Sequence[Any], counts: Ints) -> list[Any]:
    return [items[start:stop] for start, stop in pairwise(offsets_of(counts).tolist())]
