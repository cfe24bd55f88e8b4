"""Drawing whole groups of rows for validation and test."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from lit_batching.arrays import Array, Bools, Ints, chunks, span_hashes
from lit_batching.corpus.corpora import Corpora
from lit_batching.corpus.trained import Training, barred_rows, leak
from lit_batching.errors import DataError
from lit_batching.store.ragged import Ragged


def row_hashes(rows: Ragged) -> Iterator[Array]:
    """A 64-bit hash of each row's values, block by block."""
    for part in chunks(len(rows), 1 << 14):
        yield span_hashes(rows.flat(part).astype(np.int64), rows.lengths[part])


def equal_rows(corpus: Corpora, column: str) -> Array:
    """Equal for rows with the same tokens in this column."""
    rows = corpus.tokens[column].rows
    entry = corpus.derived(("hashes", column), lambda: ({"hashes": h} for h in row_hashes(rows)))
    return entry.arrays.get("hashes", np.empty(0, np.uint64))


def carve(
    groups: Array, sizes: Mapping[str, float], seed: int, barred: Mapping[str, Bools] | None = None
) -> dict[str, Ints]:
    """The rows of each split in `sizes`, none `barred` from it. A group's rows stay together."""
    _, first, group, counts = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    # Drawn by row rather than by hash, so that another tokenizer carves the same rows.
    queue = np.argsort(np.random.default_rng(seed).random(len(groups))[first], kind="stable")
    held_out: dict[str, Ints] = {}
    for split, size in sizes.items():
        wanted = max(1, round(size * len(groups))) if size < 1 else int(size)
        allowed = queue[~np.isin(queue, group[barred[split]])] if barred else queue
        if len(queue) and not len(allowed):
            raise leak(split)
        chosen = _fill(allowed, counts, wanted)
        queue = queue[~np.isin(queue, chosen)]
        if not len(queue):
            raise DataError(
                f"{split}_size={size} leaves none of the {len(groups)} examples for training "
                f"({len(counts)} have distinct sources). Lower it."
            )
        held_out[split] = np.flatnonzero(np.isin(group, chosen))
    return held_out


def repeated(
    last: Training, history: Sequence[Training], corpus: Corpora, trusting: bool
) -> dict[str, Ints]:
    """The rows that `last` held out of this corpus, unless the model has seen them elsewhere."""
    place, held_out = history.index(last), last.held_out()
    for split, rows in held_out.items():
        # Any doubt about what came before was settled when these rows were carved.
        for others, trust in ((history[:place], True), (history[place + 1 :], trusting)):
            if barred_rows(others, corpus, split, trust)[rows].any():
                raise leak(split)
    return held_out


def parts(corpus: Corpora, held_out: Mapping[str, Ints]) -> dict[str, Corpora]:
    """The held-out splits, and the rest as `train`."""
    members = {split: np.zeros(len(corpus), bool) for split in held_out}
    for split, rows in held_out.items():
        members[split][rows] = True
    members["train"] = ~np.logical_or.reduce(list(members.values()))
    return {split: corpus.part(split, rows) for split, rows in members.items()}


def _fill(queue: Ints, counts: Ints, wanted: int) -> Ints:
    """The first groups that fit in `wanted` rows; or the very first, if none does."""
    chosen, candidates = queue[:0], queue
    while len(candidates := candidates[counts[candidates] <= wanted]):
        fitting = int(np.searchsorted(counts[candidates].cumsum(), wanted, "right"))
        wanted -= int(counts[candidates[:fitting]].sum())
        chosen, candidates = np.append(chosen, candidates[:fitting]), candidates[fitting:]
    return chosen if len(chosen) else queue[:1]
