"""Splitting a toy corpus without a leak."""

import random
from collections.abc import Callable, Iterator

SIZES = {"train": 3000, "valid": 200, "test": 200}


def distinct_splits(
    draw: Callable[[random.Random], tuple[str, ...]],
) -> Iterator[tuple[str, list[tuple[str, ...]]]]:
    """Each split's name and rows. No two rows have the same first cell."""
    rng = random.Random(0)
    rows: dict[str, tuple[str, ...]] = {}
    while len(rows) < sum(SIZES.values()):
        row = draw(rng)
        rows[row[0]] = row
    remaining = rng.sample(list(rows.values()), len(rows))
    for split, size in SIZES.items():
        yield split, remaining[:size]
        remaining = remaining[size:]
