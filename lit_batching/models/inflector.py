"""The reference LightningModule for inflection."""

from dataclasses import replace
from functools import cached_property
from itertools import cycle
from typing import Any

import pyarrow as pa
import torch
from torch import Tensor

from lit_batching.fields.packing import unpacked
from lit_batching.fields.pairs import PairBatch
from lit_batching.lightning.scoring import score
from lit_batching.models.translator import Translator
from lit_batching.tasks.inflection import InflectionBatch

HIDDEN_SHARE = 0.1
"""Of training rows, those in which one of the lemma's characters may pose as unseen."""


class Inflector(Translator):
    """Writes rows of lemma, form and tags."""

    BATCH = InflectionBatch

    def summed_loss(self, batch: PairBatch) -> Tensor:
        return super().summed_loss(self._hide_characters(batch) if self.training else batch)

    def validation_step(self, batch: PairBatch, batch_idx: int) -> Any:
        super().validation_step(batch, batch_idx)
        score(self, batch, self.inflect(batch, self.data.texts("val", "lemma", batch.index)))

    def predict_step(self, batch: PairBatch, batch_idx: int) -> list[str]:
        split = "test" if self.trainer.testing else "predict"
        lemmas, tags = (self.data.texts(split, name, batch.index) for name in ("lemma", "tags"))
        rows = zip(lemmas, self.inflect(batch, lemmas), tags, strict=True)
        return ["\t".join(row) if row[0] or row[2] else "" for row in rows]

    def inflect(self, batch: PairBatch, lemmas: list[str]) -> list[str]:
        """The form of each row."""
        rows = self.output_ids(batch)
        extras = batch.oov_words or [[]] * len(rows)
        return [self._spell(*row) for row in zip(rows, lemmas, extras, strict=True)]

    def _spell(self, ids: list[int], lemma: str, oov_words: list[str]) -> str:
        """Unknown ids stand for the lemma's unseen characters in turn, or else for the aligned."""
        vocab = self.data.target_vocab
        tokens = [vocab.decode([i], oov_words) for i in ids]
        if vocab.unk_id in ids:
            pieces = vocab.tokenizer(pa.array([lemma]))
            characters = pieces.words.take(pieces.ids).to_pylist()
            known = set(vocab.tokens).intersection(self.data.source_vocab.tokens)
            unseen = cycle([character for character in characters if character not in known])
            for place, i in enumerate(ids):
                if i == vocab.unk_id or i >= len(vocab):
                    carried = next(unseen, "".join(characters[place : place + 1]))
                    tokens[place] = carried if i == vocab.unk_id else tokens[place]
        return "".join(tokens)

    def _hide_characters(self, batch: PairBatch) -> PairBatch:
        """
        Training data has no unseen character, so a model would never learn to carry one over.
        Here one becomes unknown on both sides, if the form has it as often as the lemma.
        """
        assert batch.target_in is not None and batch.target_out is not None
        source, unk = batch.source, self.data.target_vocab.unk_id
        self._as_target = self._as_target.to(source.device)
        spelt = as_target = self._as_target[source]
        outputs = batch.target_out
        if batch.source_packing and batch.target_lengths is not None:
            spelt = unpacked(spelt - unk, batch.source_lengths) + unk
            outputs = unpacked(outputs - unk, batch.target_lengths) + unk
        place = (torch.rand(spelt.shape, device=source.device) * (spelt != unk)).argmax(1, True)
        character = spelt.gather(1, place)
        kept = (spelt == character).sum(1, True) == (outputs == character).sum(1, True)
        chosen = kept & (torch.rand(kept.shape, device=source.device) < HIDDEN_SHARE)
        hidden = character.masked_fill(~chosen | (character == unk), -1)
        in_source, in_target = (
            hidden if packing is None else hidden[packing.owners.clamp(max=len(hidden) - 1), 0]
            for packing in (batch.source_packing, batch.target_packing)
        )
        target_in, target_out = (
            ids.masked_fill(ids == in_target, unk) for ids in (batch.target_in, batch.target_out)
        )
        if (extended := batch.source_extended) is not None:
            extended = extended.masked_fill(extended == in_source, unk)
        return replace(
            batch,
            source=source.masked_fill(as_target == in_source, self.data.source_vocab.unk_id),
            source_extended=extended,
            target_in=target_in,
            target_out=target_out,
        )

    @cached_property
    def _as_target(self) -> Tensor:
        """Each source id's target id: unknown for markers and tags."""
        tokens = [token if len(token) == 1 else None for token in self.data.source_vocab.tokens]
        return torch.from_numpy(self.data.target_vocab.lookup(pa.array(tokens, pa.string())))
