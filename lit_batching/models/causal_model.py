"""What every language model does beside its loss: perplexity, and continuing lines."""

import torch
from torch import Tensor

from lit_batching.errors import check_whole
from lit_batching.lightning.results import log_scores
from lit_batching.models.checked import CheckedModel
from lit_batching.tasks.lm import LanguageModelBatch


class CausalModel(CheckedModel):
    """A subclass implements `generate`, and has the hyperparameters `beam` and `max_new_tokens`."""

    BATCH = LanguageModelBatch

    def check_options(self) -> None:
        for name in ("beam", "max_new_tokens"):
            check_whole(f"model.{name}", self.hparams[name])

    def generate(self, prompts: list[Tensor], lengths: Tensor, limits: Tensor) -> list[str]:
        """The text that follows each prompt, of at most its limit in tokens."""
        raise NotImplementedError

    def predict_step(self, batch: LanguageModelBatch, batch_idx: int) -> list[str | None]:
        """Each line's continuation. Of a split line, only the last part has one."""
        lengths, real = batch.target_lengths, ~batch.target_mask
        prompts = list(torch.split(batch.target_in[real], lengths.tolist()))
        limits = torch.full((len(prompts),), self.hparams["max_new_tokens"], device=self.device)
        ends = batch.target_out[real][lengths.cumsum(0) - 1] == self.data.target_vocab.end_id
        texts = self.generate(prompts, lengths, limits)
        return [text if end else None for text, end in zip(texts, ends.tolist(), strict=True)]

    def on_validation_epoch_end(self) -> None:
        self._log_perplexity("val")

    def on_test_epoch_end(self) -> None:
        self._log_perplexity("test")

    def _log_perplexity(self, split: str) -> None:
        """From the epoch's mean loss, since a mean of the batches' perplexities is not it."""
        perplexity = self.trainer.callback_metrics[f"{split}/loss"].exp()
        log_scores(self, {f"{split}/perplexity": perplexity}, prog_bar=True)
