"""Inflection's batches: pairs whose tags are never copied, at fixed widths on request."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pyarrow.compute as pc
from torch import Tensor, from_numpy

from lit_batching.arrays import Ints
from lit_batching.loading.examples import Examples, Limits
from lit_batching.loading.reading.corpus import Corpus
from lit_batching.loading.reading.tokens import Tokens
from lit_batching.loading.text_datamodule import TextDataModule
from lit_batching.plan.sizes import Sizes
from lit_batching.tasks.pairs.batch import PairBatch
from lit_batching.tasks.pairs.examples import PairLayout, Pairs

TENSORS = {"source": ("source", "source_extended"), "target": ("target_in", "target_out")}


@dataclass(kw_only=True)
class InflectionBatch(PairBatch):
    """`source` is start + the lemma's characters + tags + end."""

    @property
    def memory_mask(self) -> Tensor:
        """`nn.Transformer`'s `memory_key_padding_mask`, which is the source's."""
        return self.source_mask


class InflectionPairs(Pairs):
    """`widths` are those of the sides that do not follow the batch."""

    def __init__(
        self,
        data: TextDataModule[Any],
        corpus: Corpus,
        limits: Limits,
        copy: bool,
        widths: Mapping[str, int],
    ) -> None:
        super().__init__(data, corpus, limits, PairLayout(source_start=True, copy=copy))
        self.widths = widths

    def examples(self) -> Examples[InflectionBatch]:
        # The budget pays for the padding, and an overlong example still shows its own length.
        sizes = {
            side: np.maximum(lengths, self.widths.get(side, 0), dtype=np.int32)
            for side, lengths in self.lengths.items()
        }
        no_lemma = self.corpus.numbers["lemma_length"].flat(slice(None)) == 0
        unusable = {"empty": self.empty | no_lemma}
        pairs = replace(super().examples(), sizes=Sizes(sizes), unusable=unusable)
        return cast(Examples[InflectionBatch], pairs)

    def collate(self, rows: Ints) -> InflectionBatch:
        fields = vars(super().collate(rows))
        for side, width in self.widths.items():
            for name in TENSORS[side]:
                if (ids := fields.get(name)) is not None:
                    vocab = self.data.source_vocab if name == "source" else self.data.target_vocab
                    wide = np.full((len(rows), width), vocab.pad_id, np.int64)
                    wide[:, : ids.shape[1]] = ids.numpy()
                    fields[name] = from_numpy(wide)
        return InflectionBatch(**fields)

    def copyable(self) -> Tokens:
        source = self.view.source
        characters = pc.if_else(pc.equal(pc.utf8_length(source.words), 1), source.words, None)
        return Tokens(source.rows, characters, source.counts)
