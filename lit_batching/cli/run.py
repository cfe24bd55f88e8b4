"""A job's options, completed from its checkpoint, so that `ckpt_path=` and an input are enough."""

import re
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from lit_batching.cli.arguments import PADDED_ONLY
from lit_batching.cli.checkpoints import FORMAT_VERSION, KEY, read_checkpoint
from lit_batching.cli.folder import Start
from lit_batching.cli.launch import CHOICES, GROUPS, chosen, launch_of, typed
from lit_batching.cli.monitor import Monitor
from lit_batching.corpus.finding import is_located
from lit_batching.formats.layout import holds_split
from lit_batching.options import SPLITS

# Typing the first of these also discards the checkpoint's values for the others.
REPLACES = {
    "path": SPLITS,
    "val": ("val_size",),
    "test": ("test_size", "predict"),
    "accumulate_grad_batches": ("tokens_per_update",),
    "tokens_per_update": ("accumulate_grad_batches",),
}
KEPT_OF_TRAINER = ("accumulate_grad_batches", "gradient_clip_val")


def with_saved_choices(arguments: list[str]) -> list[str]:
    """The command line, with the config groups that its checkpoint chose and it does not."""
    given = {argument.lstrip("+").partition("=")[0] for argument in arguments}
    for place, argument in enumerate(arguments):
        key, _, path = argument.partition("=")
        path = path.strip("'\"").replace("\\=", "=")
        if key in ("ckpt_path", "init_from") and Path(path).is_file() and "experiment" not in given:
            saved = read_checkpoint(path)[KEY]["choices"]
            groups = CHOICES if key == "ckpt_path" and "data" not in given else GROUPS
            names = {group: saved[group] for group in groups if group not in given}
            choices = [f"{g}={n}" for g, n in names.items() if re.fullmatch(r"[\w-]+", n or "")]
            return [*arguments[:place], *choices, *arguments[place:]]
    return arguments


class Run:
    """A job's config, and the options of its data and model, completed from a checkpoint."""

    def __init__(self, config: DictConfig, start: Start) -> None:
        self.config, self.start, self.choices = config, start, chosen()
        saved = start.record
        if saved and self.choices["experiment"] not in (None, saved["choices"]["experiment"]):
            saved = {}  # another experiment says for itself what it wants
        groups = (*GROUPS, "trainer") if start.resumes else ("model",)
        # Passed as plain arguments and never through Hydra, where a `_target_` would run code.
        self.inherited: dict[str, dict[str, Any]] = {
            group: self._untyped(group, saved[group]) if saved and group in groups else {}
            for group in (*GROUPS, "trainer")
        }
        monitor = config.monitor, config.monitor_mode
        if start.resumes and not typed() & {"monitor", "monitor_mode"}:
            monitor = saved.get("monitor", monitor)
        self.monitor = Monitor.of(*monitor)
        self.launch = start.record.get("launch") if start.in_place else None
        """What a requeue must repeat. A run that goes on in its own folder keeps its first."""
        self.launch = self.launch or launch_of(config)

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
        job = {"launch": self.launch, "monitor": [self.monitor.name, self.monitor.mode]}
        return {"version": FORMAT_VERSION, "choices": self.choices, **options, **job}

    def _untyped(self, group: str, saved: dict[str, Any]) -> dict[str, Any]:
        keys = [name.split(".") for name in typed()]
        given = {key[:2][-1] for key in keys if len(key) == 1 or key[0] in (group, "trainer")}
        given |= {other for name in given for other in REPLACES.get(name, ())}
        data = self.config.data
        if given & {*PADDED_ONLY} and "pack" in data and OmegaConf.is_interpolation(data, "pack"):
            given.add("pack")
        if "path" in given and all(map(is_located, (saved.get("corpora") or {}).values())):
            given.add("corpora")
        known = set(self.config[group]) - given - _found_in(self.config.data.get("path"))
        return {name: value for name, value in saved.items() if name in known and name[0] != "_"}


def _found_in(path: object) -> set[str]:
    """The sizes to carve that a typed folder makes needless, by holding those splits."""
    if not isinstance(path, str) or not Path(path).is_dir():
        return set()
    return {f"{split}_size" for split in ("val", "test") if holds_split(Path(path), split)}
