"""Checkpoints that know their run, so that `ckpt_path=` and an input are all that a job needs."""

import pickle
from pathlib import Path
from typing import Any

import torch
from hydra import compose
from hydra.core.hydra_config import HydraConfig
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.utilities.exceptions import SIGTERMException
from omegaconf import DictConfig, OmegaConf

from lit_batching.errors import DataError, check_version
from lit_batching.loading.options import SPLITS

FORMAT_VERSION = 1
KEY = "lit_batching_run"
GROUPS = ("data", "model")


def read_checkpoint(path: str) -> dict[str, Any]:
    try:
        checkpoint: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        reason = error.strerror if isinstance(error, OSError) else "not a plain, whole checkpoint"
        raise DataError(f"Cannot load {path}: {reason}.") from error
    if KEY not in checkpoint:
        raise DataError(f"{path} was not saved by this command. Load it from Python instead.")
    check_version("checkpoint", checkpoint[KEY]["version"], FORMAT_VERSION)
    return checkpoint


class Run:
    """A job's config, and the options for its data and model, completed from a checkpoint."""

    def __init__(self, config: DictConfig, saved: dict[str, Any] | None, groups: tuple[str, ...]):
        hydra = HydraConfig.get()
        overrides = list(hydra.overrides.task)
        typed = {override.lstrip("+~").partition("=")[0] for override in overrides}
        self.choices = {group: hydra.runtime.choices[group] for group in GROUPS}
        if saved:
            chosen = [] if "experiment" in typed else [g for g in GROUPS if g not in typed]
            self.choices |= {group: saved["choices"][group] for group in chosen}
            if any(self.choices[group] != hydra.runtime.choices[group] for group in GROUPS):
                picks = [f"{group}={self.choices[group]}" for group in chosen]
                config = compose(hydra.job.config_name, picks + overrides)
        self.config = config
        # Passed as plain arguments and never through Hydra, where a `_target_` would run code.
        self.inherited: dict[str, dict[str, Any]] = {group: {} for group in GROUPS}
        for group in groups if saved else ():
            own = {key.split(".")[1] for key in typed if key.startswith(f"{group}.")}
            own |= {"seed", "tokens_per_update"} & typed
            own |= set(SPLITS) if "path" in own else set()
            own |= {"max_tokens", "batch_size"} if own & {"max_tokens", "batch_size"} else set()
            inherited = saved[group].items() if saved else ()
            self.inherited[group] = {
                k: v for k, v in inherited if k not in own and k in config[group]
            }

    def options(self, group: str) -> dict[str, Any]:
        """The group's plain options. Nested objects are left to Hydra."""
        configured: Any = OmegaConf.to_container(self.config[group], resolve=True)
        plain = {k: v for k, v in configured.items() if k[0] != "_" and "'_target_'" not in repr(v)}
        return plain | self.inherited[group]

    def record(self) -> dict[str, Any]:
        options = {group: self.options(group) for group in GROUPS}
        return {"version": FORMAT_VERSION, "choices": self.choices, **options}


class KeepRun(Callback):
    """Puts the run's record and metrics in every checkpoint, and saves one on SIGTERM."""

    def __init__(self, record: dict[str, Any], last: Path) -> None:
        self.record, self.last = record, last

    def on_save_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        metrics = {name: float(value) for name, value in trainer.callback_metrics.items()}
        checkpoint[KEY] = {**self.record, "metrics": metrics}

    def on_exception(self, trainer: Trainer, module: LightningModule, error: BaseException) -> None:
        # Saving needs every rank, and other errors may have reached only this one.
        if isinstance(error, SIGTERMException):
            trainer.save_checkpoint(self.last, weights_only=False)
