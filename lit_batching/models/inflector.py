"""The reference LightningModule for inflection."""

from dataclasses import replace
from functools import cached_property
from itertools import cycle
from statistics import fmean
from typing import Any

import pyarrow as pa
import torch
from rapidfuzz.distance import Levenshtein
from torch import Tensor

from lit_batching.loading.results import log_mean
from lit_batching.models.translator import Translator
from lit_batching.tasks.inflection.pairs import InflectionBatch
from lit_batching.tasks.pairs.batch import PairBatch

HIDDEN_SHARE = 0.1
"""Of training rows, those in which one of the lemma's characters may pose as unseen."""


class Inflector(Translator):
    """Writes rows of lemma, form and tags, and scores the forms as the shared task does."""

    BATCH = InflectionBatch
    SCORES_BLEU = False

    def summed_loss(self, batch: PairBatch) -> Tensor:
        return super().summed_loss(self._hide_characters(batch) if self.training else batch)

    def validation_step(self, batch: PairBatch, batch_idx: int) -> Any:
        super().validation_step(batch, batch_idx)
        references = self.data.texts("val", "target", batch.index)
        forms = self.inflect(batch, self.data.texts("val", "lemma", batch.index))
        right = sum(map(str.__eq__, forms, references))
        log_mean(self, "val/accuracy", right, len(forms), prog_bar=True)

    def predict_step(self, batch: PairBatch, batch_idx: int) -> list[str]:
        split = "test" if self.trainer.testing else "predict"
        lemmas, tags = (self.data.texts(split, name, batch.index) for name in ("lemma", "tags"))
        rows = zip(lemmas, self.inflect(batch, lemmas), tags, strict=True)
        return ["\t".join(row) if row[0] or row[2] else "" for row in rows]

    def scores(self, hypotheses: list[str], references: list[str]) -> dict[str, float]:
        forms = [row.split("\t")[1] if row else "" for row in hypotheses]
        distances = list(map(Levenshtein.distance, forms, references))
        return {"accuracy": distances.count(0) / len(distances), "levenshtein": fmean(distances)}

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
        spelt = self._as_target[source]
        place = (torch.rand(source.shape, device=source.device) * (spelt != unk)).argmax(1, True)
        character = spelt.gather(1, place)
        kept = (spelt == character).sum(1, True) == (batch.target_out == character).sum(1, True)
        chosen = kept & (torch.rand(kept.shape, device=source.device) < HIDDEN_SHARE)
        hidden = character.masked_fill(~chosen | (character == unk), -1)
        target_in, target_out, extended = (
            None if ids is None else ids.masked_fill(ids == hidden, unk)
            for ids in (batch.target_in, batch.target_out, batch.source_extended)
        )
        return replace(
            batch,
            source=source.masked_fill(spelt == hidden, self.data.source_vocab.unk_id),
            source_extended=extended,
            target_in=target_in,
            target_out=target_out,
        )

    @cached_property
    def _as_target(self) -> Tensor:
        """Each source id's target id: unknown for markers and tags."""
        tokens = [token if len(token) == 1 else None for token in self.data.source_vocab.tokens]
        return torch.from_numpy(self.data.target_vocab.lookup(pa.array(tokens, pa.string())))
