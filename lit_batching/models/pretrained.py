"""Fine-tuning Hugging Face models, with the reference models' exact losses and scores."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from lit_batching.errors import DataError
from lit_batching.extras import require
from lit_batching.fields.batch import mask_padding
from lit_batching.fields.for_transformers import IGNORED, causal_inputs
from lit_batching.fields.pairs import PairBatch
from lit_batching.lightning.leaks import keeps_documents_apart
from lit_batching.models.causal_model import CausalModel
from lit_batching.models.checked import CheckedModel
from lit_batching.models.pair_model import PairModel
from lit_batching.tasks.lm import LanguageModelBatch
from lit_batching.text.sentence_piece import KINDS
from lit_batching.text.subwords import Subwords

log = logging.getLogger("lit_batching")

NAME_IT = "Set data.tokenizer to the model's name, such as google-t5/t5-small, or to its folder."


class FromHub(CheckedModel):
    network: Any

    @property
    def positions(self) -> int:
        """The longest sequence that the model takes. T5's relative positions set no limit."""
        return getattr(self.network.config, "max_position_embeddings", None) or 1 << 30

    def check_splits(self, *names: str) -> None:
        super().check_splits(*names)
        new_tokens = self.hparams.get("max_new_tokens", 0) if names[0] == "predict" else 0
        data, room = self.data, self.positions - new_tokens
        if not isinstance(data.text_tokenizer, Subwords) or data.tokenizer in KINDS:
            raise DataError(f"A pretrained model needs its own tokenizer. {NAME_IT}")
        for name in filter(data.feed.has, names):
            split = data.feed.split(name)
            if (longest := split.longest()) > room:
                raise DataError(
                    f"The {name} split has an example of {longest} tokens, and the model has "
                    f"room for {room}. Set data.max_length={room}."
                )

    def _generate(
        self, ids: Tensor, mask: Tensor, limits: Tensor, first: int, **options: Any
    ) -> Tensor:
        """The ids from position `first` on. Row i ends after `limits[i]`, in any batch."""
        vocab, beam = self.data.target_vocab, self.hparams["beam"]
        own = self.network.generation_config.eos_token_id
        ends = sorted({vocab.end_id, *([own] if isinstance(own, int) else own or ())})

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
            num_return_sequences=1,
            return_dict_in_generate=False,
            pad_token_id=vocab.pad_id,
            eos_token_id=ends,
            **options,
        )[:, first:]
        return generated.masked_fill(torch.isin(generated, ids.new_tensor(ends)), vocab.end_id)


class PretrainedTranslator(PairModel, FromHub):
    """An encoder-decoder such as T5 or BART. `name` is its Hugging Face name or its folder."""

    network: Any

    def __init__(
        self,
        vocab_sizes: Mapping[str, int],
        name: str = "google-t5/t5-small",
        learning_rate: float = 3e-4,
        warmup_steps: int = 100,
        beam: int = 1,
        length_ratio: float | None = None,
        length_margin: int | None = None,
        bleu_tokenize: str | None = None,
        bleu_lowercase: bool = False,
    ) -> None:
        super().__init__(learning_rate, warmup_steps)
        self.save_hyperparameters()
        self.check_options()
        self.sizes_of(vocab_sizes, "target")
        self.network = _load("AutoModelForSeq2SeqLM", name, vocab_sizes)

    def check_batch(self, batch: PairBatch) -> None:
        batch.as_transformers()
        if batch.left_pad_source and hasattr(self.network.config, "max_position_embeddings"):
            raise DataError("Left padding would shift this model's positions. Leave it off.")

    def summed_loss(self, batch: PairBatch) -> Tensor:
        loss: Tensor = self.network(**batch.as_transformers(), use_cache=False).loss
        return loss * batch.num_tokens

    def output_limits(self, batch: PairBatch) -> Tensor:
        return super().output_limits(batch).clamp(max=self.positions - len(self._opening()))

    def generate(self, batch: PairBatch) -> Tensor:
        inputs, opening = batch.as_transformers(), self._opening()
        ids, mask = inputs["input_ids"], inputs["attention_mask"]
        options = {
            "decoder_start_token_id": opening[0],
            "decoder_input_ids": ids.new_tensor(opening).repeat(len(ids), 1),
        }
        for name in ("min_length", "min_new_tokens"):
            if (getattr(self.network.generation_config, name) or 0) > self.target_lengths.median:
                options[name] = 0  # it was set for longer targets than these
        return self._generate(ids, mask, self.output_limits(batch), len(opening), **options)

    def _opening(self) -> list[int]:
        """What the decoder reads before the text in training: its start, and any language tag."""
        vocab, network = self.data.target_vocab, self.network
        opening, closing = vocab.tokenizer.template("target") or ((), ())
        if hasattr(network, "prepare_decoder_input_ids_from_labels"):  # mBART's is the last label
            labels = torch.tensor([[*opening, *(closing or [vocab.end_id])]])
            return [int(network.prepare_decoder_input_ids_from_labels(labels)[0, 0]), *opening]
        start = network.generation_config.decoder_start_token_id
        return [network.generation_config.bos_token_id if start is None else start, *opening]


class PretrainedLanguageModel(CausalModel, FromHub):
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
        self.check_options()
        self.sizes_of(vocab_sizes, "target")
        self.network = _load("AutoModelForCausalLM", name, vocab_sizes)
        self._told_of_padding = False

    def check_batch(self, batch: LanguageModelBatch) -> None:
        if self.data.task.position_offset:
            raise DataError("A pretrained model's positions are its own. Remove position_offset.")

    def summed_loss(self, batch: LanguageModelBatch) -> Tensor:
        if not (packing := batch.target_packing) or keeps_documents_apart(self.network):
            inputs = causal_inputs(batch.target_in, batch.target_out, batch.target_mask, packing)
            return self._summed_loss(inputs)
        if not self._told_of_padding and self.global_rank == 0:
            kind, self._told_of_padding = type(self.network).__name__, True
            log.info("%s would let packed documents see each other, so they are padded.", kind)
        return torch.stack(list(map(self._summed_loss, _as_rows(batch)))).sum()

    def _summed_loss(self, inputs: dict[str, Any]) -> Tensor:
        # From the logits, because not every architecture's own loss reads `shift_labels`.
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


def _as_rows(pack: LanguageModelBatch) -> Iterator[dict[str, Any]]:
    """A pack's documents, padded in groups of like length so that they stay near the budget."""
    lengths = pack.target_lengths[pack.target_lengths > 0]
    starts, octaves = lengths.cumsum(0) - lengths, lengths.clamp(min=16).log2().ceil()
    for octave in sorted(set(octaves.tolist())):
        rows = octaves == octave
        columns = torch.arange(int(lengths[rows].max()))
        places = (starts[rows, None] + columns).clamp(max=len(pack.target_in) - 1)
        inputs, targets = pack.target_in[places], pack.target_out[places]
        yield causal_inputs(inputs, targets, mask_padding(inputs, lengths[rows]))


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
