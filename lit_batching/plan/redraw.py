"""New batches of the old shapes, for examples that have no twin of the same size to swap with."""

import numpy as np

from lit_batching.arrays import Ints, ranges
from lit_batching.plan.sizes import Sizes

MAX_PAIRS = 1024  # a corpus with more batches has twins enough


def trade(rows: Ints, cuts: Ints, peaks: Ints, sizes: Sizes, rng: np.random.Generator) -> None:
    """Pair neighbouring batches, and shuffle in place the examples that fit both shapes."""
    first = np.arange(rng.integers(2) if len(cuts) > 3 else 0, len(cuts) - 2, 2)
    if len(first) > MAX_PAIRS:
        first = np.sort(rng.choice(first, MAX_PAIRS, replace=False))
    spans = cuts[first + 2] - cuts[first]
    slots = ranges(cuts[first], spans)
    shared = np.minimum(peaks[:, first], peaks[:, first + 1])
    fits = (sizes.of(rows[slots]) <= np.repeat(shared, spans, axis=1)).all(axis=0)
    slots, pair = slots[fits], np.repeat(np.arange(len(first)), spans)[fits]
    rows[slots] = rows[slots[np.argsort(pair << 48 | rng.integers(1 << 48, size=len(pair)))]]
