"""What turns a task's DataModule into one over several corpora."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from torch import from_numpy

from lit_batching.arrays import Ints, offsets_of
from lit_batching.errors import DataError, check_choice
from lit_batching.formats.chain import chained
from lit_batching.formats.databin import DataBin
from lit_batching.formats.reader import Reader
from lit_batching.loading.by_corpus import CorpusMeans
from lit_batching.loading.examples import B_co, Examples
from lit_batching.loading.options import SPLITS
from lit_batching.loading.ranks import Placement
from lit_batching.loading.reading.corpus import Corpus
from lit_batching.loading.text_datamodule import TextDataModule
from lit_batching.loading.trainer import attach
from lit_batching.plan.mix import Mix
from lit_batching.plan.mixed import MixedPlanner, SeparatePlanner
from lit_batching.plan.progress import Plan
from lit_batching.store.cache import Cache, digest
from lit_batching.tasks.mixture.options import MixtureOptions


class Corpora(Corpus):
    """Corpora end to end, so that a batch of several is still one gather."""

    def __init__(self, split: str, data: "Mixture[Any]", parts: Mapping[str, Sequence[Reader]]):
        readers = chained(parts)
        super().__init__(split, readers, data.tokenizers_of(readers), Cache(data.cache_dir))
        shards = [len(parts[name][0].files) if name in parts else 0 for name in data.corpus_names]
        self.ends: Ints = offsets_of(self._file_rows)[np.cumsum(shards)]
        self.rows_content = digest(self.content, data.corpus_names, self.ends.tolist())
        """Unlike `content`, the same under any shares."""
        shares = data.weights, float(data.temperature), data.upsample, data.epoch_size
        self.content = digest(self.content, data.corpus_names, self.ends.tolist(), shares)

    def corpus_of(self, rows: Ints) -> Ints:
        return self.ends.searchsorted(rows, "right")


@dataclass(kw_only=True, eq=False, repr=False)
class Mixture(TextDataModule[B_co], MixtureOptions):
    """Goes before a task among a class's bases. The class passes its examples to `with_corpus`."""

    @property
    def corpus_names(self) -> list[str]:
        """In the order in which `batch.index` counts their rows, and `batch.corpus` them."""
        return list(self._corpora)

    def setup(self, stage: str | None = None) -> None:
        super().setup(stage)
        if trainer := self.running_trainer():
            attach(CorpusMeans(self.corpus_names), trainer)

    def with_corpus(self, examples: Examples[B_co], corpus: Corpus) -> Examples[B_co]:
        assert isinstance(corpus, Corpora)

        def collate(rows: Ints) -> B_co:
            batch = examples.collate(rows)
            index = rows if examples.rows is None else examples.rows[rows]
            batch.corpus = from_numpy(corpus.corpus_of(index))
            return batch

        return replace(examples, collate=collate)

    def shares(self) -> dict[str, float]:
        """Each corpus's share of the examples in a training epoch."""
        mix = self._mix()
        return {name: n / len(mix) for name, n in zip(self.corpus_names, mix.quotas, strict=True)}

    def planner(self, name: str, place: Placement) -> Plan:
        if name == "predict":
            return super().planner(name, place)
        sizes, recipe = self.split(name).examples.sizes, self.recipe(name, place)
        if name != "train":
            return SeparatePlanner(sizes, self._examples_by_corpus(name), recipe)
        if len(mix := self._mix()) < recipe.group:
            raise DataError(f"An epoch of {len(mix)} examples fills no update. Raise epoch_size.")
        return MixedPlanner(sizes, mix, recipe)

    def load(self, names: Sequence[str]) -> None:
        super().load(names)
        if "train" in names and self.input("train") is not None:
            self._mix()  # mistakes in the shares should not wait for the first batch

    def readers(self, split: str) -> list[Reader]:
        return chained(self._parts(split))

    def names_of(self, side: str) -> list[str | None]:
        return [options.get(side, getattr(self, side)) for options in self._corpora.values()]

    def vocab_beside_data(self, name: str) -> Path | None:
        """Data-bins share a dictionary. One beside raw text would suit its own corpus alone."""
        inputs = (corpus for split in SPLITS if (corpus := self.input(split)) is not None)
        reader = next((r for corpus in inputs for r in corpus.readers if name in r.names), None)
        return reader.dictionary if isinstance(reader, DataBin) else None

    def missing(self, name: str) -> DataError:
        if self._corpora:
            return DataError(f"No corpus has a {name} split. Check each one's path and columns.")
        return DataError("No corpora were given. Set `corpora`, or `path` to a folder of folders.")

    @cached_property
    def _corpora(self) -> dict[str, dict[str, Any]]:
        given: Mapping[str, Any] = self.corpora or {}
        if not given and self.path is not None and (root := self.local(self.path)).is_dir():
            folders = (item for item in sorted(root.iterdir()) if item.is_dir())
            given = {item.name: item for item in folders if not item.name.startswith((".", "__"))}
        if not given and self.predict is not None:  # a checkpoint and an input are enough
            given = {self.predict_corpus or "predict": {}}
        return {str(name): self.own_options(name, options) for name, options in given.items()}

    def _corpus(self, split: str) -> Corpus | None:
        return Corpora(split, self, parts) if (parts := self._parts(split)) else None

    def _content(self, whole: Corpus) -> str:
        assert isinstance(whole, Corpora)
        return whole.rows_content

    def _ends(self, whole: Corpus) -> Ints:
        assert isinstance(whole, Corpora)
        return whole.ends

    def _parts(self, split: str) -> dict[str, list[Reader]]:
        names = self.corpus_names
        if split == "predict" and names:
            names = [self.predict_corpus or names[0]]
            check_choice("predict_corpus", names[0], self.corpus_names)
        parts = {name: found for name in names if (found := self._readers_of(name, split))}
        for name in names if split == "train" and parts else ():
            unused = 0 in ((self.weights or {}).get(name), (self.upsample or {}).get(name))
            if name not in parts and not unused:
                raise DataError(
                    f"The corpus {name} has no train split. Check its path and columns, or keep it "
                    f"for evaluation alone with upsample={{{name}: 0}} or a weight of 0."
                )
        return parts

    def _readers_of(self, name: str, split: str) -> list[Reader]:
        """The task finds them, as if this corpus's options were the DataModule's."""
        alone, options = copy.copy(self), self._corpora[name]
        vars(alone).update(options)
        readers = super(Mixture, alone).readers(split)
        options |= {"source": alone.source, "target": alone.target}  # perhaps inferred just now
        return readers

    def _examples_by_corpus(self, name: str) -> list[Ints]:
        split = self.split(name)
        assert isinstance(split.input, Corpora)
        kept = np.flatnonzero(split.keep)
        return np.split(kept, split.index(kept).searchsorted(split.input.ends[:-1]))

    def _mix(self) -> Mix:
        members = self._examples_by_corpus("train")
        return Mix(members, self.quotas(self.corpus_names, list(map(len, members))).tolist())
