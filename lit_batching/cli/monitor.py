"""The metric that chooses the best checkpoint."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from lightning.pytorch import Callback, LightningModule, Trainer

from lit_batching.errors import DataError, check_choice
from lit_batching.models.base import ReferenceModel

HIGHER_IS_BETTER = re.compile(r"(\b|_)(acc(uracy)?|bleu|chrf|rouge\w*|f1|precision|recall)(\b|_)")


@dataclass(frozen=True)
class Monitor:
    name: str
    mode: str

    @staticmethod
    def of(name: str, mode: str | None) -> "Monitor":
        if not isinstance(name, str):
            raise DataError(f"monitor must name a metric, such as val/loss, not {name!r}.")
        check_choice("monitor_mode", mode, ("min", "max", None))
        mode = mode or ("max" if HIGHER_IS_BETTER.search(name.lower()) else "min")
        hydra = HydraConfig.get()
        direction = hydra.sweeper.get("direction") if hydra.mode == RunMode.MULTIRUN else None
        if direction and not getattr(direction, "name", str(direction)).startswith(mode):
            raise DataError(
                f"The sweeper would look for the worst {name}. "
                f"Set hydra.sweeper.direction={mode}imize."
            )
        return Monitor(name, mode)

    @property
    def is_of_training(self) -> bool:
        return self.name.startswith("train")

    def badness(self, metrics: Mapping[str, float]) -> float:
        score = metrics.get(self.name, math.nan)
        return math.inf if math.isnan(score) else score if self.mode == "min" else -score

    def check(self, logged: Collection[str]) -> None:
        if self.name not in logged:
            raise DataError(
                f"monitor={self.name} is not among the metrics that the model logs: "
                f"{', '.join(sorted(logged)) or 'none'}. Set monitor to one of them."
            )


class CheckMonitor(Callback):
    """Refuses an unknown monitor after the sanity check, and so before the first step."""

    def __init__(self, monitor: Monitor, corpora: Collection[str]) -> None:
        self.monitor, self.corpora = monitor, corpora

    def on_sanity_check_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.check(trainer.callback_metrics, module)

    def check(self, metrics: Mapping[str, Any], module: LightningModule) -> None:
        names = set(metrics)
        for name in metrics:  # a few batches do not meet every corpus of a mixture
            metric, _, corpus = name.rpartition("/")
            names |= {f"{metric}/{other}" for other in self.corpora if corpus in self.corpora}
        if isinstance(module, ReferenceModel):
            self.monitor.check(names | {"train/loss"})
        elif not self.monitor.is_of_training:
            self.monitor.check(names)
