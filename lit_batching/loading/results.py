"""Results that are the same on any number of ranks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from lightning.pytorch import LightningModule, Trainer
from torch import Tensor

from lit_batching.formats.layout import PathLike
from lit_batching.loading.batch import Batch
from lit_batching.loading.namespaces import Callback
from lit_batching.loading.ranks import gather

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


def gather_by_index(mine: Mapping[int, T]) -> dict[int, T]:
    """All ranks' results, in input order, on every rank."""
    return dict(sorted({k: v for theirs in gather(mine) for k, v in theirs.items()}.items()))


class PredictionWriter(Callback):
    """
    Writes a file whose line i answers input line i, from a `predict_step` or `test_step` that
    returns a string for each row. An input that was dropped gets a blank line.
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self._answers: dict[int, str] = {}

    def on_predict_batch_end(
        self,
        trainer: Trainer,
        module: LightningModule,
        outputs: Any,
        batch: Batch,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        rows = outputs.tolist() if isinstance(outputs, Tensor) else outputs
        self._answers.update(zip(batch.index.tolist(), map(str, rows), strict=True))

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

    def on_predict_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._write(trainer, trainer.predict_dataloaders, self._collect())

    def on_test_end(self, trainer: Trainer, module: LightningModule) -> None:
        if answers := self._collect():
            self._write(trainer, trainer.test_dataloaders, answers)

    def _collect(self) -> dict[int, str]:
        mine, self._answers = self._answers, {}
        return gather_by_index(mine)

    def _write(self, trainer: Trainer, loader: Any, answers: Mapping[int, str]) -> None:
        if trainer.is_global_zero:
            input = loader.split.input
            rows = range(len(input)) if input.members is None else input.members.nonzero()[0]
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with self.path.open("w", encoding="utf-8", newline="\n") as file:
                file.writelines(" ".join(answers.get(row, "").splitlines()) + "\n" for row in rows)
        trainer.strategy.barrier()
