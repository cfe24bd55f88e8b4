"""Results that are the same on any number of ranks."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

from lightning.pytorch import LightningModule, Trainer
from torch import Tensor

from lit_batching.atomic import write_text
from lit_batching.formats.layout import PathLike
from lit_batching.loading.batch import Batch
from lit_batching.loading.namespaces import Callback
from lit_batching.loading.ranks import gather

K = TypeVar("K", int, tuple[int, int])
T = TypeVar("T")


def log_mean(
    module: LightningModule, name: str, total: Tensor | float, count: int, **options: Any
) -> None:
    """Log `sum(total) / sum(count)` over the epoch and all ranks. `options` go to `log`."""
    # Lightning averages the ranks' weights as integers, which is exact only for such multiples.
    weight = count * module.trainer.world_size
    mean = total / max(count, 1)
    module.log(
        name, mean, batch_size=weight, on_step=False, on_epoch=True, sync_dist=True, **options
    )


def log_scores(module: LightningModule, scores: Mapping[str, Any], **options: Any) -> None:
    """Log values that every rank has alike. Their maximum, unlike their mean, is exact."""
    module.log_dict(scores, sync_dist=True, reduce_fx="max", **options)


def gather_by_index(mine: Mapping[K, T]) -> dict[K, T]:
    """All ranks' results, in input order, on every rank. Filler's, at index -1, are left out."""
    results = {k: v for theirs in gather(mine) for k, v in theirs.items()}
    return {k: results[k] for k in sorted(results) if (k[0] if isinstance(k, tuple) else k) != -1}


class Answers:
    """Collects a string for each example. Where a row makes several, `batch.part` orders them."""

    def __init__(self) -> None:
        self._mine: dict[tuple[int, int], str] = {}

    def add(self, batch: Batch, answers: Sequence[object]) -> None:
        rows, part = batch.index.tolist(), getattr(batch, "part", None)
        keys = zip(rows, [0] * len(rows) if part is None else part.tolist(), strict=True)
        self._mine |= {k: str(a) for k, a in zip(keys, answers, strict=True) if a is not None}

    def gather(self) -> dict[int, list[str]]:
        """Each row's answers from all ranks, in input order. The collection starts afresh."""
        mine, self._mine = self._mine, {}
        rows = groupby(gather_by_index(mine).items(), key=lambda item: item[0][0])
        return {row: [answer for _, answer in answers] for row, answers in rows}


class PredictionWriter(Callback):
    """
    Writes a file whose line i answers input line i, from a `predict_step` or `test_step` that
    returns a string for each example. Tabs join a row's answers, and a dropped row stays blank.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self._answers = Answers()

    def on_predict_batch_end(
        self,
        trainer: Trainer,
        module: LightningModule,
        outputs: Any,
        batch: Batch,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        self._answers.add(batch, outputs.tolist() if isinstance(outputs, Tensor) else outputs)

    def on_test_batch_end(
        self,
        trainer: Trainer,
        module: LightningModule,
        outputs: Any,
        batch: Batch,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if isinstance(outputs, list):
            self.on_predict_batch_end(trainer, module, outputs, batch, batch_idx)

    def teardown(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        """Not at the loop's end, which a rank with no batch never reaches."""
        if stage == "predict" and trainer.predict_dataloaders is not None:
            self._write(trainer, trainer.predict_dataloaders, self._answers.gather())
        elif stage == "test" and (answers := self._answers.gather()):
            self._write(trainer, trainer.test_dataloaders, answers)

    def _write(self, trainer: Trainer, loader: Any, answers: Mapping[int, list[str]]) -> None:
        if trainer.is_global_zero:
            input = loader.split.input
            rows = range(len(input)) if input.members is None else input.members.nonzero()[0]
            lines = ("\t".join(answers.get(row, ())) for row in rows)
            write_text(self.path, "".join(" ".join(line.splitlines()) + "\n" for line in lines))
        trainer.strategy.barrier()
