"""The part of `TextDataModule` that carves splits, and never from what a model trained on."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lit_batching.arrays import Array, Ints
from lit_batching.errors import DataError
from lit_batching.formats.databin import DataBin
from lit_batching.loading.datamodule import BudgetDataModule
from lit_batching.loading.examples import B_co
from lit_batching.loading.loader import Loader, TrainLoader
from lit_batching.loading.reading import trained
from lit_batching.loading.reading.alike import merged, ties
from lit_batching.loading.reading.carve import carve, repeated, row_hashes
from lit_batching.loading.reading.corpus import Corpus
from lit_batching.loading.reading.trained import Training
from lit_batching.loading.vocabularies import Vocabularies
from lit_batching.store.cache import Cache, digest
from lit_batching.text.sentence_piece import Untrained
from lit_batching.text.subwords import Subwords

log = logging.getLogger("lit_batching")


@dataclass(kw_only=True, eq=False, repr=False)
class Carving(BudgetDataModule[Corpus, B_co], Vocabularies):
    """A model's history comes with its checkpoint, or on the model that a Trainer has fitted."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._history: list[Training] = []
        self._carving: dict[str, Any] | None = None  # of the checkpoint's own run
        self._held_out: dict[str, Ints] = {}
        self._own: Training | None = None

    def groups(self, corpus: Corpus) -> Array:
        """Rows with equal values here are never carved apart. By default, equal sources."""
        rows = next(iter(corpus.tokens.values())).rows
        hashes = corpus.derived("hashes", lambda: ({"hashes": part} for part in row_hashes(rows)))
        return hashes.arrays.get("hashes", np.empty(0, np.uint64))

    def train_dataloader(self) -> TrainLoader[B_co]:
        self._follow_model()
        loader = super().train_dataloader()
        if (trainer := self.running_trainer()) and trainer.state.fn == "fit":
            self._tell_model(self._with_own())
        return loader

    def state_dict(self) -> dict[str, Any]:
        history, carving = self._with_own(), self._carving
        if own := self._own:
            carving = {"content": own.content, "sizes": own.sizes, "seed": own.seed}
            carving = carving if own.sizes else None
        return super().state_dict() | {"carving": carving} | trained.history_state(history)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._history, self._carving = trained.history_in(state_dict), state_dict.get("carving")
        self._tell_model(self._history)
        if self.carved:
            self.forget()

    def forget(self) -> None:
        super().forget()
        self._held_out, self._own = {}, None

    def _loader(self, name: str) -> Loader[B_co]:
        self._follow_model()
        return super()._loader(name)

    def _follow_model(self) -> None:
        """Not at `setup`, after which a checkpoint may yet replace the model's weights."""
        trainer = self.running_trainer()
        theirs = getattr(trainer and trainer.lightning_module, trained.ON_MODEL, [])
        if any(one != self._own and one not in self._history for one in theirs):
            self._history = trained.joined(self._history, theirs)
            if self.carved:
                self.forget()

    def _tell_model(self, history: list[Training]) -> None:
        if trainer := self.running_trainer():
            setattr(trainer.lightning_module, trained.ON_MODEL, history)

    def _with_own(self) -> list[Training]:
        if self._own is None and (train := self._inputs.get("train")) is not None:
            carving = self._held_out, self.carved, self.split_seed
            self._own = Training.of(train, self._content(train), *carving)
        return trained.joined(self._history, [self._own] if self._own else [])

    def _ever_held_out(self, split: str) -> bool:
        return any(split in training.sizes for training in self._history)

    def _content(self, whole: Corpus) -> str:
        """Equal where row numbers mean the same."""
        return digest(whole.content, len(whole))

    def _ends(self, whole: Corpus) -> Ints:
        """Where each of its corpora ends."""
        return np.array([len(whole)])

    def _carve(self, whole: Corpus) -> dict[str, Ints]:
        content, trusting = self._content(whole), self.on_changed_data == "next_epoch"
        moved = self._carving and self._carving["content"] not in (content, whole.content)
        if moved and not trusting:
            raise DataError(
                "The checkpoint's splits were carved from other data, so carving now could hold "
                "out examples that it trained on. Restore that data, or name the splits with "
                "`val` and `test`. If this is another corpus, set on_changed_data=next_epoch."
            )
        self._history = history = [self._completed(one, whole) for one in self._history]
        self._own = None
        if same := [one for one in history if one.content == content]:
            self._check_sizes(same[-1])
            held_out, self._own = repeated(same[-1], history, whole, trusting), same[-1]
        else:
            barred = {
                split: trained.barred_rows(history, whole, content, split, trusting)
                for split in (self.carved if history else ())
            }
            words = self._in_words(whole, prefixed=False)
            groups = merged(self.groups(words), ties(words, self._ends(whole)))
            held_out = carve(groups, self.carved, self.split_seed, barred)
        self._held_out = held_out
        return held_out

    def _completed(self, training: Training, whole: Corpus) -> Training:
        """Version 1 recorded no rows. They are found again by its rule, which has no ties."""
        if training.rows is not None or training.content != whole.content:
            return training
        groups = self.groups(self._in_words(whole, prefixed=True))
        held_out = carve(groups, training.sizes, training.seed)
        return Training.of(whole, self._content(whole), held_out, training.sizes, training.seed)

    def _check_sizes(self, training: Training) -> None:
        for split in self.carved:
            if split not in training.sizes:
                raise trained.leak(split)
        if self.carved.items() - training.sizes.items() or self.split_seed != training.seed:
            log.warning(
                "The model's own splits are kept, which were carved with %s and split_seed=%d.",
                ", ".join(f"{split}_size={size}" for split, size in training.sizes.items()),
                training.seed,
            )

    def _in_words(self, whole: Corpus, prefixed: bool) -> Corpus:
        """So that the splits never depend on a subword model."""
        if isinstance(whole.readers[0], DataBin):
            return whole
        text, tokenizers = self.text_tokenizer, dict(whole.tokenizers)
        words = Untrained(lowercase=text.lowercase, normalize=text.normalize)
        for name, kind in whole.tokenizers.items():
            prefix = kind.prefix if prefixed else ""
            tokenizers[name] = replace(words if isinstance(kind, Subwords) else kind, prefix=prefix)
        if tokenizers == whole.tokenizers:
            return whole
        return Corpus("train", whole.readers, tokenizers, Cache(self.cache_dir))
