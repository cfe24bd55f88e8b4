"""The base of the DataModules that read text files. A subclass is a task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from lit_batching.corpus import trained
from lit_batching.corpus.catalog import Catalog
from lit_batching.corpus.corpora import Corpora
from lit_batching.corpus.finding import mixes
from lit_batching.corpus.id_columns import as_text
from lit_batching.corpus.options import sizes_to_carve
from lit_batching.corpus.task import Task
from lit_batching.corpus.tokenizing import log_special_tokens
from lit_batching.errors import DataError
from lit_batching.feed.feed import Supply
from lit_batching.feed.options import BatchingOptions
from lit_batching.fields.batch import Batch
from lit_batching.fields.collator import Collator
from lit_batching.fields.examples import B_co, Examples, Limits
from lit_batching.fields.field import Field
from lit_batching.fields.pairs import PairBatch, PairLayout
from lit_batching.lightning.datamodule import BudgetDataModule
from lit_batching.lightning.trainer import running
from lit_batching.options import value_for
from lit_batching.scoring.outputs import Outputs, Scores
from lit_batching.store.cache import digest
from lit_batching.text.tokenizers import Tokenizer
from lit_batching.text.vocab import Vocab


@dataclass(kw_only=True, eq=False, repr=False)
class TextDataModule(BudgetDataModule[B_co], Task):
    """A task declares its `table_columns`, `tokenizers`, `fields`, `BATCH` and `scores`."""

    BATCH: ClassVar[type[Batch]] = PairBatch
    SCORES_BLEU: ClassVar[bool] = True
    """Whether `scores` takes its options."""
    _LOADED = frozenset({"feed", "_catalog"})

    def fields(self, corpus: Corpora) -> Sequence[Field]:
        """What a batch is made of. Those whose column a split lacks are left out."""
        return PairLayout().fields()

    def examples(self, corpus: Corpora, limits: Limits) -> Examples[B_co]:
        collator: Collator[Any] = Collator(self, corpus, limits, self.fields(corpus), self.BATCH)
        return collator.examples()

    def scores(self, outputs: Outputs, **options: Any) -> Scores:
        """Of a model's text against the references."""
        return outputs.bleu(**options)

    @property
    def task(self) -> Any:
        """This DataModule with the options in force, which a checkpoint or the data may decide."""
        return self._catalog.task

    @property
    def text_tokenizer(self) -> Tokenizer:
        """Loaded or trained on first use, unless a checkpoint has brought one."""
        return self._catalog.tokenizer

    @property
    def vocabs(self) -> dict[str, Vocab]:
        return self._catalog.vocabs

    @property
    def source_vocab(self) -> Vocab:
        return self._vocab("source")

    @property
    def target_vocab(self) -> Vocab:
        return self._vocab("target")

    def texts(self, split: str, column: str, index: Any) -> list[Any]:
        """The raw, uncut text of the rows in `index`, such as a batch's."""
        corpus = self.feed.input(split)
        column = self.task._raw_column(corpus, column)
        if column not in corpus.names:
            raise DataError(f"The {split} split has no {column}. Give it one, or only predict.")
        rows = np.array(index.tolist() if hasattr(index, "tolist") else index, np.int64)
        # Filler gets some text, as it has some ids.
        return as_text(corpus, column, corpus.text(column, rows.clip(min=0)), lambda: self.vocabs)

    def references(self, split: str) -> list[list[str]]:
        """Every acceptable output of each example that a split serves, uncut and in input order."""
        view = self.task.view(self.feed.input(split), {})
        if not view.has("target"):
            raise DataError(f"The {split} split has no target, and so no references.")
        return list(view.references(np.flatnonzero(self.feed.split(split).keep)))

    def state_dict(self) -> dict[str, Any]:
        cuts = value_for("predict", self.feed.options.overlong) == "truncate"
        remembered = (*self.REMEMBERED, *("max_length", "overlong") * cuts)
        return super().state_dict() | self._catalog.state(remembered)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._tell_model(self._known.history)

    @cached_property
    def _catalog(self) -> Catalog:
        return Catalog(self, self._known, self.on_changed_data == "next_epoch")

    @property
    def corpus_names(self) -> list[str]:
        return list(self._catalog.corpora) if mixes(self.task) else []

    def _options(self) -> BatchingOptions:
        options: BatchingOptions = self.task._with_limits()
        return options

    def _with_limits(self) -> BatchingOptions:
        """A task's own defaults for `max_length` and `overlong` go in here."""
        return self

    def _raw_column(self, corpus: Corpora, column: str) -> str:
        return "references" if column == "target" and "references" in corpus.names else column

    def _supply(self) -> Supply[B_co]:
        catalog = self._catalog
        return Supply(catalog.input, self._examples, catalog.missing, self._facts)

    def _examples(self, corpus: Corpora, limits: Limits) -> Examples[B_co]:
        examples: Examples[B_co] = self.task.examples(corpus, limits)
        if not examples.sizes.flat:
            self._refuse("These batches are collated by hand, and padded.", "pack")
        if not limits:
            log_special_tokens(corpus)
        return examples

    def _facts(self) -> dict[str, object]:
        vocabs = {f"the {name} vocabulary": digest(v.state()) for name, v in self.vocabs.items()}
        return {"tokenizer": repr(self.text_tokenizer), **vocabs}

    def _vocab(self, name: str) -> Vocab:
        if name not in (vocabs := self.vocabs):
            raise DataError(f"There is no {name} vocabulary, only: {', '.join(vocabs) or 'none'}.")
        return vocabs[name]

    def _scores_of(
        self, split: str, answers: Mapping[tuple[int, int], str], options: Mapping[str, Any]
    ) -> Scores:
        """Overall and, in a mixture, for each corpus. A split with no references has none."""
        task, view = self.task, self.task.view(self.feed.input(split), {})
        if not view.has("target"):
            return {}
        rows, parts = np.array(list(answers)).T
        corpora = self._catalog.corpora
        files = "train" if split in sizes_to_carve(task) else split
        languages = {name: str(corpus.columns(files)[1]) for name, corpus in corpora.items()}
        shared = set(languages.values())
        language = shared.pop() if len(shared) == 1 else ""
        outputs = Outputs(task, view, view.find(rows, parts), list(answers.values()), language)
        scores = dict(task.scores(outputs, **options))
        for number, name in enumerate(self.corpus_names):
            if len(own := np.flatnonzero(view.corpus.mixture.corpus_of(rows) == number)):
                found = task.scores(outputs.select(own, languages[name]), **options)
                scores |= {f"{k}/{name}": v for k, v in found.items() if not isinstance(v, str)}
        return scores

    def _load(self, name: str | None) -> None:
        """A model's history comes with its checkpoint, or on it if a Trainer has fitted it."""
        trainer = running(self.trainer)
        theirs = getattr(trainer and trainer.lightning_module, trained.ON_MODEL, [])
        ours = self._catalog.history if "train" in self._catalog.inputs else self._known.history
        if any(one not in ours and one not in self._known.history for one in theirs):
            self._know(replace(self._known, history=trained.joined(self._known.history, theirs)))
        super()._load(name)
        if name and trainer:
            self.feed.split(name).examples.prepare()
        if name == "train" and trainer and trainer.state.fn == "fit":
            self._tell_model(self._catalog.history)

    def _tell_model(self, history: Sequence[trained.Training]) -> None:
        if trainer := running(self.trainer):
            setattr(trainer.lightning_module, trained.ON_MODEL, history)
