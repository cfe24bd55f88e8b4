"""The Trainer of a job: its callbacks, its logger, and a strategy that suits the launcher."""

from typing import Any

import torch
from hydra.core.hydra_config import HydraConfig
from hydra.errors import InstantiationException
from hydra.types import RunMode
from hydra.utils import instantiate
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.utilities.model_helpers import is_overridden
from omegaconf import DictConfig

from lit_batching.cli.best import Best
from lit_batching.cli.checkpoints import AtomicCheckpoints
from lit_batching.cli.curves import Curves
from lit_batching.cli.folder import RunFolder
from lit_batching.cli.keeping import AddRecord, KeepCheckpoints, SameStart
from lit_batching.cli.launch import typed
from lit_batching.cli.monitor import CheckMonitor
from lit_batching.cli.run import Run
from lit_batching.cli.signals import SpawnedRanksListen, stop
from lit_batching.errors import DataError
from lit_batching.lightning.text_datamodule import TextDataModule
from lit_batching.lightning.trainer import is_a, is_sharded
from lit_batching.lightning.writer import PredictionWriter
from lit_batching.models.base import ReferenceModel

OBJECTS = {"logger": "Logger", "callbacks": "Callback"}


def make_trainer(
    run: Run, data: TextDataModule[Any], model: LightningModule, folder: RunFolder
) -> Trainer:
    options = _options(run)
    options["default_root_dir"] = options["default_root_dir"] or folder.path
    options["logger"] = Curves(folder.curves) if options["logger"] is None else options["logger"]
    options["callbacks"] = [*_callbacks(run, data, model, folder), *_listed(options["callbacks"])]
    known = run.monitor.name == "val/loss" and isinstance(model, ReferenceModel)
    if options["num_sanity_val_steps"] == 0 and not known:
        options["num_sanity_val_steps"] = 1  # which alone shows what the model logs

    def build(**overrides: Any) -> Trainer:
        try:
            return Trainer(**options | overrides)
        except (MisconfigurationException, TypeError, ValueError, ImportError) as error:
            raise DataError(f"trainer: {error}") from error

    trainer = build()
    if _needs_spawn(trainer, options["strategy"]):
        trainer = build(strategy="ddp_spawn")
    if is_sharded(trainer):
        raise DataError(
            "This command keeps a whole model on each rank, so use trainer.strategy=ddp. To shard "
            "one, give the DataModule to a Trainer of your own."
        )
    if not any(is_a(plugin, "CheckpointIO") for plugin in _listed(options["plugins"])):
        trainer.strategy.checkpoint_io = AtomicCheckpoints()
    # Where Lightning saves before it asks SLURM for a requeue.
    vars(trainer._checkpoint_connector)["hpc_save_path"] = folder.for_requeue
    stop.launcher = trainer.strategy.launcher
    return trainer


def validates(run: Run, data: TextDataModule[Any], model: LightningModule) -> bool:
    wanted = run.config.trainer.limit_val_batches != 0 and is_overridden("validation_step", model)
    return wanted and data.feed.has("val")


def count_ranks(trainer: DictConfig) -> int:
    """From the config alone, since a report may run on a machine without the devices."""
    devices = trainer.devices
    if devices in ("auto", -1):
        devices = max(1, torch.cuda.device_count())
    return int(trainer.num_nodes) * (devices if isinstance(devices, int) else len(devices))


def _options(run: Run) -> dict[str, Any]:
    try:
        given = instantiate(run.config.trainer, _partial_=True, _convert_="all").keywords
    except InstantiationException as error:
        raise DataError(f"trainer: {error.__cause__ or error}") from error
    for name, kind in OBJECTS.items():
        if not all(is_a(each, kind, "bool") for each in _listed(given[name])):
            raise DataError(
                f"trainer.{name} takes a Lightning {kind}, not {given[name]!r}. Name its class: "
                f"'+trainer.{name}={{_target_:MODULE.CLASS,ARGUMENT:VALUE}}'."
            )
    return {**given, **run.inherited["trainer"]}


def _listed(option: Any) -> list[Any]:
    return option if isinstance(option, list) else [option] if option else []


def _callbacks(
    run: Run, data: TextDataModule[Any], model: LightningModule, folder: RunFolder
) -> list[Callback]:
    trainer, monitor = run.config.trainer, run.monitor
    callbacks = [
        SpawnedRanksListen(),
        SameStart((run.start.checkpoint or {}).get("global_step")),
        AddRecord(run.record()),
        PredictionWriter(folder.path / "predictions.txt"),
    ]
    if run.config.stage != "fit":
        return callbacks
    if validates(run, data, model):
        callbacks.append(check := CheckMonitor(monitor, getattr(data, "corpus_names", ())))
        logged = run.start.record["metrics"] if run.start.resumes else {}
        if any(name.startswith("val") for name in logged):  # a resumed run has no sanity check
            check.check(logged, model)
    elif "monitor" in typed() and not monitor.is_of_training:
        raise DataError(f"monitor={monitor.name} needs validation. Set data.val or data.val_size.")
    if trainer.enable_checkpointing is False or trainer.fast_dev_run:
        return callbacks
    stopping = repr((trainer.max_time, trainer.callbacks))
    return [*callbacks, KeepCheckpoints(Best(folder, monitor), stopping)]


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
