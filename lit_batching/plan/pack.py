"""Packing: filling batches that have no padding with a random mix of whole examples."""

import numpy as np

from lit_batching.arrays import Ints
from lit_batching.plan.budget import Budget

LOOKAHEAD = 512
FULL_ENOUGH = 0.002  # the share of the budget that may stay empty without a further search


def pack(rows: Ints, sizes: Ints, budget: Budget) -> Ints:
    """
    Offsets of packs in the shuffled `rows`. Each takes the examples that come next, then closes
    its gap with ones from further on. `rows` and `sizes` are reordered in place.
    """
    reach = int(budget.capacity(sizes.min(axis=1, keepdims=True))[0])
    cuts, guess = [0], reach
    while (at := cuts[-1]) < len(rows):
        left = budget.limits - sizes[:, at : at + guess].cumsum(axis=1)
        taken = int(np.count_nonzero(np.minimum.reduce(left) >= 0)) or 1
        if taken == guess < reach:
            guess = reach
            continue
        room, end = left[:, taken - 1 : taken].copy(), at + taken
        while end < len(rows) and (room > FULL_ENOUGH * budget.limits).all():
            ahead = sizes[:, end : end + LOOKAHEAD]
            if end - at < budget.max_rows and (other := _best_fit(ahead, room)) is not None:
                mine, end = end, end + 1
                room -= ahead[:, other, None]
                other += mine
            else:  # nothing is small enough: trade one of the last examples for a larger one
                last = sizes[:, max(at, end - 16) : end]
                gains = (ahead[:, None] - last[..., None]).reshape(len(sizes), -1)
                if (trade := _best_fit(gains, room)) is None:
                    break
                room -= gains[:, trade, None]
                mine, other = divmod(trade, ahead.shape[1])
                mine, other = end - last.shape[1] + mine, end + other
            rows[[mine, other]], sizes[:, [mine, other]] = (
                rows[[other, mine]],
                sizes[:, [other, mine]],
            )
        cuts.append(end)
        guess = min(2 * taken + 8, reach)
    return np.array(cuts)


def _best_fit(gains: Ints, room: Ints) -> int | None:
    """The gain that leaves the fullest side least room, if one fits and helps."""
    left = np.minimum.reduce(room - gains)
    best = int(left.view(np.uint64).argmin())  # a negative, which does not fit, becomes huge
    return best if 0 <= left[best] < room.min() else None
