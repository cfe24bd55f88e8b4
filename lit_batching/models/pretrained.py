"""Fine-tuning Hugging Face models, with the reference models' exact losses and scores."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from lit_batching.errors import DataError
from lit_batching.extras import require
from lit_batching.loading.batch import mask_padding
from lit_batching.models.base import ReferenceModel
from lit_batching.models.causal_model import CausalModel
from lit_batching.models.pair_model import PairModel
from lit_batching.tasks.for_transformers import IGNORED
from lit_batching.tasks.lm import LanguageModelBatch
from lit_batching.tasks.pairs.batch import PairBatch
from lit_batching.text.sentence_piece import KINDS

NAME_IT = "Set data.tokenizer to the model's name, such as google-t5/t5-small, or to its folder."


class Pretrained(ReferenceModel):
    """Checks the data as each stage starts, when a checkpoint's tokenizer has arrived."""

    network: Any

    def on_fit_start(self) -> None:
        self._check_data("train", "val", "test")

    def on_validation_start(self) -> None:
        self._check_data("val")

    def on_test_start(self) -> None:
        self._check_data("test")

    def on_predict_start(self) -> None:
        self._check_data("predict", new_tokens=self.hparams.get("max_new_tokens", 0))

    @property
    def positions(self) -> int:
        """The longest sequence that the model takes. T5's relative positions set no limit."""
        return getattr(self.network.config, "max_position_embeddings", None) or 1 << 30

    def _check_data(self, *splits: str, new_tokens: int = 0) -> None:
        data, room = self.data, self.positions - new_tokens
        if not data.uses_subwords or data.tokenizer in KINDS:
            raise DataError(f"A pretrained model needs its own tokenizer. {NAME_IT}")
        for name in [name for name in splits if data.input(name) is not None]:
            split = data.split(name)
            if (longest := max(map(split.longest, split.examples.sizes.tensors))) > room:
                raise DataError(
                    f"The {name} split has an example of {longest} tokens, and the model has "
                    f"room for {room}. Set data.max_length={room}."
                )

    def _generate(self, ids: Tensor, mask: Tensor, limits: Tensor, first: int) -> Tensor:
        """The ids from position `first` on. Row i ends after `limits[i]`, in any batch."""
        vocab, beam = self.data.target_vocab, self.hparams["beam"]

        def end_at_limit(so_far: Tensor, scores: Tensor) -> Tensor:
            full = (limits <= so_far.shape[1] - first).repeat_interleave(beam)
            only_end = torch.full_like(scores[0], -torch.inf)
            only_end[vocab.end_id] = 0
            return torch.where(full[:, None], only_end, scores)

        generated: Tensor = self.network.generate(
            input_ids=ids,
            attention_mask=mask,
            logits_processor=[end_at_limit],
            max_length=first + int(limits.max()) + 1,
            max_new_tokens=None,
            num_beams=beam,
            do_sample=False,
            pad_token_id=vocab.pad_id,
        )
        return generated[:, first:]


class PretrainedTranslator(PairModel, Pretrained):
    """An encoder-decoder such as T5 or BART. `name` is its Hugging Face name or its folder."""

    network: Any

    def __init__(
        self,
        vocab_sizes: Mapping[str, int],
        name: str = "google-t5/t5-small",
        learning_rate: float = 3e-4,
        warmup_steps: int = 100,
        beam: int = 1,
        length_ratio: float = 2.0,
        length_margin: int = 10,
        bleu_tokenize: str = "13a",
        bleu_lowercase: bool = False,
    ) -> None:
        super().__init__(learning_rate, warmup_steps)
        self.save_hyperparameters()
        self.network = _load("AutoModelForSeq2SeqLM", name, vocab_sizes)

    def summed_loss(self, batch: PairBatch) -> Tensor:
        loss: Tensor = self.network(**batch.as_transformers(), use_cache=False).loss
        return loss * batch.num_tokens

    def generate(self, batch: PairBatch) -> Tensor:
        inputs = batch.as_transformers()
        limits = self.output_limits(batch).clamp(max=self.positions - 1)
        prompt = inputs["input_ids"], inputs["attention_mask"]
        return self._generate(*prompt, limits, first=1)


class PretrainedLanguageModel(CausalModel, Pretrained):
    """A causal model such as GPT-2. `name` is its Hugging Face name or its folder."""

    network: Any

    def __init__(
        self,
        vocab_sizes: Mapping[str, int],
        name: str = "distilbert/distilgpt2",
        learning_rate: float = 5e-5,
        warmup_steps: int = 100,
        beam: int = 1,
        max_new_tokens: int = 50,
    ) -> None:
        super().__init__(learning_rate, warmup_steps)
        self.save_hyperparameters()
        self.network = _load("AutoModelForCausalLM", name, vocab_sizes)

    def summed_loss(self, batch: LanguageModelBatch) -> Tensor:
        # From the logits, because not every architecture's own loss reads `shift_labels`.
        inputs = batch.as_transformers()
        inputs.update(labels=None, use_cache=False)
        targets = inputs.pop("shift_labels").flatten()
        logits = self.network(**inputs).logits.flatten(0, 1).float()
        return nn.functional.cross_entropy(logits, targets, ignore_index=IGNORED, reduction="sum")

    def generate(self, prompts: list[Tensor], lengths: Tensor, limits: Tensor) -> list[str]:
        vocab = self.data.target_vocab
        rows = nn.utils.rnn.pad_sequence(prompts, True, vocab.pad_id, padding_side="left")
        mask = ~mask_padding(rows, lengths, left=True)
        ids = self._generate(rows, mask.long(), limits, first=rows.shape[1])
        return [vocab.decode(row).strip() for row in ids.tolist()]


def _load(auto: str, name: str, vocab_sizes: Mapping[str, int]) -> Any:
    if "/" not in name and not Path(name).is_dir():
        raise DataError(f"{name!r} names no pretrained model. {NAME_IT}")
    loader = getattr(require("transformers"), auto)
    try:
        network = loader.from_pretrained(name, dtype=torch.float32, trust_remote_code=False)
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise DataError(f"The model {name} cannot be loaded by {auto}: {reason}") from error
    if max(vocab_sizes.values()) > network.get_input_embeddings().num_embeddings:
        raise DataError(f"The data's vocabulary is larger than that of {name}. {NAME_IT}")
    return network.train()  # transformers loads it with dropout off
