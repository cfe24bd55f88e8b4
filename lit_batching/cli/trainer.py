"""The Trainer of a job: its callbacks, its accumulation, and a strategy that suits the launcher."""

from pathlib import Path
from typing import Any

import torch
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from hydra.utils import instantiate
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from omegaconf import DictConfig

from lit_batching.cli.checkpoints import KeepRun, Run
from lit_batching.errors import DataError
from lit_batching.loading.results import PredictionWriter
from lit_batching.loading.text_datamodule import TextDataModule


def make_trainer(run: Run, data: TextDataModule[Any], folder: Path) -> Trainer:
    config = run.config
    partial = instantiate(config.trainer, _partial_=True, _convert_="all")
    partial.keywords.update(run.inherited["trainer"])
    given = partial.keywords

    def build(**overrides: Any) -> Trainer:
        logger = (
            CSVLogger(folder, name="", version="logs")
            if given["logger"] is None
            else given["logger"]
        )
        try:
            trainer: Trainer = partial(
                default_root_dir=given["default_root_dir"] or folder,
                logger=logger,
                callbacks=[*_callbacks(run, data, folder), *(given["callbacks"] or [])],
                **overrides,
            )
        except (MisconfigurationException, TypeError, ValueError) as error:
            raise DataError(f"trainer: {error}") from error
        return trainer

    trainer = build()
    if _needs_spawn(trainer, given["strategy"]):
        trainer = build(strategy="ddp_spawn")
    if data.tokens_per_update and trainer.accumulate_grad_batches > 1:
        raise DataError("Give tokens_per_update or trainer.accumulate_grad_batches, not both.")
    return trainer


def count_ranks(trainer: DictConfig) -> int:
    """From the config alone, since a report may run on a machine without the devices."""
    devices = trainer.devices
    if devices in ("auto", -1):
        devices = max(1, torch.cuda.device_count())
    return int(trainer.num_nodes) * (devices if isinstance(devices, int) else len(devices))


def _callbacks(run: Run, data: TextDataModule[Any], folder: Path) -> list[Callback]:
    config, checkpoints = run.config, folder / "checkpoints"
    callbacks = [
        KeepRun(run.record(), checkpoints / "last.ckpt"),
        PredictionWriter(folder / "predictions.txt"),
    ]
    if config.trainer.enable_checkpointing is False or config.stage != "fit":
        return callbacks
    if data.input("val") is not None and config.trainer.limit_val_batches != 0:
        best = {"monitor": config.monitor, "mode": config.monitor_mode}
        callbacks.append(ModelCheckpoint(checkpoints, "best", enable_version_counter=False, **best))
    return [*callbacks, ModelCheckpoint(checkpoints, "last", enable_version_counter=False)]


def _needs_spawn(trainer: Trainer, strategy: object) -> bool:
    """Under `ddp`, each extra rank would run the whole sweep again by itself."""
    hydra = HydraConfig.get()
    environment = getattr(trainer.strategy, "cluster_environment", None)
    if hydra.mode != RunMode.MULTIRUN or trainer.world_size == 1 or environment is None:
        return False
    if environment.creates_processes_externally:
        return False
    if "joblib" in hydra.launcher._target_.lower():
        raise DataError(
            "The joblib launcher cannot start several ranks in its workers. Use trainer.devices=1 "
            "with it, or the default launcher with trainer.strategy=ddp_spawn."
        )
    if strategy != "auto" and not any(way in str(strategy) for way in ("spawn", "fork")):
        raise DataError(
            f"trainer.strategy={strategy} would run the whole sweep again on each rank. "
            "Use trainer.strategy=ddp_spawn."
        )
    return strategy == "auto"
