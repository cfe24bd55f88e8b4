"""What a command asks for, so that its requeue can be told from another run."""

from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

GROUPS = ("data", "model")
CHOICES = (*GROUPS, "experiment")
OF_THE_JOB = ("ckpt_path", "init_from", "monitor", "monitor_mode", "published")
INCIDENTAL = ("_target_", "cache_dir", "prefetch", "on_changed_data", "predict", "compile")
DEVICES = ("trainer.accelerator", "trainer.devices", "trainer.num_nodes")
WITH_THE_DEVICES = ("trainer.accumulate_grad_batches", "trainer.precision")
OF_THE_TRAINER = (
    *("trainer.gradient_clip_val", "trainer.limit_train_batches", "trainer.overfit_batches"),
    *("trainer.fast_dev_run", "trainer.enable_checkpointing", *DEVICES, *WITH_THE_DEVICES),
)

Launch = dict[str, Any]


def chosen() -> dict[str, str | None]:
    return {group: HydraConfig.get().runtime.choices.get(group) for group in CHOICES}


def typed() -> set[str]:
    """The names on the command line."""
    return {each.lstrip("+~").partition("=")[0] for each in HydraConfig.get().overrides.task}


def launch_of(config: DictConfig) -> Launch:
    """By their names on the command line: the options that make a run this one."""
    whole: Any = OmegaConf.to_container(config, resolve=True)
    trainer = _flat(whole, "trainer")
    return {
        **chosen(),
        **{name: whole[name] for name in OF_THE_JOB},
        **_flat(whole, *GROUPS),
        **{name: trainer[name] for name in OF_THE_TRAINER},
    }


def differences(launch: Launch, record: dict[str, Any]) -> list[str]:
    """In words, what keeps this launch from being a requeue of the recorded run."""
    earlier = record.get("launch") or _implied(record)
    names = [name for name in launch if name in earlier and launch[name] != earlier[name]]
    if set(names) & set(DEVICES):
        names = [name for name in names if name not in (*DEVICES, *WITH_THE_DEVICES)]
    return [f"{name}={earlier[name]}, not {launch[name]}" for name in names]


def _implied(record: dict[str, Any]) -> Launch:
    """Of a record with no launch, whose defaults may have been others: what is typed now."""
    names = {name if "." in name else f"data.{name}" for name in typed()}
    options = _flat(record, *GROUPS)
    return dict(record["choices"]) | {name: options[name] for name in names & options.keys()}


def _flat(options: dict[str, Any], *groups: str) -> Launch:
    return {
        f"{group}.{name}": value
        for group in groups
        for name, value in options[group].items()
        if name not in INCIDENTAL
    }
