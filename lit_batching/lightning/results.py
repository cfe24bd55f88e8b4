"""Results that are the same on any number of ranks."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, TypeVar

from lightning.pytorch import LightningModule, Trainer
from torch import Tensor

from lit_batching.feed.ranks import gather
from lit_batching.fields.batch import Batch

K = TypeVar("K", int, tuple[int, int])
T = TypeVar("T")


def log_mean(
    module: LightningModule, name: str, total: Tensor | float, count: float, **options: Any
) -> None:
    """Log `sum(total) / sum(count)` over the epoch and all ranks. `options` go to `log`."""
    # Lightning averages the ranks' weights as integers, which is exact only for such multiples.
    weight: Any = count * module.trainer.world_size
    mean = total / (count or 1)
    module.log(
        name, mean, batch_size=weight, on_step=False, on_epoch=True, sync_dist=True, **options
    )


def log_scores(module: LightningModule, scores: Mapping[str, Any], **options: Any) -> None:
    """Log values that every rank has alike. Their maximum, unlike their mean, is exact."""
    module.log_dict(scores, sync_dist=True, reduce_fx="max", **options)


def gather_by_index(mine: Mapping[K, T]) -> dict[K, T]:
    """All ranks' results, in input order, on every rank. Filler's, at index -1, are left out."""
    return _by_index(gather(mine))


def from_ranks(trainer: Trainer, mine: T) -> list[T]:
    """A Trainer of one device may run on one rank of a group, which the others have left."""
    return gather(mine) if trainer.world_size > 1 else [mine]


def _by_index(ranks: Sequence[Mapping[K, T]]) -> dict[K, T]:
    results = {k: v for theirs in ranks for k, v in theirs.items()}
    return {k: results[k] for k in sorted(results) if (k[0] if isinstance(k, tuple) else k) != -1}


class Answers:
    """Collects a string for each example. Where a row makes several, `batch.part` orders them."""

    def __init__(self) -> None:
        self._mine: dict[tuple[int, int], str] = {}

    def add(self, batch: Batch, answers: Sequence[object]) -> None:
        rows, part = batch.index.tolist(), batch.part
        keys = zip(rows, [0] * len(rows) if part is None else part.tolist(), strict=True)
        self._mine |= {k: str(a) for k, a in zip(keys, answers, strict=True) if a is not None}

    def by_part(self, trainer: Trainer) -> dict[tuple[int, int], str]:
        """All ranks' answers by row and part, in input order. The collection starts afresh."""
        mine, self._mine = self._mine, {}
        return _by_index(from_ranks(trainer, mine))

    def gather(self, trainer: Trainer) -> dict[int, list[str]]:
        rows = groupby(self.by_part(trainer).items(), key=lambda item: item[0][0])
        return {row: [answer for _, answer in answers] for row, answers in rows}
