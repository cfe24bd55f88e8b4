"""Exact means for each corpus of a mixture."""

from collections import Counter
from collections.abc import Sequence

from lightning.pytorch import LightningModule, Trainer
from torch import Tensor

from lit_batching.errors import DataError
from lit_batching.loading.batch import Batch
from lit_batching.loading.namespaces import Callback
from lit_batching.loading.ranks import gather
from lit_batching.loading.results import log_scores


def log_by_corpus(
    module: LightningModule,
    name: str,
    total: Tensor | float,
    batch: Batch,
    count: int | None = None,
) -> None:
    """
    From a validation or test step, log `sum(total) / sum(count)` as `name/<corpus>`. The count is
    the batch's `num_tokens` by default. Outside a mixture, nothing is logged.
    """
    if batch.corpus is None:
        return
    callbacks = module.trainer.callbacks  # type: ignore[attr-defined]
    means = next((callback for callback in callbacks if isinstance(callback, CorpusMeans)), None)
    if means is None or not (module.trainer.evaluating or module.trainer.sanity_checking):
        raise DataError("log_by_corpus is for validation and test, with `datamodule=` a mixture.")
    if not batch.filler:
        means.add(name, batch.corpus[0], total, batch.num_tokens if count is None else count)


class CorpusMeans(Callback):
    """Logs at the epoch's end, since ranks meet other corpora and must log the same names."""

    def __init__(self, corpora: Sequence[str]) -> None:
        self._corpora = corpora
        self._steps: list[tuple[str, Tensor, Tensor | float, int]] = []

    def add(self, name: str, corpus: Tensor, total: Tensor | float, count: int) -> None:
        """Tensors are read later, so that no step waits for its device."""
        self._steps.append((name, corpus, total, count))

    def on_validation_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        mine = [(f"{n}/{self._corpora[int(c)]}", float(t), k) for n, c, t, k in self._steps]
        self._steps = []
        totals, counts = dict[str, float](), Counter[str]()
        for name, total, count in (step for theirs in gather(mine) for step in theirs):
            totals[name] = totals.get(name, 0) + total
            counts[name] += count
        log_scores(module, {name: totals[name] / counts[name] for name in sorted(+counts)})

    def on_test_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.on_validation_epoch_end(trainer, module)
