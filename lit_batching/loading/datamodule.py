"""The base of every DataModule: batching options, Lightning's hooks and checkpoint state."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any, Generic, TypeVar

import torch
from lightning.pytorch import Trainer

from lit_batching.errors import DataError, check_choice, check_version
from lit_batching.loading.budgeting import (
    check_trainer,
    check_training,
    settle_accumulation,
    settle_budget,
)
from lit_batching.loading.examples import B_co, Examples, Input, Limits
from lit_batching.loading.loader import Loader, TrainLoader, continues_epoch
from lit_batching.loading.namespaces import DataModule
from lit_batching.loading.options import BatchingOptions
from lit_batching.loading.ranks import Placement, check_agreement, distributed, process_group
from lit_batching.loading.reporting.report import Report, make_report
from lit_batching.loading.resume import ExactResume
from lit_batching.loading.split import Rules, Split, limit_of
from lit_batching.loading.termination import AgreedStop
from lit_batching.loading.trainer import attach, placement_in
from lit_batching.loading.uneven import UnevenShares
from lit_batching.plan.planner import Planner
from lit_batching.plan.progress import Plan
from lit_batching.plan.recipe import Recipe

log = logging.getLogger("lit_batching")

I = TypeVar("I", bound=Input)  # noqa: E741

FORMAT_VERSION = 1
SPLITS_OF_STAGE = {
    "fit": ("train", "val"),
    "validate": ("val",),
    "test": ("test",),
    "predict": ("predict",),
    None: ("train", "val", "test", "predict"),
}


@dataclass(kw_only=True, eq=False, repr=False)
class BudgetDataModule(BatchingOptions, DataModule, ABC, Generic[I, B_co]):
    """A subclass says where a split's input is, and what examples that input makes."""

    def __post_init__(self) -> None:
        DataModule.__init__(self)
        super().__post_init__()
        self.allow_zero_length_dataloader_with_multiple_devices = True  # short prediction files
        self._inputs: dict[str, I | None] = {}
        self._splits: dict[str, Split[B_co]] = {}
        self._saved_limits: dict[str, int] | None = None

    @abstractmethod
    def read(self, split: str) -> I | None:
        """The split's input, or None if there is none."""

    @abstractmethod
    def examples(self, input: I, limits: Limits) -> Examples[B_co]: ...

    def prepare_data(self) -> None:
        """Build the cache. Errors wait for `setup`, which raises them on every rank."""
        trainer = self.running_trainer()
        for name in SPLITS_OF_STAGE[trainer.state.fn if trainer else None]:
            with suppress(DataError):
                self.input(name)

    def setup(self, stage: str | None = None) -> None:
        check_choice("stage", stage, SPLITS_OF_STAGE)
        names = SPLITS_OF_STAGE[stage]
        if trainer := self.running_trainer():
            check_trainer(self, trainer)
            if trainer.world_size > 1:
                attach(AgreedStop(), trainer)
                attach(UnevenShares(), trainer)
            if stage == "fit":
                attach(ExactResume(self, trainer), trainer)
                settle_accumulation(self, trainer)
            self.check_ranks(names)
        self.load(names)

    def train_dataloader(self) -> TrainLoader[B_co]:
        self.load(["train"])
        settle_budget(self)
        if self.max_tokens == "auto" and self.found_budget is None:
            raise DataError("max_tokens=auto needs a Trainer. Without one, call find_max_tokens.")
        return TrainLoader(self)

    def val_dataloader(self) -> Loader[B_co] | list[Loader[B_co]]:
        return [] if self.input("val") is None else self._loader("val")

    def test_dataloader(self) -> Loader[B_co]:
        return self._loader("test")

    def predict_dataloader(self) -> Loader[B_co]:
        return self._loader("predict")

    def report(self, **options: Any) -> Report:
        """What an epoch holds and wastes. The options are those of `make_report`."""
        return make_report(self, **options)

    def state_dict(self) -> dict[str, Any]:
        budget = {"length_limits": self._training_limits(), "found_budget": self.found_budget}
        return {"version": FORMAT_VERSION, **budget}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        check_version("checkpoint", state_dict["version"], FORMAT_VERSION)
        self.found_budget = state_dict["found_budget"]
        if (trainer := self.running_trainer()) and trainer.state.fn != "fit":
            return  # the limit binds only a run that resumes
        if not self._training_limits() == self.cell_limits == state_dict["length_limits"]:
            self._splits.pop("train", None)
        self._saved_limits = state_dict["length_limits"]

    def __getstate__(self) -> dict[str, Any]:
        """Without what was loaded: a spawned process maps the cache again."""
        return {**vars(self), "_inputs": {}, "_splits": {}, "trainer": None}

    def __str__(self) -> str:
        return type(self).__name__

    def input(self, name: str) -> I | None:
        if name not in self._inputs:
            self._inputs[name] = self.read(name)
        return self._inputs[name]

    def required(self, name: str) -> I:
        if (input := self.input(name)) is None:
            raise self.missing(name)
        return input

    def split(self, name: str) -> Split[B_co]:
        """The examples of `train`, `val`, `test` or `predict`, and which of them are served."""
        if name not in self._splits:
            self._splits[name] = self._select(name)
        return self._splits[name]

    def load(self, names: Sequence[str]) -> None:
        """Read and check these splits. A stage needs its first; the rest may be absent."""
        present = [name for name in names if self.input(name) is not None]
        optional = len(names) == len(SPLITS_OF_STAGE[None]) and present
        for name in present if optional else dict.fromkeys([names[0], *present]):
            self.split(name).check_enough(self.placement().ranks)

    def facts(self, names: Sequence[str]) -> dict[str, object]:
        """What all ranks must have in common."""
        options = {f.name: getattr(self, f.name) for f in fields(self) if f.compare}
        data = {
            f"the {n} data": self.split(n).fingerprint for n in names if self.input(n) is not None
        }
        return {**options, "accumulation": self.placement().accumulation, **data}

    def check_ranks(self, names: Sequence[str]) -> None:
        if not distributed() or (self.num_replicas and not self.running_trainer()):
            return
        try:
            self.load(names)
            outcome: Mapping[str, object] | DataError = self.facts(names)
        except DataError as error:
            outcome = error
        check_agreement(outcome)

    def running_trainer(self) -> Trainer | None:
        running = self.trainer is not None and self.trainer.state.status == "running"
        return self.trainer if running else None

    def placement(self) -> Placement:
        if trainer := self.running_trainer():
            return placement_in(trainer, self.accumulate_grad_batches)
        rank, ranks = (self.rank or 0, self.num_replicas) if self.num_replicas else process_group()
        gpu = (
            torch.device("cuda", torch.cuda.current_device())
            if torch.cuda.is_initialized()  # type: ignore[no-untyped-call]
            else None
        )
        return Placement(rank=rank, ranks=ranks, accumulation=self.accumulation(ranks), device=gpu)

    def recipe(self, name: str, place: Placement) -> Recipe:
        training = name == "train"
        update = place.ranks * place.accumulation
        return Recipe(
            max_tokens=self.budget,
            tensor_tokens=self.tensor_budgets,
            max_attention=self.max_attention,
            max_shapes=self.max_shapes if training else None,
            batch_size=self.batch_size,
            batch_size_multiple=self.batch_size_multiple,
            order=self.predict_order if name == "predict" else self.order,
            pool_size=self.pool_size,
            seed=self.seed if training else 0,
            drop_last=self.drop_last and training,
            group=update if training and self.split(name).count >= update else place.ranks,
            training=training,
        )

    def planner(self, name: str, place: Placement) -> Plan:
        split = self.split(name)
        return Planner(split.examples.sizes, split.keep, self.recipe(name, place))

    def continues_epoch(self, state: dict[str, Any]) -> bool:
        return continues_epoch(state, self.split("train"), self.on_changed_data)

    def missing(self, name: str) -> DataError:
        return DataError(f"There is no {name} split. Give one with `{name}`.")

    def can_fill(self) -> bool:
        """Whether `max_shapes` can pad these batches with filler."""
        return True

    def pad_id(self, dimension: str) -> int:
        """What `max_shapes` fills this dimension's tensors with."""
        vocabs = getattr(self, "vocabs", {})
        return int(vocabs[dimension].pad_id) if dimension in vocabs else 0

    def forget(self) -> None:
        """Read the splits again when they are next needed."""
        self._inputs.clear()
        self._splits.clear()

    def _loader(self, name: str) -> Loader[B_co]:
        self.load([name])
        settle_budget(self)
        return Loader(self, name)

    @property
    def max_lengths(self) -> int | Mapping[str, int | None] | None:
        """`max_length`, with any default that a task takes from its tokenizer."""
        return self.max_length

    def length_limit(self, split: str, tensor: str) -> int | None:
        """The most cells that fit the budget. In training, a checkpoint's limit stays in force."""
        return limit_of(tensor, self._training_limits() if split == "train" else self.cell_limits)

    def _training_limits(self) -> dict[str, int]:
        return self.cell_limits if self._saved_limits is None else self._saved_limits

    def _select(self, name: str) -> Split[B_co]:
        input, training = self.required(name), name == "train"
        rules = Rules(
            overlong=self.overlong_policy(name),
            max_length=self.max_lengths,
            max_cells=self._training_limits() if training else {},
            max_examples=self.max_examples if training else None,
        )
        split = Split(input, lambda limits: self.examples(input, limits), rules)
        if training:
            check_training(self, split, resumed=self._saved_limits is not None)
        if not process_group()[0]:
            limits = split.tightest or "none"
            log.info("%s: %d examples; length limit %s", name, split.count, limits)
            for loss in split.losses():
                log.warning("%s: %s", name, loss)
        return split
