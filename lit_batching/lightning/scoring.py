"""Scores and means that are logged at an evaluation's end, overall and for each corpus."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from torch import Tensor

from lit_batching.atomic import write_text
from lit_batching.errors import DataError
from lit_batching.fields.batch import Batch
from lit_batching.lightning.namespaces import Callback
from lit_batching.lightning.results import Answers, from_ranks, log_scores


def score(module: LightningModule, batch: Batch, texts: Sequence[str], **options: Any) -> None:
    """
    From a validation or test step, hand in the model's text for each example. The task's scores
    are logged at the end, such as `test/bleu`. `options` go to its `scores`.
    """
    results = _results(module, "score")
    if len(texts) != len(batch.index):
        raise DataError(f"score got {len(texts)} texts for {len(batch.index)} examples.")
    if not all(isinstance(text, str) for text in texts):
        raise DataError("score takes a string for each example. Decode ids with their vocabulary.")
    results.answers.add(batch, texts)
    results.options = options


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
    if batch.corpus is not None and not batch.filler:
        # Tensors are read later, so that no step waits for its device.
        step = name, batch.corpus[0], total, batch.num_tokens if count is None else count
        _results(module, "log_by_corpus").steps.append(step)


class EpochResults(Callback):
    """Logs at the epoch's end, since ranks meet other corpora and must log the same names."""

    def __init__(self, data: Any) -> None:
        self._data = data
        self.answers = Answers()
        self.options: dict[str, Any] = {}
        self.steps: list[tuple[str, Tensor, Tensor | float, int]] = []

    def on_validation_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._log(trainer, module, "val")

    def on_test_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._log(trainer, module, "test")

    def _log(self, trainer: Trainer, module: LightningModule, split: str) -> None:
        results = self._means(trainer)
        if answers := self.answers.by_part(trainer):
            for name, value in self._data._scores_of(split, answers, self.options).items():
                if not isinstance(value, str):
                    results[f"{split}/{name}"] = value
                elif split == "test" and trainer.is_global_zero:
                    write_text(Path(trainer.default_root_dir, f"{name}.txt"), value + "\n")
        if results:
            log_scores(module, results)

    def _means(self, trainer: Trainer) -> dict[str, float]:
        names = self._data.corpus_names if self.steps else ()
        mine = [(f"{name}/{names[int(c)]}", float(total), n) for name, c, total, n in self.steps]
        self.steps = []
        totals, counts = dict[str, float](), Counter[str]()
        for name, total, count in (step for theirs in from_ranks(trainer, mine) for step in theirs):
            totals[name] = totals.get(name, 0) + total
            counts[name] += count
        return {name: totals[name] / counts[name] for name in sorted(+counts)}


def _results(module: LightningModule, caller: str) -> EpochResults:
    trainer = module.trainer
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    found = next((each for each in callbacks if isinstance(each, EpochResults)), None)
    if found is None or not (trainer.evaluating or trainer.sanity_checking):
        raise DataError(f"{caller} is for validation and test steps, with `datamodule=` given.")
    return found
