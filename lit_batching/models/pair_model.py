"""What every model of pairs does with its outputs: decoding them to text, and scoring them."""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import Any, ClassVar

import torch
from torch import Tensor

from lit_batching.atomic import write_text
from lit_batching.errors import DataError, check_whole
from lit_batching.formats.databin import DataBin
from lit_batching.loading.batch import Batch
from lit_batching.loading.results import Answers, log_scores
from lit_batching.models.checked import CheckedModel
from lit_batching.models.lengths import TargetLengths
from lit_batching.models.pieces import joiner
from lit_batching.models.scores import bleu, check_tokenizer
from lit_batching.tasks.pairs.batch import PairBatch

log = logging.getLogger("lit_batching")


class PairModel(CheckedModel):
    """
    A subclass implements `generate`, has the hyperparameters `beam`, `length_*` and `bleu_*`, and
    calls `check_options` once they are saved.
    """

    BATCH: ClassVar[type[Batch]] = PairBatch
    SCORES_BLEU: ClassVar[bool] = True
    USUAL_LENGTH: ClassVar[dict[str, float]] = {"length_ratio": 2, "length_margin": 10}
    """When only one of these options is given, the other's value."""

    def __init__(self, learning_rate: float, warmup_steps: int) -> None:
        super().__init__(learning_rate, warmup_steps)
        self.target_lengths = TargetLengths()
        self._answers, self._cut_short = Answers(), Answers()

    def generate(self, batch: PairBatch) -> Tensor:
        """(B, longest) padded ids."""
        raise NotImplementedError

    def check_options(self) -> None:
        check_whole("model.beam", self.hparams["beam"])
        for name, value in self._given_length.items():
            if not isinstance(value, int | float) or value < 0:
                raise DataError(f"model.{name} must be a number of 0 or more, not {value!r}.")
        tokenize, lowercase = self.hparams["bleu_tokenize"], self.hparams["bleu_lowercase"]
        if not self.SCORES_BLEU and (lowercase or tokenize not in (None, "13a")):
            raise DataError(f"{type(self).__name__} scores no BLEU. Remove the bleu_ options.")
        if tokenize is not None:
            check_tokenizer(tokenize)

    def check_splits(self, *names: str) -> None:
        super().check_splits(*names)
        if names[0] == "train":
            self.target_lengths = TargetLengths.of(self.data.split("train"))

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
        flags = [int(flag) for row in self._cut_short.gather().values() for flag in row]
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
            self.remember(batch, hypotheses)
        return hypotheses

    def remember(self, batch: PairBatch, hypotheses: list[str]) -> None:
        self._answers.add(batch, hypotheses)

    def gather_test(self) -> tuple[list[str], list[Any]]:
        """The hypotheses of all ranks, and their references as running text."""
        rows, vocab = self._answers.gather(), self.data.target_vocab
        references = self.data.texts("test", "target", list(rows)) if rows else []
        if isinstance(self.data.required("test").readers[-1], DataBin):  # which has only tokens
            references = [vocab.tokenizer.join(text.split(" ")) for text in references]
        join = joiner(vocab)
        joined = [join(row) if isinstance(row, str) else list(map(join, row)) for row in references]
        return [hypothesis for [hypothesis] in rows.values()], joined

    def on_test_epoch_end(self) -> None:
        hypotheses, references = self.gather_test()
        scores = self.scores(hypotheses, references) if hypotheses else {}
        log_scores(self, {f"test/{name}": score for name, score in scores.items()})

    def scores(self, hypotheses: list[str], references: list[Any]) -> dict[str, float]:
        options = self.hparams["bleu_tokenize"], self.hparams["bleu_lowercase"]
        score, signature = bleu(hypotheses, references, *options, str(self.data.target))
        if self.trainer.is_global_zero:
            folder = Path(self.trainer.default_root_dir)
            folder.mkdir(parents=True, exist_ok=True)
            write_text(folder / "bleu_signature.txt", signature + "\n")
        return {"bleu": score}
