"""From a treebank's columns to `TreeBatch`es."""

from functools import cached_property
from typing import Any

import numpy as np
from torch import from_numpy

from lit_batching.arrays import Array, Bools, Ints, ranges
from lit_batching.formats.brackets import FAULTS
from lit_batching.loading.examples import Examples, Limits
from lit_batching.loading.reading.corpus import Corpus
from lit_batching.loading.text_datamodule import TextDataModule
from lit_batching.plan.sizes import Sizes
from lit_batching.tasks.pairs.examples import PairLayout, Pairs, View
from lit_batching.tasks.tree.batch import TreeBatch
from lit_batching.tasks.tree.nodes import Nodes


class Trees:
    """A truncated tree keeps its first nodes, which in pre-order are a tree themselves."""

    def __init__(
        self, data: TextDataModule[Any], corpus: Corpus, limits: Limits, parent_k: bool
    ) -> None:
        self.data, self.corpus = data, corpus
        self._nodes = Nodes(corpus, parent_k)
        self.sizes = self._nodes.sizes.clip(max=limits.get("target", np.iinfo(np.int32).max))
        self._sources = None
        if (source := corpus.tokens.get("source")) is not None:
            layout = PairLayout(source_end=False)
            self._sources = Pairs(data, corpus, limits, layout, View(source, None))

    def examples(self) -> Examples[TreeBatch]:
        sources = self._sources
        lengths = {**(sources.lengths if sources else {}), "target": self.sizes}
        return Examples(
            sizes=Sizes(lengths, flat=("target",)),
            targets=self.sizes,
            collate=self.collate,
            unusable={"empty source": sources.empty} if sources else {},
            unreadable=unparsed(self.corpus),
        )

    def collate(self, rows: Ints) -> TreeBatch:
        sizes = self.sizes.take(rows).astype(np.int64)
        arrays, roots = self._nodes.gather(rows, sizes), sizes.cumsum() - sizes
        if "words" in arrays:
            arrays["has_word"] = arrays["words"] > 0
        for name in arrays.keys() & self._ids.keys():
            arrays[name] = self._ids[name].take(arrays[name])
        parents = np.arange(len(arrays["depths"])) - arrays.pop("to_parent")
        parents[roots] = -1
        arrays |= {"parents": parents, "roots": roots, "target_lengths": sizes}
        arrays |= _edges(parents) | _schedule(parents, arrays["depths"])
        tensors: dict[str, Any] = {name: from_numpy(array) for name, array in arrays.items()}
        batch = TreeBatch(**tensors)
        if self._sources:
            pair = self._sources.collate(rows)
            batch.source, batch.source_lengths = pair.source, pair.source_lengths
            batch.source_text = pair.source_text
        if self.data.raw_text or self.corpus.split == "predict":
            batch.target_text = self.corpus.text("brackets", rows)
            if self._sources and batch.source_text is None:
                batch.source_text = self.corpus.text("source", rows)
        return batch

    @cached_property
    def _ids(self) -> dict[str, Ints]:
        """Made on first use, because a checkpoint's vocabularies arrive only after `setup`."""
        labels = self.corpus.tokens["target"].encoded(self.data.target_vocab).table
        ids = {"labels": labels, "parent_labels": labels}
        if (words := self.corpus.tokens.get("words")) is not None:
            vocab = self.data.vocabs["words"]
            ids["words"] = np.append(vocab.pad_id, words.encoded(vocab).table)
        return ids


def unparsed(corpus: Corpus) -> dict[str, Bools]:
    """The rows whose tree did not parse, by reason."""
    faults = corpus.numbers["faults"].flat(slice(None))
    reasons = dict(enumerate(FAULTS.values(), start=1))
    return {f"not a tree: {reasons[code]}": faults == code for code in np.unique(faults) if code}


def _edges(parents: Ints) -> dict[str, Array]:
    children = (parents >= 0).nonzero()[0]
    edges = np.empty((3, len(children)), np.int64)  # both directions are views of these rows
    edges[0] = edges[2] = parents.take(children)
    edges[1] = children
    return {"edges_down": edges[:2], "edges_up": edges[1:]}


def _schedule(parents: Ints, depths: Ints) -> dict[str, Array]:
    nodes, lengths = depths.astype(np.int16).argsort(kind="stable"), np.bincount(depths)
    place_in_level = np.empty_like(nodes)
    place_in_level[nodes] = ranges(0, lengths)
    above = place_in_level.take(parents.take(nodes))
    above[: lengths[0]] = np.arange(lengths[0])
    return {"level_nodes": nodes, "level_parents": above, "level_lengths": lengths}
