"""Every batch of an epoch as numbers, taken from the plan."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lit_batching.arrays import Ints
from lit_batching.feed.split import Split
from lit_batching.fields.examples import Examples
from lit_batching.plan.batches import Batches
from lit_batching.plan.progress import Plan
from lit_batching.plan.recipe import Recipe


@dataclass(frozen=True, kw_only=True)
class Tensors:
    """One token tensor, through all the batches."""

    shapes: Ints
    """(axes, batches)"""
    tokens: Ints
    """Each batch's cells that are not padding."""
    lengths: Ints
    """Each served example's tokens."""
    budget: int | None

    @property
    def flat(self) -> bool:
        return len(self.shapes) == 1

    @property
    def cells(self) -> Ints:
        cells: Ints = self.shapes.prod(axis=0)
        return cells


class Epoch:
    """Arrays have an entry for each batch. Of n ranks, rank r serves batches r, r + n, ..."""

    def __init__(self, split: Split[Any], plan: Plan, number: int) -> None:
        self.recipe: Recipe = plan.recipe
        self.batches = batches = plan.epoch(number)
        self.examples = batches.examples(slice(None))
        self.targets = batches.sums(split.examples.targets)
        sizes = split.examples.sizes
        self.rows, widths = (
            _fixed(plan, batches) if plan.recipe.max_shapes else _fitted(split.examples, batches)
        )
        self.tensors: dict[str, Tensors] = {}
        for name, dimensions in sizes.tensors.items():
            lengths = _real_lengths(split, name, batches)
            rows = [] if name in sizes.flat else [self.rows]
            self.tensors[name] = Tensors(
                shapes=np.stack([*rows, *(widths[dimension] for dimension in dimensions)]),
                tokens=batches.sums(lengths),
                lengths=lengths[self.examples],
                budget=plan.recipe.tensor_tokens.get(name, plan.recipe.max_tokens),
            )
        self.cells: Ints = np.sum([tensor.cells for tensor in self.tensors.values()], axis=0)


def _fitted(examples: Examples[Any], batches: Batches) -> tuple[Ints, dict[str, Ints]]:
    """Rows and widths, where a batch is as wide as its examples need."""
    widths = {
        name: batches.sums(lengths)
        if name in examples.sizes.flat
        else np.maximum.reduceat(lengths[batches.rows], batches.cuts[:-1])[batches.order]
        for name, lengths in examples.sizes.lengths.items()
    }
    return np.diff(batches.cuts)[batches.order], widths


def _fixed(plan: Plan, batches: Batches) -> tuple[Ints, dict[str, Ints]]:
    """Rows and widths under `max_shapes`, filler included."""
    shapes = [plan.shape(batches[number]) for number in range(len(batches))]
    widths = {name: np.array([s.widths[name] for s in shapes]) for name in plan.sizes.lengths}
    return np.array([shape.rows for shape in shapes]), widths


def _real_lengths(split: Split[Any], tensor: str, batches: Batches) -> Ints:
    """
    A size counts padding if it is nested, and may be a fixed width if all examples share it.
    Only then are the batches made, to read their `*_lengths`.
    """
    sizes, collate = split.examples.sizes, split.examples.collate
    cells, field = sizes.cells(tensor), f"{sizes.tensors[tensor][-1]}_lengths"
    exact = tensor not in sizes.nested and np.ptp(cells[split.keep]) > 0
    if exact or getattr(collate(batches[0][:1]), field, None) is None:
        return cells
    lengths = np.zeros(len(sizes), np.int64)
    for number in range(len(batches)):
        rows = batches[number]
        lengths[rows] = getattr(collate(rows), field).numpy().reshape(len(rows), -1).sum(axis=1)
    return lengths
