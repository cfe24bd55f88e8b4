"""Carving validation and test splits from training data, without a leak."""

from collections.abc import Iterator, Mapping

import numpy as np

from lit_batching.arrays import Array, Bools, Ints, chunks, span_hashes
from lit_batching.errors import DataError
from lit_batching.store.ragged import Ragged


def row_hashes(rows: Ragged) -> Iterator[Array]:
    """A 64-bit hash of each row's values, block by block."""
    for part in chunks(len(rows), 1 << 14):
        yield span_hashes(rows.flat(part).astype(np.int64), rows.lengths[part])


def carve(groups: Array, sizes: Mapping[str, float], seed: int) -> dict[str, Bools]:
    """The rows of each split in `sizes`, and of `train`. Rows with one group stay together."""
    _, first, group, counts = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    # Drawn by row rather than by hash, so that another tokenizer carves the same rows.
    queue = np.argsort(np.random.default_rng(seed).random(len(groups))[first], kind="stable")
    members = {}
    for split, size in sizes.items():
        wanted = max(1, round(size * len(groups))) if size < 1 else int(size)
        chosen = _fill(queue, counts, wanted)
        queue = queue[~np.isin(queue, chosen)]
        if not len(queue):
            raise DataError(
                f"{split}_size={size} leaves none of the {len(groups)} examples for training "
                f"({len(counts)} have distinct sources). Lower it."
            )
        members[split] = np.isin(group, chosen)
    return {**members, "train": np.isin(group, queue)}


def _fill(queue: Ints, counts: Ints, wanted: int) -> Ints:
    """The first groups that fit in `wanted` rows; or the very first, if none does."""
    chosen, candidates = queue[:0], queue
    while len(candidates := candidates[counts[candidates] <= wanted]):
        fitting = int(np.searchsorted(counts[candidates].cumsum(), wanted, "right"))
        wanted -= int(counts[candidates[:fitting]].sum())
        chosen, candidates = np.append(chosen, candidates[:fitting]), candidates[fitting:]
    return chosen if len(chosen) else queue[:1]
