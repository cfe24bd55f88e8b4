"""Checkpoints that know their run, so that `ckpt_path=` and an input are all that a job needs."""

import pickle
import re
from pathlib import Path
from typing import Any

import torch
from hydra.core.hydra_config import HydraConfig
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.utilities.exceptions import SIGTERMException
from omegaconf import DictConfig, OmegaConf

from lit_batching.cli.arguments import PADDED_ONLY
from lit_batching.errors import DataError, check_version
from lit_batching.formats.layout import split_files
from lit_batching.loading.options import SPLITS

FORMAT_VERSION = 1
KEY = "lit_batching_run"
GROUPS = ("data", "model")
CHOICES = (*GROUPS, "experiment")
# Typing the first of these also discards the checkpoint's values for the others.
REPLACES = {
    "path": SPLITS,
    "val": ("val_size",),
    "test": ("test_size", "predict"),
    "accumulate_grad_batches": ("tokens_per_update",),
    "tokens_per_update": ("accumulate_grad_batches",),
}
KEPT_OF_TRAINER = ("accumulate_grad_batches", "gradient_clip_val")


def read_checkpoint(path: str) -> dict[str, Any]:
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, KeyError, IndexError, pickle.UnpicklingError) as error:
        reason = getattr(error, "strerror", None) or "it is not a whole checkpoint of plain data"
        raise DataError(f"Cannot load {path}: {reason}.") from error
    if not isinstance(checkpoint, dict) or KEY not in checkpoint:
        raise DataError(f"{path} was not saved by this command. Load it from Python instead.")
    check_version("checkpoint", checkpoint[KEY]["version"], FORMAT_VERSION)
    return checkpoint


def with_saved_choices(arguments: list[str]) -> list[str]:
    """The command line, with the config groups that its checkpoint chose and it does not."""
    typed = {argument.lstrip("+").partition("=")[0] for argument in arguments}
    for place, argument in enumerate(arguments):
        key, _, path = argument.partition("=")
        path = path.strip("'\"").replace("\\=", "=")
        if key in ("ckpt_path", "init_from") and Path(path).is_file() and "experiment" not in typed:
            saved = read_checkpoint(path)[KEY]["choices"]
            groups = CHOICES if key == "ckpt_path" and "data" not in typed else GROUPS
            names = {group: saved[group] for group in groups if group not in typed}
            chosen = [f"{g}={n}" for g, n in names.items() if re.fullmatch(r"[\w-]+", n or "")]
            return [*arguments[:place], *chosen, *arguments[place:]]
    return arguments


class Run:
    """A job's config, and the options of its data and model, completed from a checkpoint."""

    def __init__(self, config: DictConfig, saved: dict[str, Any] | None, groups: tuple[str, ...]):
        hydra = HydraConfig.get()
        self.config = config
        self.choices = {group: hydra.runtime.choices.get(group) for group in CHOICES}
        # Passed as plain arguments and never through Hydra, where a `_target_` would run code.
        self.inherited: dict[str, dict[str, Any]] = {g: {} for g in (*GROUPS, "trainer")}
        if not saved or self.choices["experiment"] not in (None, saved["choices"]["experiment"]):
            return  # another experiment says for itself what it wants
        keys = [
            override.lstrip("+~").partition("=")[0].split(".") for override in hydra.overrides.task
        ]
        for group in groups:
            typed = {key[:2][-1] for key in keys if len(key) == 1 or key[0] in (group, "trainer")}
            typed |= {other for name in typed for other in REPLACES.get(name, ())}
            if typed.intersection(PADDED_ONLY) and OmegaConf.is_interpolation(config.data, "pack"):
                typed.add("pack")
            known = set(config[group]) - typed - _found_in(config.data.get("path"))
            self.inherited[group] = {
                k: v for k, v in saved[group].items() if k in known and k[0] != "_"
            }

    def options(self, group: str) -> dict[str, Any]:
        """The group's plain options. Nested objects are left to Hydra."""
        configured: Any = OmegaConf.to_container(self.config[group], resolve=True)
        plain = {k: v for k, v in configured.items() if k[0] != "_" and "'_target_'" not in repr(v)}
        return plain | self.inherited[group]

    def use_published(self) -> dict[str, str]:
        """With no training data given, the experiment's own fills the splits that are unset."""
        data = self.options("data")
        if any(data.get(name) is not None for name in ("path", "train", "corpora")):
            return {}
        unset = [s for s in SPLITS if data[s] is None and not data.get(f"{s}_size")]
        splits = {
            name: self.config.published[name] for name in unset if name in self.config.published
        }
        self.inherited["data"] |= splits
        return splits

    def record(self) -> dict[str, Any]:
        options = {group: self.options(group) for group in GROUPS}
        trainer = {name: self.config.trainer[name] for name in KEPT_OF_TRAINER}
        options["trainer"] = trainer | self.inherited["trainer"]
        return {"version": FORMAT_VERSION, "choices": self.choices, **options}


def _found_in(path: object) -> set[str]:
    """The sizes to carve that a typed folder makes needless, by holding those splits."""
    if not isinstance(path, str) or not Path(path).is_dir():
        return set()
    return {f"{split}_size" for split in ("val", "test") if split_files(Path(path), split)}


def metrics_of(trainer: Trainer) -> dict[str, float]:
    return {name: float(value) for name, value in trainer.callback_metrics.items()}


class KeepRun(Callback):
    """Puts the run's record and metrics in every checkpoint, and saves one as the run ends."""

    def __init__(self, record: dict[str, Any], last: Path) -> None:
        self.record, self.last = record, last

    def on_save_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint[KEY] = {**self.record, "metrics": metrics_of(trainer)}

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        """The run may have gone on since the last validation, where checkpoints are saved."""
        if trainer.checkpoint_callback and not getattr(trainer, "fast_dev_run", False):
            trainer.save_checkpoint(self.last, weights_only=False)

    def on_exception(self, trainer: Trainer, module: LightningModule, error: BaseException) -> None:
        # Saving needs every rank, and other errors may have reached only this one.
        if isinstance(error, SIGTERMException) and trainer.state.fn == "fit":
            trainer.save_checkpoint(self.last, weights_only=False)
