"""Mixing corpora: how many examples an epoch draws from each, and which."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lit_batching.arrays import Array, Ints


def quotas(weights: Array, total: int) -> Ints:
    """Whole numbers in proportion to `weights`. Any corpus with a weight gets one at least."""
    exact = weights / weights.sum() * total
    whole: Ints = np.floor(exact).astype(np.int64)
    whole[np.argsort(whole - exact, kind="stable")[: total - whole.sum()]] += 1
    whole[(whole == 0) & (weights > 0)] = 1
    return whole


@dataclass(frozen=True)
class Mix:
    """
    Each corpus's `members` stand in a shuffled ring, of which an epoch takes the next `quota`. So
    at the end of any epoch, no example has been drawn twice more than another of its corpus.
    """

    members: Sequence[Ints]
    quotas: Sequence[int]
    _rings: dict[tuple[int, int], Ints] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return sum(self.quotas)

    def draws(self, seed: int, epoch: int) -> Ints:
        """The epoch's examples, with repeats: whole passes, and then the `stretches`."""
        passes = [np.tile(members, count) for members, count, _ in self._divided()]
        return np.concatenate([*passes, self.stretches(seed, epoch)])

    def stretches(self, seed: int, epoch: int) -> Ints:
        """The draws beyond whole passes, which alone differ from epoch to epoch."""
        stretches = [np.empty(0, np.int64)]
        for corpus, (members, _, rest) in enumerate(self._divided()):
            if not rest:
                continue
            if (seed, corpus) not in self._rings:
                rng = np.random.default_rng([seed, corpus, 2])
                self._rings[seed, corpus] = rng.permutation(members)
            places = epoch * rest % len(members) + np.arange(rest)
            stretches.append(np.sort(self._rings[seed, corpus].take(places, mode="wrap")))
        return np.concatenate(stretches)

    def _divided(self) -> list[tuple[Ints, int, int]]:
        pairs = zip(self.members, self.quotas, strict=True)
        return [(members, *divmod(quota, len(members) or 1)) for members, quota in pairs]
