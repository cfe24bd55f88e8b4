"""What every model of pairs does with its outputs: decoding them to text, and scoring them."""

import logging
from dataclasses import asdict
from typing import Any, ClassVar

import torch
from torch import Tensor

from lit_batching.errors import DataError, check_whole
from lit_batching.fields.batch import Batch
from lit_batching.fields.pairs import PairBatch
from lit_batching.lightning.results import Answers
from lit_batching.lightning.scoring import score
from lit_batching.models.checked import CheckedModel
from lit_batching.models.lengths import TargetLengths
from lit_batching.scoring.bleu import check_tokenizer
from lit_batching.scoring.pieces import joiner

log = logging.getLogger("lit_batching")


class PairModel(CheckedModel):
    """
    A subclass implements `generate`, has the hyperparameters `beam`, `length_*` and `bleu_*`, and
    calls `check_options` once they are saved.
    """

    BATCH: ClassVar[type[Batch]] = PairBatch
    USUAL_LENGTH: ClassVar[dict[str, float]] = {"length_ratio": 2, "length_margin": 10}
    """When only one of these options is given, the other's value."""

    def __init__(self, learning_rate: float, warmup_steps: int) -> None:
        super().__init__(learning_rate, warmup_steps)
        self.target_lengths = TargetLengths()
        self._cut_short = Answers()

    def generate(self, batch: PairBatch) -> Tensor:
        """(B, longest) padded ids."""
        raise NotImplementedError

    def check_options(self) -> None:
        check_whole("model.beam", self.hparams["beam"])
        for name, value in self._given_length.items():
            if not isinstance(value, int | float) or value < 0:
                raise DataError(f"model.{name} must be a number of 0 or more, not {value!r}.")
        if (tokenize := self.hparams["bleu_tokenize"]) is not None:
            check_tokenizer(tokenize)

    def check_splits(self, *names: str) -> None:
        if self._bleu_options and not self.data.task.SCORES_BLEU:
            raise DataError(f"{self.data} scores no BLEU. Remove the model's bleu_ options.")
        super().check_splits(*names)
        if names[0] == "train":
            self.target_lengths = TargetLengths.of(self.data.feed.split("train"))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["target_lengths"] = asdict(self.target_lengths)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.target_lengths = TargetLengths(**checkpoint.get("target_lengths", {}))

    def output_limits(self, batch: PairBatch) -> Tensor:
        """By each row's own source, so that no output depends on its batch."""
        if given := self._given_length:
            ratio, margin = (self.USUAL_LENGTH | given).values()
            limits = batch.source_lengths * ratio + margin
        else:
            limits = self.target_lengths.limits(batch.source_lengths)
        return limits.to(self.device, torch.int64)

    @property
    def _given_length(self) -> dict[str, float]:
        return {k: self.hparams[k] for k in self.USUAL_LENGTH if self.hparams[k] is not None}

    def output_ids(self, batch: PairBatch) -> list[list[int]]:
        """What `generate` gives, with a note of the rows that reached their limit."""
        ids, vocab = self.generate(batch), self.data.target_vocab
        lengths = ((ids != vocab.pad_id) & (ids != vocab.end_id)).sum(1)
        self._cut_short.add(batch, (lengths >= self.output_limits(batch)).long().tolist())
        return ids.tolist()

    def teardown(self, stage: str) -> None:
        """Not at the loop's end, which a rank with no batch never reaches."""
        flags = [int(flag) for row in self._cut_short.gather(self.trainer).values() for flag in row]
        if any(flags) and self.trainer.is_global_zero:
            log.warning(
                f"{sum(flags):,} of {len(flags):,} outputs reached the length limit and were cut "
                "there. model.length_ratio and model.length_margin set another."
            )

    def predict_step(self, batch: PairBatch, batch_idx: int) -> list[str]:
        rows, join = self.output_ids(batch), joiner(self.data.target_vocab)
        extras = batch.oov_words or [[]] * len(rows)
        return [join(self.decode(*row)) for row in zip(rows, extras, strict=True)]

    def decode(self, ids: list[int], oov_words: list[str]) -> str:
        return str(self.data.target_vocab.decode(ids, oov_words))

    def test_step(self, batch: PairBatch, batch_idx: int) -> Any:
        hypotheses = self.predict_step(batch, batch_idx)
        if batch.target_out is not None:
            super().test_step(batch, batch_idx)
            score(self, batch, hypotheses, **self._bleu_options)
        return hypotheses

    @property
    def _bleu_options(self) -> dict[str, Any]:
        """Those that were given. 13a was the default when earlier checkpoints were saved."""
        options = {name: self.hparams[f"bleu_{name}"] for name in ("tokenize", "lowercase")}
        if not self.data.task.SCORES_BLEU and options["tokenize"] == "13a":
            del options["tokenize"]
        return {name: value for name, value in options.items() if value}
