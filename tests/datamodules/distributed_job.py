"""
What each rank of `test_distributed.py` runs: `python -m tests.datamodules.distributed_job SPEC`.
Every rank leaves what it saw in `rank<N>.json` beside the spec.
"""

import json
import os
import random
import sys
from pathlib import Path

import lightning as L
import numpy as np
import torch

from lit_batching import DataError, PredictionWriter, Seq2SeqDataModule, log_mean
from lit_batching.models import Translator
from tests.support import SaveEverywhere, indices, trainer


class Recorder(Translator):
    """Writes from hooks, because a spawned rank's attributes never reach its parent."""

    def __init__(self, folder):
        torch.manual_seed(0)
        super().__init__(
            {"source": 34, "target": 34}, layers=1, width=16, dropout=0, warmup_steps=5
        )
        self.double()  # Lightning would load a checkpoint first, and round it
        self.folder, self.seen, self.validations = Path(folder), [], []

    def note(self, **facts):
        file = self.folder / f"rank{self.global_rank}.json"
        file.write_text(
            json.dumps({**(json.loads(file.read_text()) if file.exists() else {}), **facts})
        )

    def setup(self, stage):
        random.seed(self.global_rank), torch.manual_seed(self.global_rank)
        np.random.seed(self.global_rank)  # noqa: NPY002

    def configure_optimizers(self):
        assert self.trainer.estimated_stepping_batches
        return torch.optim.SGD(self.parameters(), lr=0.3, momentum=0.5)

    def training_step(self, batch, batch_idx):
        self.seen.append((self.current_epoch, batch.index.tolist()))
        return super().training_step(batch, batch_idx)

    def validation_step(self, batch, batch_idx):
        log_mean(self, "val/index", batch.index.sum(), len(batch.index))

    def on_validation_end(self):
        self.validations.append((len(self.seen), float(self.trainer.callback_metrics["val/index"])))

    def on_train_end(self):
        weights = torch.nn.utils.parameters_to_vector(self.parameters()).tolist()
        self.note(seen=self.seen, validations=self.validations, weights=weights)

    def on_test_end(self):
        self.note(**{name: float(value) for name, value in self.trainer.callback_metrics.items()})

    def teardown(self, stage):
        self.note(finished=stage)


class OneReplica(L.pytorch.strategies.DDPStrategy):
    """Reports its ranks as `ModelParallelStrategy` does with tensor parallelism alone."""

    @property
    def distributed_sampler_kwargs(self):
        return {"num_replicas": 1, "rank": 0}


def run(folder, data, options, stages=("fit",), checkpoint=None, save=False, rank_1=None):
    folder = Path(folder)
    folder.mkdir(exist_ok=True)
    rank = int(os.environ.get("RANK", os.environ.get("LOCAL_RANK", "0")))
    data = Seq2SeqDataModule(**{**data, **(rank_1 if rank_1 and rank == 1 else {})})
    if stages == ["fabric"]:
        fabric = L.Fabric(accelerator="cpu", **options)
        fabric.launch()
        seen = indices(fabric.to_device(batch) for batch in data.train_dataloader())
        (folder / f"rank{rank}.json").write_text(json.dumps({"seen": seen}))
        return
    if options["strategy"] == "one-replica":
        options = {**options, "strategy": OneReplica()}
    model = Recorder(str(folder))
    callbacks = [
        PredictionWriter(folder / "predictions.txt"),
        SaveEverywhere(folder, ["batch"] * save),
    ]
    runner = trainer(precision="64-true", default_root_dir=folder, callbacks=callbacks, **options)
    try:
        for stage in stages:
            getattr(runner, stage)(model, datamodule=data, ckpt_path=checkpoint)
    except DataError as error:
        model.note(error=str(error))


if __name__ == "__main__":
    for job in json.loads(Path(sys.argv[1]).read_text()):
        run(**job)
