"""What each rank of `test_uneven_ranks.py` runs, given a folder."""

import json
import os
import signal
import sys
from pathlib import Path

import lightning as L
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.strategies import ModelParallelStrategy
from lightning.pytorch.utilities.exceptions import SIGTERMException
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.functional import cross_entropy
from torchmetrics import SumMetric

from lit_batching import PredictionWriter, Seq2SeqDataModule, gather_by_index, log_mean
from tests.support import SaveEverywhere, trainer

WORDS = 34


class Bigrams(L.LightningModule):
    def __init__(self, layout, sync_each_step=False):
        super().__init__()
        torch.manual_seed(0)
        self.layout, self.sync_each_step = layout, sync_each_step
        self.network = torch.nn.Sequential(
            torch.nn.Embedding(WORDS, 8), torch.nn.Linear(8, 8), torch.nn.Linear(8, WORDS)
        )
        self.rows, self.seen, self.texts = SumMetric(), [], {}

    def configure_model(self):
        layout, self.layout = self.layout, None
        if layout == "fsdp":
            fully_shard(self.network, mesh=self.device_mesh["data_parallel"])
        elif layout == "tensor":
            plan = {"1": ColwiseParallel(), "2": RowwiseParallel()}
            parallelize_module(self.network, self.device_mesh["tensor_parallel"], plan)

    def summed_loss(self, batch):
        losses = cross_entropy(self.network(batch.target_in).mT, batch.target_out, reduction="none")
        return losses.masked_fill(batch.target_mask, 0).sum()

    def training_step(self, batch, batch_idx):
        self.seen.append(batch.index.tolist())
        return self.summed_loss(batch) * batch.loss_scale

    def validation_step(self, batch, batch_idx):
        log_mean(self, "loss", self.summed_loss(batch), batch.num_tokens)
        length, rows = batch.source_lengths.float().mean(), len(batch.index)
        self.log("length", length, batch_size=rows, sync_dist=True)
        self.log("count", float(rows), reduce_fx="sum", sync_dist=True)
        self.rows.update(rows)
        self.log("rows", self.rows)
        if self.sync_each_step:
            self.log("each", length, batch_size=rows, on_step=True, on_epoch=False, sync_dist=True)

    def test_step(self, batch, batch_idx):
        self.validation_step(batch, batch_idx)
        texts = self.trainer.datamodule.texts("test", "target", batch.index)
        self.texts |= dict(zip(batch.index.tolist(), texts, strict=True))

    def predict_step(self, batch, batch_idx):
        return [f"{i}" for i in self.network(batch.source[:, 0]).argmax(-1).tolist()]

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=1.0, momentum=0.5, foreach=False)


def run(root, name, devices, checkpoint=None):
    """Three validation rows and one test row, each a batch, and 3 x 4 updates of 4 rows."""
    root = Path(root)
    folder, layout = root / name, name.partition("-")[0]
    folder.mkdir(exist_ok=True)
    mesh = {"fsdp": (devices, 1), "tensor": (1, devices)}.get(layout)
    strategy = ModelParallelStrategy(*mesh) if mesh else "ddp" if devices > 1 else "auto"
    data = Seq2SeqDataModule(path=root / "data", predict=root / "data/valid.src", batch_size=1)
    model, saver = Bigrams(layout, name.endswith("sync")), SaveEverywhere(folder, ["batch"])
    runner = trainer(
        devices=devices,
        strategy=strategy,
        max_epochs=3,
        accumulate_grad_batches=4 // (mesh[0] if mesh else devices),
        callbacks=[PredictionWriter(folder / "predictions.txt"), saver],
    )
    saver.hooks *= name == "fsdp"
    runner.fit(model, data, ckpt_path=checkpoint)
    results = {
        "val": runner.validate(model, data, verbose=False)[0],
        "test": runner.test(model, data, verbose=False)[0],
        "texts": gather_by_index(model.texts),
        "returned": sum(map(len, runner.predict(model, data))),
        "steps": len(model.seen),
    }
    (folder / f"rank{runner.global_rank}.json").write_text(json.dumps(results))


def terminated(root, rank):
    class Signals(L.Callback):
        def on_before_backward(self, trainer, module, loss):
            if len(module.seen) == 3 and trainer.global_rank == rank:
                os.kill(os.getpid(), signal.SIGTERM)

    folder, model = Path(root, f"signal-{rank}"), Bigrams("ddp")
    saver = ModelCheckpoint(folder, "saved", save_on_exception=True)
    runner = trainer(
        devices=2, strategy="ddp", callbacks=[Signals(), saver], enable_checkpointing=True
    )
    try:
        runner.fit(model, Seq2SeqDataModule(path=Path(root, "data"), batch_size=1))
    except SIGTERMException:
        (folder / f"rank{runner.global_rank}.json").write_text(json.dumps(len(model.seen)))


if __name__ == "__main__":
    for name in ("fsdp", "tensor", "ddp", "ddp-sync"):
        run(sys.argv[1], name, 2)
    run(sys.argv[1], "fsdp-resumed", 2, Path(sys.argv[1], "fsdp/batch-11.ckpt"))
    for rank in range(2):
        terminated(sys.argv[1], rank)
