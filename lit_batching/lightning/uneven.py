"""Exact evaluation under a Trainer whose ranks do not have equal shares of the examples."""

import copy
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from torchmetrics import Metric

from lit_batching.lightning.namespaces import Callback
from lit_batching.lightning.trainer import is_sharded


def steps_need_all_ranks(trainer: Trainer) -> bool:
    """Whether an evaluation step communicates, as far as those that have run tell."""
    logged = (result.meta for result in _results(trainer))
    return is_sharded(trainer) or any(meta.on_step and meta.sync.should for meta in logged)


class UnevenShares(Callback):
    """Keeps a filler batch out of what is logged or predicted, and a mean's weights unrounded."""

    def __init__(self) -> None:
        self._metrics: list[tuple[Metric, dict[str, Any]]] | None = None
        self._predicted_filler = False

    def on_validation_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, *_: Any, **__: Any
    ) -> None:
        if getattr(batch, "filler", None) is not True:
            return
        metrics = (each for each in pl_module.modules() if isinstance(each, Metric))
        self._metrics = [(metric, copy.deepcopy(metric.metric_state)) for metric in metrics]
        log: Any = pl_module.log

        def weightless(name: str, value: Any, *args: Any, **options: Any) -> None:
            if options.get("reduce_fx") in ("sum", torch.sum):
                value = value * 0
            log(name, value, *args, **options | {"batch_size": 0})

        vars(pl_module)["log"] = weightless

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, *_: Any, **__: Any
    ) -> None:
        if self._metrics is not None:
            del vars(pl_module)["log"]
            for metric, state in self._metrics:
                vars(metric).update(state)
            self._metrics = None
        for result in _results(trainer):  # Lightning would average the ranks' counts as integers
            if result.is_tensor and result.meta.is_mean_reduction:
                result.cumulated_batch_size = result.cumulated_batch_size.to(result.value.dtype)

    on_test_batch_start = on_validation_batch_start
    on_test_batch_end = on_validation_batch_end

    def on_predict_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, *_: Any, **__: Any
    ) -> None:
        self._predicted_filler = getattr(batch, "filler", None) is True

    def on_predict_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self._predicted_filler:
            del trainer.predict_loop._predictions[-1][-1:]


def _results(trainer: Trainer) -> list[Any]:
    return [] if trainer._results is None else trainer._results.result_metrics
