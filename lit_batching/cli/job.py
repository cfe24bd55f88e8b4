"""One job: build the data, model and Trainer, run the stage, and write the metrics."""

import logging
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.utilities.model_helpers import is_overridden
from omegaconf import DictConfig

from lit_batching.cli.building import make_data, make_model
from lit_batching.cli.fitting import fit
from lit_batching.cli.folder import RunFolder
from lit_batching.cli.launch import launch_of
from lit_batching.cli.report import write_report
from lit_batching.cli.run import Run
from lit_batching.cli.trainer import count_ranks, make_trainer, validates
from lit_batching.errors import DataError, check_choice
from lit_batching.lightning.resume import CHECKPOINT_KEY
from lit_batching.lightning.text_datamodule import TextDataModule

log = logging.getLogger("lit_batching")

STAGES = ("fit", "test", "predict", "report")


def run_job(config: DictConfig) -> float | None:
    stage, folder = config.stage, RunFolder(Path(HydraConfig.get().runtime.output_dir))
    check_choice("stage", stage, STAGES)
    if config.ckpt_path and config.init_from:
        raise DataError("Give ckpt_path to resume or init_from to start afresh, not both.")
    if stage in ("test", "predict") and not (config.ckpt_path or config.init_from):
        raise DataError(f"stage={stage} needs a trained model. Give ckpt_path=FILE.")
    start = folder.start_of_fit if stage == "fit" else folder.start_of_evaluation
    run = Run(config, start(launch_of(config)))
    data = make_data(run, folder.path)
    if stage == "report":
        accumulation = config.trainer.accumulate_grad_batches
        write_report(data, count_ranks(config.trainer), folder.path, accumulation)
        return None
    if stage == "fit" and run.start.resumes:
        _check_resumable(run, data, folder)
    model = make_model(run, data)
    trainer = make_trainer(run, data, model, folder)
    claims = stage == "fit" and trainer.is_global_zero
    with folder.claimed(afresh=not run.start.resumes) if claims else nullcontext():
        metrics = _run_stage(run, trainer, model, data)
        if trainer.is_global_zero:
            folder.add_metrics(metrics)
            log.info("Results are in %s", folder.path)
    return metrics.get(run.monitor.name)


def _run_stage(
    run: Run, trainer: Trainer, model: LightningModule, data: TextDataModule[Any]
) -> dict[str, float]:
    stage, metrics = run.config.stage, {}
    if stage == "predict":
        trainer.predict(model, datamodule=data, return_predictions=False)
        return {}
    tests = stage == "test" or data.feed.has("test")
    if stage == "fit":
        if tests and not is_overridden("test_step", model):
            log.warning("The test split will not be scored, as the model has no test_step.")
            tests = False
        metrics = fit(run, trainer, model, data, validates(run, data, model))
    for scores in trainer.test(model, datamodule=data) if tests else ():
        metrics |= scores
    return metrics


def _check_resumable(run: Run, data: TextDataModule[Any], folder: RunFolder) -> None:
    start = run.start
    if run.options("model").get("learning_rate") != start.record["model"].get("learning_rate"):
        raise DataError("A resumed run keeps its learning rate. To change it, use init_from.")
    progress = (start.checkpoint or {}).get(CHECKPOINT_KEY)
    changed = progress and progress["loader"]["data"] != data.feed.split("train").fingerprint
    if changed and start.requeued and data.on_changed_data == "error":
        raise folder.taken("whose training data has changed since")
