"""Writing a model's outputs in the order of its input."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from torch import Tensor

from lit_batching.atomic import write_text
from lit_batching.fields.batch import Batch
from lit_batching.formats.layout import PathLike
from lit_batching.lightning.namespaces import Callback
from lit_batching.lightning.results import Answers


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
            self._write(trainer, trainer.predict_dataloaders, self._answers.gather(trainer))
        elif stage == "test" and (answers := self._answers.gather(trainer)):
            self._write(trainer, trainer.test_dataloaders, answers)

    def _write(self, trainer: Trainer, loader: Any, answers: Mapping[int, list[str]]) -> None:
        if trainer.is_global_zero:
            input = loader.split.input
            rows = range(len(input)) if input.members is None else input.members.nonzero()[0]
            lines = ("\t".join(answers.get(row, ())) for row in rows)
            write_text(self.path, "".join(" ".join(line.splitlines()) + "\n" for line in lines))
        trainer.strategy.barrier()
