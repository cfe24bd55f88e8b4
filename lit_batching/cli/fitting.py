"""Fitting, and then settling on the best weights of the whole run, resumed or not."""

import shutil
from pathlib import Path
from typing import Any

import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import LightningDataModule, LightningModule, Trainer

from lit_batching.cli.checkpoints import KEY, Run, metrics_of, read_checkpoint
from lit_batching.errors import DataError
from lit_batching.loading.ranks import distributed


def fit(
    run: Run,
    trainer: Trainer,
    model: LightningModule,
    data: LightningDataModule,
    resumed: dict[str, Any],
    folder: Path,
) -> dict[str, float]:
    """Leaves the best checkpoint's weights in `model`, and returns its metrics."""
    rate = run.options("model").get("learning_rate")
    if resumed and rate != resumed[KEY]["model"].get("learning_rate"):
        raise DataError("A resumed run keeps its learning rate. To change it, use init_from.")
    best = folder / "checkpoints" / "best.ckpt"
    kept = _best_before(run, resumed)
    try:
        trainer.fit(model, datamodule=data, ckpt_path=run.config.ckpt_path, weights_only=True)
    except MisconfigurationException as error:
        raise DataError(str(error)) from error
    saved = getattr(trainer.checkpoint_callback, "best_model_path", "")
    if saved and Path(saved).parent == best.parent.resolve():
        kept[Path(saved)] = read_checkpoint(saved)
    if not kept:
        return metrics_of(trainer)

    def badness(path: Path) -> float:
        score = kept[path][KEY]["metrics"].get(run.config.monitor)
        sign = 1 if run.config.monitor_mode == "min" else -1
        return float("inf") if score is None else sign * float(score)

    chosen = min(kept, key=badness)
    model.load_state_dict(kept[chosen]["state_dict"])
    if distributed():
        torch.distributed.barrier()  # every rank has read the file that may now be replaced
    if chosen.parent != best.parent.resolve() and trainer.is_global_zero:
        best.parent.mkdir(exist_ok=True)
        shutil.copyfile(chosen, best)
    return metrics_of(trainer) | dict(kept[chosen][KEY]["metrics"])


def _best_before(run: Run, resumed: dict[str, Any]) -> dict[Path, dict[str, Any]]:
    """In another folder, Lightning forgets the best score of the run that it resumes."""
    if not resumed or not (path := Path(run.config.ckpt_path).with_name("best.ckpt")).is_file():
        return {}
    best = read_checkpoint(str(path))
    return {path.resolve(): best} if best["global_step"] <= resumed["global_step"] else {}
