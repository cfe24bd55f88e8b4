"""What every model of pairs does with its outputs: decoding them to text, and scoring them."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lit_batching.loading.results import Answers, log_scores
from lit_batching.models.base import ReferenceModel
from lit_batching.models.scores import bleu, join_pieces
from lit_batching.tasks.pairs.batch import PairBatch


class PairModel(ReferenceModel):
    """A subclass implements `generate`, and has the `length_*` and `bleu_*` hyperparameters."""

    def __init__(self, learning_rate: float, warmup_steps: int) -> None:
        super().__init__(learning_rate, warmup_steps)
        self._answers = Answers()

    def generate(self, batch: PairBatch) -> Tensor:
        """(B, longest) padded ids."""
        raise NotImplementedError

    def output_limits(self, batch: PairBatch) -> Tensor:
        """By each row's own source, so that no output depends on its batch."""
        limits = batch.source_lengths * self.hparams["length_ratio"] + self.hparams["length_margin"]
        return torch.as_tensor(limits, dtype=torch.int64, device=self.device)

    def predict_step(self, batch: PairBatch, batch_idx: int) -> list[str]:
        rows, vocab = self.generate(batch).tolist(), self.data.target_vocab
        extras = batch.oov_words or [[]] * len(rows)
        return [join_pieces(vocab.decode(*row)) for row in zip(rows, extras, strict=True)]

    def test_step(self, batch: PairBatch, batch_idx: int) -> Any:
        hypotheses = self.predict_step(batch, batch_idx)
        if batch.target_out is not None:
            super().test_step(batch, batch_idx)
            self.remember(batch, hypotheses)
        return hypotheses

    def remember(self, batch: PairBatch, hypotheses: list[str]) -> None:
        self._answers.add(batch, hypotheses)

    def gather_test(self) -> tuple[list[str], list[Any]]:
        """The hypotheses of all ranks, and their references."""
        rows = self._answers.gather()
        references = self.data.texts("test", "target", list(rows)) if rows else []
        return [hypothesis for [hypothesis] in rows.values()], references

    def on_test_epoch_end(self) -> None:
        hypotheses, references = self.gather_test()
        scores = self.scores(hypotheses, references) if hypotheses else {}
        log_scores(self, {f"test/{name}": score for name, score in scores.items()})

    def scores(self, hypotheses: list[str], references: list[Any]) -> dict[str, float]:
        options = self.hparams["bleu_tokenize"], self.hparams["bleu_lowercase"]
        score, signature = bleu(hypotheses, references, *options)
        if self.trainer.is_global_zero:
            folder = Path(self.trainer.default_root_dir)
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "bleu_signature.txt").write_text(signature + "\n")
        return {"bleu": score}
