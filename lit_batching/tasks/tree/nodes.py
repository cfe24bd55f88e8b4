"""A tree as a field: its nodes from one table, with their edges and levels."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from lit_batching.arrays import Array, Ints, offsets_of, ranges
from lit_batching.corpus.task import Task
from lit_batching.corpus.view import View
from lit_batching.corpus.vocabularies import encoded
from lit_batching.fields.examples import Limits
from lit_batching.fields.field import ROWS, Axes, Field
from lit_batching.fields.packing import Packing
from lit_batching.formats.forest import link
from lit_batching.plan.shapes import Shape
from lit_batching.store.entry import Blocks

NODES_A_BLOCK = 1 << 15


@dataclass(eq=False)
class TreeField(Field):
    """A truncated tree keeps its first nodes, which in pre-order are a tree themselves."""

    parent_k: bool
    flat = ("target",)

    def measure(self, task: Task, view: View, limits: Limits) -> bool:
        self._task, self._corpus = task, view.corpus
        self.sizes = view.corpus.numbers["depths"].lengths
        self._offsets = offsets_of(self.sizes)
        self._labels = ["labels", "parent_labels"] if self.parent_k else ["labels"]
        words = ["words"] if "words" in view.tokens else []
        self._fields = ["depths", "to_parent", "positions", *self._labels, *words]
        self.terms = self.sizes.clip(max=limits.get("target", np.iinfo(np.int32).max))
        self.lengths = self.totals = {"target": self.terms}
        return True

    def prepare(self) -> object:
        return self._table, self._ids

    def gather(self, rows: Ints, batch: dict[str, Any]) -> None:
        sizes = self.lengths["target"].take(rows).astype(np.int64)
        records = self._table.take(ranges(self._offsets.take(rows), sizes), axis=0)
        batch.update(zip(self._fields, records.T.astype(np.int64, order="C"), strict=True))
        if "words" in batch:
            batch["has_word"] = batch["words"] > 0
        for name, ids in self._ids.items():
            batch[name] = ids.take(batch[name])
        parents, roots = np.arange(len(records)) - batch.pop("to_parent"), sizes.cumsum() - sizes
        parents[roots] = -1
        batch |= {"parents": parents, "roots": roots, "target_lengths": sizes}
        batch |= _edges(parents) | _schedule(parents, batch["depths"])
        if self._task.pack:
            batch["target_packing"] = Packing.of(sizes, self._task.position_offset)

    def axes(self) -> Mapping[str, Axes]:
        vocabs, nodes = self._task.vocabs, ("target",)
        levels = int(self._table[:, 0].max(initial=0)) + 1
        return {
            **dict.fromkeys(self._labels, Axes(nodes, vocabs["target"].pad_id)),
            **{name: Axes(nodes, vocabs[name].pad_id) for name in {"words"} & vocabs.keys()},
            **dict.fromkeys(("parents", "depths", "level_nodes", "level_parents"), Axes(nodes, -1)),
            **dict.fromkeys(("positions", "has_word", "target_packing"), Axes(nodes)),
            **dict.fromkeys(("edges_down", "edges_up"), Axes((2, "target"), -1)),
            "roots": Axes((ROWS,), -1),
            "target_lengths": Axes((ROWS,)),
            "level_lengths": Axes((levels,)),
        }

    def fill(self, batch: Any, shape: Shape) -> None:
        """So that `level_nodes` is still an order of all the nodes."""
        real = int(batch.target_lengths.sum())
        batch.level_nodes[real:] = torch.arange(real, len(batch.level_nodes))

    @cached_property
    def _ids(self) -> dict[str, Ints]:
        tokens = self._corpus.tokens
        labels = encoded(self._task, self._corpus, "target", tokens["target"])
        ids = dict.fromkeys(self._labels, labels.table)
        if "words" in tokens:
            words = encoded(self._task, self._corpus, "words", tokens["words"])
            ids["words"] = np.append(words.vocab.pad_id, words.table)
        return ids

    @cached_property
    def _table(self) -> Array:
        """
        A row a node, so that a batch reads each tree from one place in memory. `to_parent` is how
        many nodes earlier the parent is. Words are numbered from 1, so that 0 is none.
        """
        arrays = self._corpus.derived(("nodes", self._fields), self._build).arrays
        return arrays.get("nodes", np.empty(0, np.uint8)).reshape(-1, len(self._fields))

    def _build(self) -> Blocks:
        numbers, tokens = self._corpus.numbers, self._corpus.tokens
        labels, words, kinds = tokens["target"], tokens.get("words"), len(self._labels)
        distinct = max(len(labels.words), 0 if words is None else len(words.words))
        dtype = np.min_scalar_type(max(self.sizes.max(initial=0), distinct))
        cuts = np.unique(self._offsets.searchsorted(range(0, self._offsets[-1], NODES_A_BLOCK)))
        for rows in map(slice, cuts, [*cuts[1:], len(self.sizes)]):
            depths = numbers["depths"].flat(rows)
            links = link(depths.astype(np.int16))
            table = np.zeros((len(depths), len(self._fields)), dtype)
            table[:, 0] = depths
            table[:, 1] = (np.arange(len(depths)) - links.parents) * (depths > 0)
            table[:, 2] = links.positions
            table[:, 3 : 3 + kinds] = labels.rows.flat(rows).reshape(-1, kinds)
            if words is not None:
                leaves = numbers["has_word"].flat(rows).nonzero()[0]
                table[leaves, -1] = words.rows.flat(rows) + 1
            yield {"nodes": table.ravel()}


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
