"""Configs made from signatures, so that every argument is declared once and needs no `+`."""

import importlib
import inspect
import pkgutil
from collections.abc import Iterator
from types import ModuleType

from hydra.core.config_store import ConfigStore
from lightning.pytorch import LightningDataModule, LightningModule, Trainer
from omegaconf import DictConfig, OmegaConf

from lit_batching import Seq2SeqDataModule, models, tasks

PADDED_ONLY = (
    *("copy", "left_pad_source", "left_pad_target", "max_attention"),
    *("order", "batch_size", "batch_size_multiple"),
)
"""Options of `data=seq2seq` that ask for padded batches, when they are not at their defaults."""


def register_arguments() -> None:
    """Store `arguments/<Class>` for the Trainer, each task's DataModule and each model."""
    for cls in (Trainer, *_classes(tasks, LightningDataModule), *_classes(models, LightningModule)):
        defaults = {
            name: parameter.default
            for name, parameter in inspect.signature(cls).parameters.items()
            if parameter.default is not parameter.empty
        }
        node = {"_target_": _target(cls), **defaults}
        ConfigStore.instance().store(group="arguments", name=cls.__name__, node=node)
    OmegaConf.register_new_resolver("packs_if_possible", _packs_if_possible, replace=True)
    OmegaConf.register_new_resolver("takes_copy", _takes_copy, replace=True)


def _takes_copy(*, _root_: DictConfig) -> bool:
    return "copy" in (_root_.get("model") or {})


def _packs_if_possible(*, _root_: DictConfig) -> bool:
    """Packs train fastest, but only the reference Transformer is known to take them."""
    model, data = _root_.get("model") or {}, _root_.data
    return model.get("_target_") == _target(models.Translator) and all(
        data[name] == getattr(Seq2SeqDataModule, name) for name in PADDED_ONLY
    )


def _target(cls: type) -> str:
    return f"{cls.__module__}.{cls.__name__}"


def _classes(package: ModuleType, base: type) -> Iterator[type]:
    for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        for _, cls in inspect.getmembers(importlib.import_module(found.name), inspect.isclass):
            if issubclass(cls, base) and cls.__module__ == found.name:
                yield cls
