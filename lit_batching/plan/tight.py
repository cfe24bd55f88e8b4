"""The `tight` order: a walk through size classes on which neighbours pad each other least."""

import math

import numpy as np

from lit_batching.arrays import Array, Ints
from lit_batching.plan.budget import Budget


def tight_walk(sizes: Ints, counts: Ints, budget: Budget) -> Ints:
    """
    Picture examples as points (source, target). Those with a similar `max(source, target)` lie
    in an L-shaped band. Walk along each band from end to end, and back along the next.
    """
    x, y = _coordinates(sizes, counts, budget)
    level = np.maximum(x, y)
    band, top = _bands(level, x - y, counts, counts / budget.capacity(sizes))
    along = np.where(x >= y, top - y, x - top)
    return np.lexsort((level, np.where(band % 2, along, -along), band))


def _coordinates(sizes: Ints, counts: Ints, budget: Budget) -> tuple[Ints, Ints]:
    """The two dimensions that cause most padding, each measured in the cells that it costs."""
    mean = sizes @ counts / counts.sum()
    weight = np.zeros(len(sizes))
    for dims in budget.tensors:
        for dim in dims:
            weight[dim] += math.prod(mean[other] for other in dims if other != dim)
    weight[budget.flat] = 0
    scaled = np.rint(sizes * weight[:, None]).astype(np.int64)
    widest = np.sort(np.argsort(-scaled.std(axis=1), kind="stable")[:2])
    return scaled[widest[0]], scaled[widest[-1]]


def _bands(level: Ints, skew: Ints, counts: Ints, batches: Array) -> tuple[Ints, Ints]:
    """
    Each class's band, and that band's top level. A band closes once its batches would be about
    as long as they are thick, since a square patch of sizes pads least.
    """
    levels, inverse = np.unique(level, return_inverse=True)
    weights = (batches, counts, counts * skew, counts * skew.astype(float) ** 2)
    sums = np.stack([np.bincount(inverse, weight) for weight in weights], axis=1)
    tops: list[int] = []
    filled = count = first = second = 0.0
    for value, more in zip(levels[::-1].tolist(), sums[::-1].tolist(), strict=True):
        if not count:
            tops.append(value)
        filled, count = filled + more[0], count + more[1]
        first, second = first + more[2], second + more[3]
        variance = second / count - (first / count) ** 2
        if filled >= 1 and ((tops[-1] - value + 1) * filled) ** 2 >= variance:
            filled = count = first = second = 0.0
    ascending = np.array(tops[::-1])
    band = np.searchsorted(ascending, level)
    return band, ascending[band]
