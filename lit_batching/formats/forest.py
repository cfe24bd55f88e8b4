"""Trees as flat arrays. Listed in pre-order, the nodes' depths alone fix every tree's shape."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lit_batching.arrays import Bools, Ints, offsets_of


@dataclass(frozen=True, kw_only=True)
class Forest:
    """Tree i has the next `sizes[i]` nodes. One that did not parse has none."""

    sizes: Ints
    depths: Ints
    """int16, which NumPy sorts in linear time."""
    labels: pa.Array
    has_word: Bools
    words: pa.Array
    """One for each node that has a word."""

    def count(self, marked: Bools) -> Ints:
        """How many nodes of each tree are marked."""
        return np.diff(np.flatnonzero(marked).searchsorted(offsets_of(self.sizes)))

    def select(self, kept: Bools) -> "Forest":
        return Forest(
            sizes=self.count(kept),
            depths=self.depths[kept],
            labels=self.labels.filter(kept),
            has_word=self.has_word[kept],
            words=self.words.filter(kept[self.has_word]),
        )


@dataclass(frozen=True)
class Links:
    parents: Ints
    """-1 at a root."""
    positions: Ints
    """Each node's place among its siblings. 0 at a root."""


def link(depths: Ints) -> Links:
    """A first child comes right after its parent, and in a level its siblings come next."""
    by_depth = depths.argsort(kind="stable")
    is_first = depths == 0
    roots = by_depth[: np.count_nonzero(is_first)]
    is_first[1:] |= depths[1:] > depths[:-1]
    # From here on in level order, where each family of siblings is one run.
    is_first = is_first.take(by_depth)
    firsts, family = is_first.nonzero()[0], is_first.astype(np.int64)
    family[:1] = 0
    family.cumsum(out=family)
    parents, positions = np.empty((2, len(depths)), np.int64)
    parents[by_depth] = (by_depth.take(firsts) - 1).take(family)
    parents[roots] = -1
    positions[by_depth] = np.arange(len(depths)) - firsts.take(family)
    return Links(parents, positions)
