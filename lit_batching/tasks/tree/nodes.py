"""A treebank's nodes as one table, so that a batch reads each tree from one place in memory."""

import numpy as np

from lit_batching.arrays import Array, Ints, offsets_of, ranges
from lit_batching.formats.forest import link
from lit_batching.loading.reading.corpus import Corpus
from lit_batching.store.entry import Blocks

NODES_A_BLOCK = 1 << 15


class Nodes:
    """
    `to_parent` is how many nodes earlier the parent is. Labels and words are numbered as in the
    corpus's `Tokens`, words from 1 so that 0 is none.
    """

    def __init__(self, corpus: Corpus, parent_k: bool) -> None:
        self._corpus, self.sizes = corpus, corpus.numbers["depths"].lengths
        self._offsets = offsets_of(self.sizes)
        self._labels = ["labels", "parent_labels"] if parent_k else ["labels"]
        words = ["words"] if "words" in corpus.tokens else []
        self._fields = ["depths", "to_parent", "positions", *self._labels, *words]
        arrays = corpus.derived(("nodes", self._fields), self._build).arrays
        self._table = arrays.get("nodes", np.empty(0, np.uint8)).reshape(-1, len(self._fields))

    def gather(self, rows: Ints, counts: Ints) -> dict[str, Array]:
        """Each field, as int64, for the first `counts` nodes of these trees."""
        records = self._table.take(ranges(self._offsets.take(rows), counts), axis=0)
        return dict(zip(self._fields, records.T.astype(np.int64, order="C"), strict=True))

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
