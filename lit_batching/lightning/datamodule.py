"""The base of every DataModule: Lightning's hooks, over a feed."""

import logging
import sys
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import FrozenInstanceError, dataclass, replace
from functools import cached_property
from typing import Any, Generic

from lit_batching.corpus.known import FORMAT_VERSION, Known
from lit_batching.errors import DataError, check_choice
from lit_batching.feed.feed import Feed, Supply
from lit_batching.feed.options import BatchingOptions
from lit_batching.feed.ranks import Placement
from lit_batching.fields.examples import B_co
from lit_batching.lightning import budgeting
from lit_batching.lightning.loaders import EvaluationLoader, FitLoader
from lit_batching.lightning.namespaces import DataModule
from lit_batching.lightning.resume import ExactResume
from lit_batching.lightning.scoring import EpochResults
from lit_batching.lightning.termination import AgreedStop
from lit_batching.lightning.trainer import attach, placement_in, running
from lit_batching.lightning.uneven import UnevenShares
from lit_batching.options import SPLITS
from lit_batching.report.report import Report, make_report

log = logging.getLogger("lit_batching")

SPLITS_OF_STAGE = {
    "fit": ("train", "val"),
    "validate": ("val",),
    "test": ("test",),
    "predict": ("predict",),
    None: SPLITS,
}


@dataclass(kw_only=True, eq=False, repr=False)
class BudgetDataModule(BatchingOptions, DataModule, ABC, Generic[B_co]):
    """Beyond its options it has only `_known`. Whatever else it holds follows from the two."""

    def __post_init__(self) -> None:
        DataModule.__init__(self)
        super().__post_init__()
        self.allow_zero_length_dataloader_with_multiple_devices = True  # short prediction files
        self._known = Known()
        self._unchecked: tuple[str, ...] = ()

    @abstractmethod
    def _supply(self) -> Supply[B_co]: ...

    def _options(self) -> BatchingOptions:
        """Those in force."""
        return self

    @cached_property
    def feed(self) -> Feed[B_co]:
        known = self._known
        return Feed(self._options(), self._supply(), known.found_budget, known.length_limits)

    def prepare_data(self) -> None:
        """Build the cache. Errors wait for the loaders, which raise them on every rank."""
        trainer = running(self.trainer)
        for name in SPLITS_OF_STAGE[trainer.state.fn if trainer else None]:
            with suppress(DataError):
                self._supply().input(name)

    def setup(self, stage: str | None = None) -> None:
        """Under a Trainer the data waits for the first loader, since a checkpoint may yet come."""
        check_choice("stage", stage, SPLITS_OF_STAGE)
        if (trainer := running(self.trainer)) is None:
            self.feed.load(SPLITS_OF_STAGE[stage], self._placement())
            return
        place, self._unchecked = self._placement(), SPLITS_OF_STAGE[stage]
        budgeting.check_trainer(self, place, trainer)
        attach(EpochResults(self), trainer)
        if trainer.world_size > 1:
            attach(AgreedStop(), trainer)
            attach(UnevenShares(), trainer)
        if stage == "fit":
            attach(ExactResume(self, trainer), trainer)
            unread = Feed(self, self._supply(), self._known.found_budget)
            budgeting.settle_accumulation(unread, place.ranks, trainer)

    def train_dataloader(self) -> FitLoader[B_co]:
        self._load("train")
        if self.feed.is_undecided:
            raise DataError("max_tokens=auto needs a Trainer. Without one, call find_max_tokens.")
        return FitLoader(self)

    def val_dataloader(self) -> EvaluationLoader[B_co] | list[EvaluationLoader[B_co]]:
        self._load(None)
        return self._loader("val") if self.feed.has("val") else []

    def test_dataloader(self) -> EvaluationLoader[B_co]:
        return self._loader("test")

    def predict_dataloader(self) -> EvaluationLoader[B_co]:
        return self._loader("predict")

    @property
    @abstractmethod
    def corpus_names(self) -> list[str]:
        """In the order in which `batch.index` counts their rows, and `batch.corpus` them."""

    def shares(self) -> dict[str, float]:
        """Each corpus's share of the examples in a training epoch."""
        if (mix := self.feed.split("train").mix) is None:
            raise DataError("Only a mixture has shares. Set `corpora`.")
        return {name: n / len(mix) for name, n in zip(self.corpus_names, mix.quotas, strict=True)}

    def report(self, **options: Any) -> Report:
        """What an epoch holds and wastes. The options are those of `make_report`."""
        return make_report(self.feed, self._placement(), **options)

    def state_dict(self) -> dict[str, Any]:
        budget = {"length_limits": self.feed.length_limits, "found_budget": self.feed.found_budget}
        return {"version": FORMAT_VERSION, **budget}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        known, trainer = Known.restored(state_dict), running(self.trainer)
        resumes = trainer is None or trainer.state.fn == "fit"  # only then do its limits bind
        self._know(known if resumes else replace(known, length_limits=None))

    def __setattr__(self, name: str, value: object) -> None:
        """Options are frozen from the first use on. Lightning's Tuner alone starts afresh."""
        if name in self.__dataclass_fields__ and not self._LOADED.isdisjoint(vars(self)):
            if sys._getframe(1).f_code.co_name != "lightning_setattr":
                raise FrozenInstanceError(f"Options are frozen. Make a new DataModule with {name}.")
            self._forget()
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        """Without what was loaded: a spawned process maps the cache again."""
        return {k: v for k, v in vars(self).items() if k not in self._LOADED} | {"trainer": None}

    def __str__(self) -> str:
        return type(self).__name__

    _LOADED = frozenset({"feed"})

    def _know(self, known: Known) -> None:
        self._known = known
        self._forget()

    def _forget(self) -> None:
        for name in self._LOADED:
            vars(self).pop(name, None)

    def _placement(self) -> Placement:
        if trainer := running(self.trainer):
            return placement_in(trainer, self.accumulate_grad_batches)
        return self.feed.placement()

    def _loader(self, name: str) -> EvaluationLoader[B_co]:
        self._load(name)
        return EvaluationLoader(self, name)

    def _load(self, name: str | None) -> None:
        """Before anything is planned: check the stage's data on all ranks, and find `auto`."""
        trainer, place = running(self.trainer), self._placement()
        stage, self._unchecked = self._unchecked, ()
        if trainer and stage:
            (self.feed.check_ranks if trainer.world_size > 1 else self.feed.load)(stage, place)
        if name:
            self.feed.load([name], place)
        if trainer is None or trainer.state.fn != "fit" or self.max_tokens != "auto":
            return
        if self.feed.is_undecided:
            found = budgeting.find_max_tokens(trainer.lightning_module, self)
            found = budgeting.even_share(found, self.feed, place.ranks)
            self._known, self.feed = (
                replace(self._known, found_budget=found),
                self.feed.with_budget(found),
            )
            log.info("max_tokens=auto came to %d", found)
        if self.tokens_per_update:
            budgeting.settle_accumulation(self.feed, place.ranks, trainer)
