"""
The loaders. They are no `DataLoader`, which Lightning would shard again, and their iterators do
nothing before the first `next`, since Lightning makes them before it says which epoch it is.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import repeat
from typing import TYPE_CHECKING, Any, Generic

import numpy as np
import torch

from lit_batching.ahead import map_ahead
from lit_batching.arrays import Ints
from lit_batching.errors import DataError, check_version
from lit_batching.loading.examples import B_co
from lit_batching.loading.filling import filled
from lit_batching.loading.ranks import Placement
from lit_batching.loading.split import Split
from lit_batching.loading.trainer import position_in
from lit_batching.plan.batches import Batches
from lit_batching.plan.progress import Plan, Progress, resume

if TYPE_CHECKING:
    from lit_batching.loading.datamodule import BudgetDataModule

log = logging.getLogger("lit_batching")

FORMAT_VERSION = 1
CUDA_PREFETCH = 2


def make_batch(
    data: "BudgetDataModule[Any, B_co]",
    split: Split[B_co],
    planner: Plan,
    rows: Ints,
    streamed: B_co | None = None,
) -> B_co:
    batch = split.examples.collate(rows) if streamed is None else streamed
    batch.index = torch.from_numpy(split.index(rows))
    if not planner.recipe.max_shapes:
        return batch
    shape = planner.shape(rows)
    return filled(batch, shape, {name: data.pad_id(name) for name in shape.widths})


class Loader(Generic[B_co]):
    """Serves this rank's share of a split, the same way every time."""

    batch_sampler = None  # Lightning looks here, and at `sampler`, for a `set_epoch`

    def __init__(self, data: "BudgetDataModule[Any, B_co]", name: str) -> None:
        self.data, self.name = data, name
        self.epoch = 0
        self._planned: tuple[Split[B_co], int, Plan] | None = None

    @property
    def sampler(self) -> "Loader[B_co]":
        return self

    @property
    def split(self) -> Split[B_co]:
        return self.data.split(self.name)

    def __len__(self) -> int:
        if not self.split.count:
            return 0
        place = self.data.placement()
        return len(range(place.rank, len(self._planner(place)), place.ranks))

    def __iter__(self) -> Iterator[B_co]:
        if self.split.count:
            place = replace(self.data.placement(), accumulation=1, loss_divisor=1)
            batches = self._planner(place).epoch(0)
            yield from self._serve(batches, np.arange(len(batches)), 0, place)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_planned": None}

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Evaluation always starts over, so that each example counts once."""

    def _planner(self, place: Placement) -> Plan:
        """Planned on first use: a loader may be made before its process has a rank."""
        split = self.split
        if not self._planned or self._planned[:2] != (split, place.ranks):
            planner = self.data.planner(self.name, place)
            self._planned = split, place.ranks, planner
            if planner.left_out and not planner.recipe.drop_last and not place.rank:
                log.warning(
                    "%d training examples, other ones each epoch, are left out: batches of one "
                    "row cannot be split to fill the last update of %d batches.",
                    planner.left_out,
                    planner.recipe.group,
                )
        return self._planned[2]

    def _serve(
        self, batches: Batches, numbers: Ints, step: int, place: Placement, epoch: int = 0
    ) -> Iterator[B_co]:
        """This rank's share of the batches `numbers`, the first of which is at `step`."""
        split, planner = self.split, self._planner(place)
        tokens = batches.sums(split.examples.targets)[numbers]
        update = (step + np.arange(len(numbers)) // place.ranks) // place.accumulation
        # The plan gives every rank the whole update's token count, with no communication.
        scales = place.ranks * place.loss_divisor / np.bincount(update, tokens).clip(min=1)[update]
        pin = place.device is not None and place.device.type == "cuda"

        def make(job: tuple[int, int, float, B_co | None]) -> B_co:
            batch = make_batch(self.data, split, planner, batches[job[0]], job[3])
            _, batch.num_tokens, batch.loss_scale, _ = job
            if not pin:
                return batch
            with torch.cuda.device(place.device):  # or pinning would open a context on GPU 0
                return batch.pin_memory()

        mine = slice(place.rank, None, place.ranks)
        own = numbers[mine].tolist()
        streamed: Iterator[B_co | None] = repeat(None, len(own))
        if stream := split.examples.stream:
            streamed = stream([batches[number] for number in own], epoch)
        jobs = zip(own, tokens[mine].tolist(), scales[mine].tolist(), streamed, strict=True)
        ahead = CUDA_PREFETCH * pin if self.data.prefetch is None else self.data.prefetch
        return map_ahead(make, jobs, ahead=ahead) if ahead else map(make, jobs)


@dataclass(frozen=True)
class _Pass:
    """A leg's batches. The first belongs at step `first`, and serving begins at `start`."""

    batches: Batches
    first: int
    start: int


class TrainLoader(Loader[B_co]):
    """Serves new batches each epoch, and resumes mid-epoch without reading what it skips."""

    def __init__(self, data: "BudgetDataModule[Any, B_co]") -> None:
        super().__init__(data, "train")
        self._progress = Progress()
        self._restored: _Pass | None = None
        self._steps: int | None = None  # served since `_progress` was last set
        self._advances = True
        self._first = self._stop = 0
        self._place = Placement()

    def __iter__(self) -> Iterator[B_co]:
        trainer, place = self.data.running_trainer(), self.data.placement()
        position = position_in(trainer) if trainer and self._driven() else None
        if position:
            self.set_epoch(position.epoch)
        elif trainer is None:
            self.data.check_ranks(["train"])
        stop = position.stop if position else len(self)
        current, self._restored = self._restored or self._open(Progress(self.epoch), stop), None
        start = position.step if position else current.start
        self._first, self._stop, self._place, self._steps = current.first, stop, place, None
        numbers = np.arange(len(current.batches))
        numbers = numbers[
            (start - current.first) * place.ranks : (stop - current.first) * place.ranks
        ]
        for step, batch in enumerate(
            self._serve(current.batches, numbers, start, place, self.epoch), start + 1
        ):
            if not position:
                self.record(step)
            yield batch
        if self._advances:
            self._begin(self.epoch + 1)

    def set_epoch(self, epoch: int) -> None:
        """Until this is called, each whole pass moves on to the next epoch by itself."""
        self._advances = False
        if epoch != self.epoch:
            self._begin(epoch)

    def record(self, steps: int) -> bool:
        """Note that `steps` of the epoch are over. Only a whole update counts as progress."""
        if whole := steps % self._place.accumulation == 0 or steps == self._stop:
            self._steps = steps
        return whole

    def state_dict(self) -> dict[str, Any]:
        progress = self._progress
        if self._steps is not None:
            done = (self._steps - self._first) * self._place.ranks
            progress = progress.after(done, finished=self._steps == self._stop)
        return {"version": FORMAT_VERSION, "data": self.split.fingerprint} | progress.to_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if not self._driven():  # a Trainer may skip this call, so it restores through a callback
            self.restore(state, len(self))

    def restore(self, state: dict[str, Any], stop: int) -> int:
        """Make the next pass go on from `state`. Returns the step at which it will begin."""
        if self.data.continues_epoch(state):
            self._restored = self._open(Progress.from_dict(state), stop)
        else:
            self._progress = replace(Progress.from_dict(state), finished=True)
            self._restored = _Pass(Batches.none(), stop, stop)
        self.epoch, self._steps = self._progress.epoch, None
        return self._restored.start

    def _begin(self, epoch: int) -> None:
        self.epoch, self._progress, self._restored = epoch, Progress(epoch), None
        self._steps = None

    def _driven(self) -> bool:
        trainer = self.data.running_trainer()
        return trainer is not None and trainer.train_dataloader is self

    def _open(self, progress: Progress, stop: int) -> _Pass:
        place = self.data.placement()
        self._progress, batches = resume(progress, self._planner(place), place.ranks)
        # What is left of an epoch ends where the epoch does, so that validation follows it.
        first = len(self) - len(batches) // place.ranks
        start = first + self._progress.legs[-1].done // place.ranks
        last_update = (stop - 1) // place.accumulation * place.accumulation
        past_limit = start - last_update if stop <= start < len(self) else 0
        return _Pass(batches, first - past_limit, start - past_limit)


def continues_epoch(state: dict[str, Any], split: Split[Any], on_changed_data: str) -> bool:
    """Whether a training loader's `state` has an epoch to finish."""
    check_version("loader state", state["version"], FORMAT_VERSION)
    if state["finished"]:
        return False
    if state["data"] == split.fingerprint or not any(leg["done"] for leg in state["legs"]):
        return True
    if on_changed_data == "next_epoch":
        return False
    raise DataError(
        f"The training data has changed since this checkpoint was saved in the middle of epoch "
        f"{state['epoch']}, so that epoch cannot be finished. Restore the files and the options "
        "that choose examples, or start a fresh epoch with on_changed_data=next_epoch."
    )
