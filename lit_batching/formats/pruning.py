"""tree2code's changes to trees: pruning, and labels that name a node's parent and position."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.arrays import Bools, Ints
from lit_batching.formats.forest import Forest, link

ROOT = "ROOT"


@dataclass(frozen=True, kw_only=True)
class Pruning:
    strip_root: bool = False
    max_depth: int | None = None
    max_children: int | None = None
    collapse_tags: bool = False

    def __call__(self, forest: Forest) -> tuple[Forest, Ints]:
        """The pruned trees, and how many nodes of each lost their children to `max_children`."""
        if self.strip_root:
            forest = _without_wrappers(forest)
        if not (self.max_depth or self.max_children or self.collapse_tags):
            return forest, np.zeros_like(forest.sizes)
        parents = link(forest.depths).parents
        expanded = np.ones(len(parents), bool)
        if self.max_depth:
            expanded &= forest.depths < self.max_depth
        if self.collapse_tags:
            expanded &= _children(parents, ~forest.has_word) > 0
        capped = expanded & (_children(parents) > (self.max_children or len(parents)))
        kept = ~_below(~expanded | capped, parents)
        return forest.select(kept), forest.count(capped & kept)


def parent_k_labels(forest: Forest) -> pa.Array:
    """Two labels a node: its own, as `NP_1`, then its place, as `S_2` for an S's second child."""
    links, count = link(forest.depths), len(forest.depths)
    labels = pa.concat_arrays([forest.labels, pa.array([ROOT], forest.labels.type)])
    named = np.column_stack([np.arange(count), links.parents % (count + 1)]).ravel()
    k = np.column_stack([np.zeros_like(links.positions), links.positions]).ravel()
    suffixes = pa.array([f"_{n + 1}" for n in range(k.max(initial=0) + 1)], labels.type)
    nothing = pa.scalar("", labels.type)
    return pc.binary_join_element_wise(labels.take(named), suffixes.take(k), nothing)


def _without_wrappers(forest: Forest) -> Forest:
    """Without each top ROOT that has one child."""
    wrapped = forest.count(forest.depths == 1) == 1
    wrapper = (forest.depths == 0) & np.repeat(wrapped, forest.sizes)
    wrapper &= np.asarray(pc.equal(forest.labels, ROOT))
    lifted = np.repeat(forest.count(wrapper) > 0, forest.sizes)
    return replace(forest, depths=forest.depths - lifted).select(~wrapper)


def _children(parents: Ints, among: Bools | slice = slice(None)) -> Ints:
    return np.bincount(parents[among] + 1, minlength=len(parents) + 1)[1:]


def _below(marked: Bools, parents: Ints) -> Bools:
    """The nodes with a marked ancestor. Each round looks twice as far up."""
    ancestors = np.append(parents, -1)  # -1 is above every root, and above itself
    below: Bools = np.append(marked, False)[ancestors]
    while ancestors.max() >= 0:
        below |= below[ancestors]
        ancestors = ancestors[ancestors]
    return below[:-1]
