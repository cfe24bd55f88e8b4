"""The ways to lay out slots for a corpus's examples, and to cut them into batches."""

from dataclasses import dataclass

import numpy as np

from lit_batching.arrays import Ints, ranges
from lit_batching.plan.budget import Budget
from lit_batching.plan.cut import Runs
from lit_batching.plan.deal import cut_into_groups, split_tail, split_to_multiple
from lit_batching.plan.histogram import Histogram
from lit_batching.plan.pack import pack
from lit_batching.plan.recipe import Recipe
from lit_batching.plan.shapes import Shapes
from lit_batching.plan.tight import tight_walk


@dataclass(frozen=True)
class Arrangement:
    """Examples sorted by the `ranks` of their classes go into `slots`, or else just in order."""

    runs: Runs
    cuts: Ints
    ranks: Ints
    slots: Ints | None = None


def by_size(histogram: Histogram, budget: Budget, recipe: Recipe) -> Arrangement:
    walk: Ints = np.arange(len(histogram.counts))  # fairseq's: by source, then target
    if recipe.order == "tight":
        walk = tight_walk(histogram.sizes, histogram.counts, budget)
    runs = Runs(histogram.sizes[:, walk], histogram.counts[walk])
    return Arrangement(runs, cut_into_groups(runs, budget, recipe), walk.argsort())


def in_sequence(
    histogram: Histogram, budget: Budget, recipe: Recipe, rng: np.random.Generator
) -> Arrangement:
    """In file order, or shuffled and then packed, sorted by pools or left so."""
    rows = np.flatnonzero(histogram.kept)
    classes = histogram.classes[rows if recipe.order == "file" else rng.permutation(rows)]
    packs = budget.packs and recipe.order != "file"
    if packs:
        cuts = pack(classes, histogram.sizes[:, classes], budget)
        if not recipe.drop_last or len(cuts) <= recipe.group:
            cuts = split_tail(cuts, recipe.group)
    elif recipe.order == "pool":
        classes = _sorted_in_pools(classes, histogram, budget, recipe.pool_size)
    narrow = histogram.sizes.astype(np.int32)
    runs = Runs(narrow[:, classes], np.ones(len(classes), np.int8))
    cuts = cuts if packs else cut_into_groups(runs, budget, recipe)
    return Arrangement(runs, cuts, np.arange(len(histogram.counts)), classes.argsort(kind="stable"))


def by_shape(histogram: Histogram, shapes: Shapes, recipe: Recipe) -> Arrangement:
    used, ranks = np.unique(shapes.cheapest(histogram.sizes), return_inverse=True)
    runs = Runs(shapes.widths[:, used], np.bincount(ranks, histogram.counts).astype(np.int64))
    rows = shapes.rows[used]
    batches = -(-runs.counts // rows)
    starts = np.repeat(runs.offsets[:-1], batches) + ranges(0, batches) * np.repeat(rows, batches)
    cuts = np.append(starts, runs.offsets[-1])
    if not recipe.drop_last or len(cuts) <= recipe.group:
        cuts = split_to_multiple(cuts, group=recipe.group, priority=np.diff)
    return Arrangement(runs, cuts, ranks)


def _sorted_in_pools(classes: Ints, histogram: Histogram, budget: Budget, size: int) -> Ints:
    largest = budget.cells(histogram.sizes, 1).max(axis=0)
    rank = np.argsort(np.argsort(largest, kind="stable"))[classes]
    pool = np.arange(len(classes)) // size
    # Alternating directions, so that a batch across two pools is still of one length.
    return classes[np.lexsort((np.where(pool % 2, -rank, rank), pool))]
