"""Fitting, and then settling on the best weights of the whole run, resumed or not."""

import logging

from lightning.pytorch import LightningDataModule, LightningModule, Trainer

from lit_batching.cli.checkpoints import (
    KEY,
    Checkpoint,
    load_weights,
    read_checkpoint,
    with_record,
    write_checkpoint,
)
from lit_batching.cli.folder import Start
from lit_batching.cli.keeping import KeepCheckpoints, metrics_of
from lit_batching.cli.run import Run
from lit_batching.feed.ranks import from_rank_0

log = logging.getLogger("lit_batching")


def fit(
    run: Run,
    trainer: Trainer,
    model: LightningModule,
    data: LightningDataModule,
    validates: bool,
) -> dict[str, float]:
    """Leaves the best checkpoint's weights in `model`, and returns its metrics."""
    start = run.start
    keeper = next((c for c in trainer.checkpoint_callbacks if isinstance(c, KeepCheckpoints)), None)
    if keeper and start.resumes and trainer.is_global_zero:
        _adopt(start, keeper, run)
    if not (keeper and start.requeued and start.record.get("stopped_by") == keeper.stopping):
        resumed = start.path if start.resumes else None
        trainer.fit(model, datamodule=data, ckpt_path=resumed, weights_only=True)

    def validate() -> dict[str, float]:
        return dict(trainer.validate(model, datamodule=data, verbose=False)[0])

    if keeper is None or not from_rank_0(keeper.best.folder.last.exists):
        return metrics_of(trainer) | (validate() if validates else {})
    path = keeper.best.folder.last
    chosen: Checkpoint = from_rank_0(lambda: read_checkpoint(path))
    if validates:
        if not chosen[KEY].get("validated"):
            load_weights(model, chosen)
            chosen = with_record(
                chosen, metrics=chosen[KEY]["metrics"] | validate(), validated=False
            )
        path, chosen = keeper.best.folder.best, from_rank_0(lambda: keeper.best.settle(chosen))
    load_weights(model, chosen)
    if trainer.is_global_zero:
        log.info("The checkpoint to test is %s, from step %d", path, chosen["global_step"])
    return dict(chosen[KEY]["metrics"])


def _adopt(start: Start, keeper: KeepCheckpoints, run: Run) -> None:
    """So that the folder alone is enough for a requeue, wherever the run was resumed from."""
    assert start.path and start.checkpoint
    last = keeper.best.folder.last
    if start.path.resolve() != last.resolve():
        write_checkpoint(with_record(start.checkpoint, launch=run.launch), last)
    keeper.best.inherit(start.path, start.checkpoint["global_step"], run.launch)
