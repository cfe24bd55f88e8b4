"""A batch of trees: one graph, with a schedule that visits it a level at a time."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lit_batching.errors import DataError, check_choice
from lit_batching.fields.batch import Batch, mask_padding
from lit_batching.fields.packing import Packing


class Level(NamedTuple):
    """The nodes of one depth. Their children are exactly the next level."""

    nodes: Tensor
    parents: Tensor
    """Each node's parent, as a place in the level above. A root's is its tree's row."""


@dataclass(kw_only=True)
class TreeBatch(Batch):
    """
    B trees with N nodes in all, numbered tree after tree, each in pre-order.

    With `max_shapes`, filler nodes follow. They are in no level, and have -1 for a depth or parent.
    """

    labels: Tensor
    """(N,) Ids in `target_vocab`."""
    parents: Tensor
    """(N,) -1 at a root."""
    positions: Tensor
    """(N,) Each node's place among its siblings, from 0."""
    depths: Tensor
    """(N,) 0 at a root."""
    roots: Tensor
    """(B,)"""
    target_lengths: Tensor
    """(B,) Each tree's nodes."""
    edges_down: Tensor
    """(2, N - B) Parents, then children."""
    edges_up: Tensor
    """(2, N - B) Children, then parents."""
    level_nodes: Tensor
    """(N,) Every level's `nodes`, from the roots down."""
    level_parents: Tensor
    """(N,) Every level's `parents`."""
    level_lengths: Tensor
    """(L,) Each level's nodes."""
    words: Tensor | None = None
    """(N,) Ids in `word_vocab`, and padding where `has_word` is False."""
    has_word: Tensor | None = None
    parent_labels: Tensor | None = None
    """(N,) With `parent_k`: the id of `<parent's label>_<position + 1>`, or of `ROOT_1`."""
    source: Tensor | None = None
    """(B, S) The aligned text, with no markers."""
    source_lengths: Tensor | None = None
    source_packing: Packing | None = None
    """With `pack`, as the next. `source` is then flat."""
    target_packing: Packing | None = None
    source_text: list[str] | None = None
    target_text: list[str] | None = None
    """Each tree as its file has it."""

    def top_down(self) -> list[Level]:
        """Levels from the roots on: every parent comes before its children."""
        return list(map(Level, self.by_level(self.level_nodes), self.by_level(self.level_parents)))

    def by_level(self, values: Tensor) -> tuple[Tensor, ...]:
        """Values in the order of `level_nodes`, cut into the levels."""
        sizes = list(filter(None, self.level_lengths.tolist()))
        return values[: sum(sizes)].split_with_sizes(sizes)

    def bottom_up(self) -> list[Level]:
        """Levels from the deepest on: all children come before their parent."""
        return self.top_down()[::-1]

    @property
    def root_mask(self) -> Tensor:
        """(N,) True at the roots."""
        return self.depths == 0

    @property
    def filler_mask(self) -> Tensor:
        """(N,) True at the nodes that `max_shapes` added."""
        return self.depths < 0

    @property
    def owners(self) -> Tensor:
        """(N,) Each node's tree, as a row of the batch."""
        return self.root_mask.cumsum(0) - 1

    @property
    def source_mask(self) -> Tensor | None:
        """Shaped like `source`, and True at padding."""
        if self.source is None or self.source_lengths is None:
            return None
        if self.source_packing:
            return self.source_packing.filler
        return mask_padding(self.source, self.source_lengths)

    def to_pyg(self, direction: str = "up") -> Any:
        """A `torch_geometric.data.Batch` whose `x` is `labels`, with edges `up` or `down`."""
        from torch_geometric.data import Batch as Graphs  # type: ignore[import-untyped]

        check_choice("direction", direction, ("up", "down"))
        if self.edges_up.shape[1] == len(self.labels):
            raise DataError("PyG's batches have no filler. Leave max_shapes out to use to_pyg().")
        names = ("positions", "depths", "words", "has_word", "parent_labels")
        nodes = {"x": self.labels} | {name: getattr(self, name) for name in names}
        nodes = {name: value for name, value in nodes.items() if value is not None}
        bounds = torch.nn.functional.pad(self.target_lengths.cumsum(0), (1, 0))
        graphs = Graphs(
            edge_index=self.edges_up if direction == "up" else self.edges_down,
            batch=self.owners,
            ptr=bounds.to(self.labels.device),
            **nodes,
        )
        # What `from_data_list` records so that a batch can be taken apart again.
        rows = torch.arange(len(bounds))
        graphs._num_graphs = len(self.roots)
        graphs._slice_dict = dict.fromkeys(nodes, bounds) | {"edge_index": bounds - rows}
        graphs._inc_dict = dict.fromkeys(nodes) | {"edge_index": bounds[:-1]}
        return graphs
