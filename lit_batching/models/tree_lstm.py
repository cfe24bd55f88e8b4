"""TreeLSTMs that visit a batch with one call a level."""

import torch
from torch import Tensor, nn

from lit_batching.tasks.tree.batch import TreeBatch


class UpwardTreeLSTM(nn.Module):
    """
    The N-ary TreeLSTM of Tai, Socher and Manning (2015). Each of the first `slots` positions has
    weights of its own, and later children are added to the last.
    """

    def __init__(self, inputs: int, width: int, slots: int) -> None:
        super().__init__()
        self.width, self.slots = width, slots
        self.from_input = nn.Linear(inputs, (3 + slots) * width)
        self.from_children = nn.Linear(slots * width, (3 + slots) * width, bias=False)

    def forward(self, batch: TreeBatch, inputs: Tensor) -> Tensor:
        """(N, inputs) to (N, width)"""
        gates = batch.by_level(self.from_input(inputs[batch.level_nodes]))
        slots = batch.by_level(batch.positions[batch.level_nodes].clamp(max=self.slots - 1))
        below = gates[0].new_zeros(0, 2, self.width)  # the hidden and cell states a level down
        places, hidden = batch.level_parents[:0], []
        for level, own, slot in zip(batch.bottom_up(), gates[::-1], slots[::-1], strict=True):
            children = below.new_zeros(len(own) * self.slots, 2, self.width)
            below = self.cell(own, children.index_add(0, places, below))
            places = level.parents * self.slots + slot
            hidden.append(below[:, 0])
        return _by_node(batch, hidden[::-1])

    def cell(self, gates: Tensor, children: Tensor) -> Tensor:
        """(nodes, 2, width) states, from the (nodes x slots, 2, width) states of their children."""
        hidden, memory = children.view(len(gates), self.slots, 2, self.width).unbind(2)
        gates = (gates + self.from_children(hidden.flatten(1))).view(len(gates), -1, self.width)
        update, write, read, keep = gates.split([1, 1, 1, self.slots], dim=1)
        memory = write.sigmoid() * update.tanh() + (keep.sigmoid() * memory).sum(1, keepdim=True)
        return torch.cat([read.sigmoid() * memory.tanh(), memory], dim=1)


class DownwardTreeLSTM(nn.Module):
    """An LSTM along every path from a root."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.cell = nn.LSTMCell(inputs, width)

    def forward(self, batch: TreeBatch, inputs: Tensor, start: Tensor) -> Tensor:
        """(N, inputs) and each tree's (B, width) state, to (N, width)."""
        above, hidden = (start.tanh(), start), []
        by_level = batch.by_level(inputs[batch.level_nodes])
        for level, own in zip(batch.top_down(), by_level, strict=True):
            above = self.cell(own, (above[0][level.parents], above[1][level.parents]))
            hidden.append(above[0])
        return _by_node(batch, hidden)


def _by_node(batch: TreeBatch, levels: list[Tensor]) -> Tensor:
    values = torch.cat(levels)
    nodes = values.new_zeros(len(batch.level_nodes), values.shape[1])
    return nodes.index_copy(0, batch.level_nodes[: len(values)], values)
