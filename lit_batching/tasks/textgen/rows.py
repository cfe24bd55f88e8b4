"""Which examples the rows of a text generation corpus make, and their raw text."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.arrays import Array, Ints, offsets_of, spread
from lit_batching.corpus.corpora import Corpora
from lit_batching.corpus.tokens import Tokens
from lit_batching.corpus.view import View
from lit_batching.formats.strings import to_bytes
from lit_batching.store.entry import Blocks
from lit_batching.store.ragged import Ragged


class Entries(View):
    """An example a row. With `grouped`, its references are those of every row with its source."""

    def __init__(self, corpus: Corpora, grouped: bool = False) -> None:
        super().__init__(corpus)
        self.same_source = same_source(corpus) if grouped else None

    def has(self, column: str) -> bool:
        return column == "source" or "target" in self.tokens

    def text(self, column: str, examples: Ints) -> list[Any]:
        if column == "references":
            return self.references(examples)
        return super().text(f"{column}_text", examples)

    def references(self, examples: Ints) -> list[list[str]]:
        if self.same_source is None:
            return [[text] for text in self.text("target", examples)]
        targets = self.text("target", self.same_source.flat(examples))
        return _regrouped(targets, self.same_source.lengths[examples])


class Alternatives(Entries):
    """Targets are lists of references. Training has an example for each; the rest, the first."""

    def __init__(self, corpus: Corpora, grouped: bool) -> None:
        super().__init__(corpus, grouped)
        counts = corpus.tokens["target"].lists.lengths
        self.rows, self.parts = spread(counts if corpus.split == "train" else counts.clip(max=1))
        self.tokens = {name: column.select(self.rows) for name, column in corpus.tokens.items()}
        self.tokens["target"] = corpus.tokens["target"].item(self.rows, self.parts)

    def text(self, column: str, examples: Ints) -> list[Any]:
        if column != "target" or self.parts is None:
            return super().text(column, examples)
        lists = self.corpus.text("target", self.index(examples))
        return [(row or [""])[part] for row, part in zip(lists, self.parts[examples], strict=True)]

    def references(self, examples: Ints) -> list[list[str]]:
        rows, groups = self.index(examples), self.same_source
        if groups is None:
            lists = self.corpus.text("target", rows)
        else:
            nested = _regrouped(self.corpus.text("target", groups.flat(rows)), groups.lengths[rows])
            lists = [list(chain(*group)) for group in nested]
        return [references or [""] for references in lists]


class Replies(Entries):
    """
    Each turn after a dialogue's first is a target, and up to `turns` before it are its source.
    Both are views of the one stored dialogue. To predict, a whole dialogue is the source.
    """

    def __init__(self, corpus: Corpora, glue: str, turns: int | None) -> None:
        super().__init__(corpus)
        self._glue, self._dialogues = glue, corpus.tokens["target"]
        self._turns, self.recipe = self._dialogues.lists, turns
        if corpus.split == "predict":
            self.rows, self._ends = np.arange(len(corpus)), self._turns.lengths
            del self.tokens["target"]
        else:  # a dialogue with no reply has an empty one, so that it is counted
            self.rows, before = spread(self._turns.lengths - 1)
            self.parts = self._ends = np.minimum(before + 1, self._turns.lengths[self.rows])
            self.tokens["target"] = self._dialogues.item(self.rows, self.parts)
        self._counts = np.minimum(self._ends, turns) if turns else self._ends
        self.tokens["source"] = self._contexts(self._counts)

    def keep_latest(
        self, markers: int, turns: int | None, width: int | None, cells: int | None, pack: bool
    ) -> None:
        """Truncate contexts from the front. Their raw text stays whole."""
        counts = np.minimum(self._counts, turns) if turns else self._counts.copy()
        live, taken, count = np.flatnonzero(counts), np.zeros(1, np.int64), 0
        self.recipe = self.recipe, markers, turns, width, cells, pack
        ends = self._turns.starts[self.rows] + self._ends
        while cells and len(live):
            count += 1
            lengths = (self._turns.at(ends[live] - count) + markers).clip(
                1, min(width or cells, cells)
            )
            taken = taken + lengths if pack else np.maximum(taken, lengths)
            fits = taken * (1 if pack else count) <= cells
            counts[live[~fits]] = count - 1
            going = fits & (counts[live] > count)
            live, taken = live[going], taken[going]
        self.tokens["source"] = self._contexts(counts)

    def text(self, column: str, examples: Ints) -> list[Any]:
        if column == "source":
            counts = self._counts.take(examples)
            return self._joined(self._replies.take(examples) - counts, counts)
        present = self.tokens["target"].rows.lengths.take(examples) > 0
        return self._joined(self._replies.take(examples), present)

    def _contexts(self, counts: Ints) -> Tokens:
        assert self.rows is not None
        return self._dialogues.spans(self.rows, self._ends - counts, counts)

    @cached_property
    def _replies(self) -> Ints:
        """Where each reply is among all turns."""
        places: Ints = offsets_of(self._turns.lengths)[self.rows] + self._ends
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

        def build() -> Blocks:
            yield {"offsets": (offsets := np.zeros(1, np.int64)), "text": np.empty(0, np.uint8)}
            files = ((reader, file) for reader in self.corpus.readers for file in reader.files)
            for block in chain.from_iterable(reader.blocks(file) for reader, file in files):
                turns = pc.binary_join_element_wise(block.columns[0].flatten(), self._glue, "")
                text, ends = to_bytes(turns)
                offsets = ends + offsets[-1]
                yield {"text": text, "offsets": offsets[1:]}

        arrays = self.corpus.derived(("turns", self._glue), build).arrays
        return arrays["text"].data, arrays["offsets"]


def same_source(corpus: Corpora) -> Ragged:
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


def _regrouped(items: Sequence[Any], counts: Ints) -> list[Any]:
    return [items[start:stop] for start, stop in pairwise(offsets_of(counts).tolist())]
