"""Packing: filling batches that have no padding with a random mix of whole examples."""

import numpy as np

from lit_batching.arrays import Ints, offsets_of
from lit_batching.plan.budget import Budget

LOOKAHEAD = 512
FULL_ENOUGH = 0.002  # the share of the budget that may stay empty without a further search
LOOSE = 0.01  # a pack with more room than this is worth packing again
POOL = 8  # loose packs that are packed again together
PARTNERS = (4, 16, 32, 32)  # full packs that join them, in each attempt


def pack(rows: Ints, sizes: Ints, budget: Budget) -> Ints:
    """Offsets of packs in the shuffled `rows`. `rows` and `sizes` are reordered in place."""
    order = np.arange(len(rows))
    cuts = _fill(order, sizes.copy(), budget, LOOKAHEAD)
    if _rooms(sizes[:, order], cuts, budget).any():
        packs = _tighten(np.split(order, cuts[1:-1]), sizes, budget)
        order, cuts = np.concatenate(packs), _offsets(packs)
    rows[:], sizes[:] = rows[order], sizes[:, order]
    return cuts


def _fill(rows: Ints, sizes: Ints, budget: Budget, lookahead: int) -> Ints:
    """Each pack takes the examples that come next, then closes its gap with later ones."""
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
            ahead = sizes[:, end : end + lookahead]
            if end - at < budget.max_rows and (other := _best_fit(ahead, room)) is not None:
                room -= ahead[:, other, None]
                # The others keep their turn, or the large would be put off until none fit together.
                span, turn = slice(end, end + other + 1), np.arange(-1, other)
                rows[span], sizes[:, span] = rows[span][turn], sizes[:, span][:, turn]
                end += 1
                continue
            # Nothing is small enough: trade one of the last examples for a larger one.
            last = sizes[:, max(at, end - 16) : end]
            gains = (ahead[:, None] - last[..., None]).reshape(len(sizes), -1)
            if (trade := _best_fit(gains, room)) is None:
                break
            room -= gains[:, trade, None]
            mine, other = divmod(trade, ahead.shape[1])
            pair = [end - last.shape[1] + mine, end + other]
            rows[pair], sizes[:, pair] = rows[pair[::-1]], sizes[:, pair[::-1]]
        cuts.append(end)
        guess = min(2 * taken + 8, reach)
    return np.array(cuts)


def _best_fit(gains: Ints, room: Ints) -> int | None:
    """The gain that leaves the fullest side least room, if one fits and helps."""
    left = np.minimum.reduce(room - gains)
    best = int(left.view(np.uint64).argmin())  # a negative, which does not fit, becomes huge
    return best if 0 <= left[best] < room.min() else None


def _tighten(packs: list[Ints], sizes: Ints, budget: Budget) -> list[Ints]:
    """Pack the loose ones again with a few full ones, largest example first, where that helps."""
    for partners in PARTNERS:
        rooms = _rooms(sizes[:, np.concatenate(packs)], _offsets(packs), budget)[:-1]
        loose, full = ([packs[i] for i in np.flatnonzero(which)] for which in (rooms, rooms == 0))
        last, packs = packs[-1], []
        for at in range(0, len(loose), POOL):
            pool = [*loose[at : at + POOL], *full[-partners:], last]
            del full[-partners:]
            *better, last = _repack(pool, sizes, budget)
            packs += better
        packs += [*full, last]
    return packs


def _repack(pool: list[Ints], sizes: Ints, budget: Budget) -> list[Ints]:
    before = np.concatenate(pool)
    rows = before[np.argsort(-sizes[:, before].max(axis=0), kind="stable")]
    cuts = _fill(rows, sizes[:, rows], budget, len(rows))
    wasted = _rooms(sizes[:, before], _offsets(pool), budget).sum()
    better = len(cuts) <= len(pool) + 1 and _rooms(sizes[:, rows], cuts, budget).sum() < wasted
    return np.split(rows, cuts[1:-1]) if better else pool


def _rooms(sizes: Ints, cuts: Ints, budget: Budget) -> Ints:
    """The room in each loose pack, and 0 for the others. The last may have any room."""
    totals = np.add.reduceat(sizes, cuts[:-1], axis=1, dtype=np.int64)
    rooms: Ints = (budget.limits - totals).min(axis=0)
    rooms[(rooms <= LOOSE * budget.limits.min()) | (np.diff(cuts) >= budget.max_rows)] = 0
    rooms[-1] = 0
    return rooms


def _offsets(packs: list[Ints]) -> Ints:
    return offsets_of(np.array([len(rows) for rows in packs]))
