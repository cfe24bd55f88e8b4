"""Configs made from signatures, so that every argument is declared once and needs no `+`."""

import importlib
import inspect
import pkgutil
from collections.abc import Iterator
from types import ModuleType

from hydra.core.config_store import ConfigStore
from lightning.pytorch import LightningDataModule, LightningModule, Trainer

from lit_batching import models, tasks


def register_arguments() -> None:
    """Store `arguments/<Class>` for the Trainer, each task's DataModule and each model."""
    for cls in (Trainer, *_classes(tasks, LightningDataModule), *_classes(models, LightningModule)):
        defaults = {
            name: parameter.default
            for name, parameter in inspect.signature(cls).parameters.items()
            if parameter.default is not parameter.empty
        }
        node = {"_target_": f"{cls.__module__}.{cls.__name__}", **defaults}
        ConfigStore.instance().store(group="arguments", name=cls.__name__, node=node)


def _classes(package: ModuleType, base: type) -> Iterator[type]:
    for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        for _, cls in inspect.getmembers(importlib.import_module(found.name), inspect.isclass):
            if issubclass(cls, base) and cls.__module__ == found.name:
                yield cls
