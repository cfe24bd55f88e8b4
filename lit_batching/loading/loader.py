"""
The loaders. They are no `DataLoader`, which Lightning would shard again, and their iterators do
nothing before the first `next`, since Lightning makes them before it says which epoch it is.
"""

import logging
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic

from lit_batching.errors import DataError, check_version
from lit_batching.loading.examples import B_co
from lit_batching.loading.ranks import Placement
from lit_batching.loading.serving import filler, serve
from lit_batching.loading.split import Split
from lit_batching.loading.trainer import is_sharded, position_in
from lit_batching.loading.uneven import steps_need_all_ranks
from lit_batching.plan.batches import Batches
from lit_batching.plan.progress import Plan, Progress, resume

if TYPE_CHECKING:
    from lit_batching.loading.datamodule import BudgetDataModule

log = logging.getLogger("lit_batching")

FORMAT_VERSION = 1
BARE_LOADER = (
    "A Trainer was given a bare loader, which cannot follow its accumulation or resume exactly. "
    "Pass the DataModule: trainer.fit(model, datamodule=data)."
)


class Loader(Generic[B_co]):
    """Serves this rank's share of a split, the same way every time."""

    def __init__(self, data: "BudgetDataModule[Any, B_co]", name: str) -> None:
        self.data, self.name = data, name
        self.epoch = 0
        self._planned: tuple[Split[B_co], int, Plan] | None = None

    @property
    def sampler(self) -> "Loader[B_co]":
        return self

    @property
    def batch_sampler(self) -> None:
        """Lightning looks here, and at `sampler`, for a `set_epoch`. Nothing else does."""
        if self.name == "train" and self.data.trainer is None:
            if self.data.tokens_per_update or self.data.accumulate_grad_batches > 1:
                raise DataError(BARE_LOADER)  # its loss scale would be wrong by a whole factor
            warnings.warn(BARE_LOADER, stacklevel=1)

    @property
    def split(self) -> Split[B_co]:
        return self.data.split(self.name)

    def __len__(self) -> int:
        if not self.split.count:
            return 0
        place, trainer = self.data.placement(), self.data.running_trainer()
        may_fill = trainer is not None and (self.name != "predict" or is_sharded(trainer))
        return len(range(0 if may_fill else place.rank, len(self._planner(place)), place.ranks))

    def __iter__(self) -> Iterator[B_co]:
        if not self.split.count:
            return
        place = replace(self.data.placement(), accumulation=1, loss_divisor=1)
        plan, trainer = self._planner(place), self.data.running_trainer()
        yield from serve(self.data, self.split, plan, batches := plan.epoch(0), place)
        own = len(range(place.rank, len(batches), place.ranks))
        if trainer and own < len(self) and (not own or steps_need_all_ranks(trainer)):
            yield filler(self.data, self.split, plan, batches[0][:1])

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
        trainer, position = self.data.running_trainer(), None
        if trainer and self._driven():
            if (position := position_in(trainer)) is None:
                yield from self._look()
                return
            self.set_epoch(position.epoch)
        elif trainer is None:
            self.data.check_ranks(["train"])
        if self._advances and self._steps == self._stop:  # its loop never asked past the end
            self._begin(self.epoch + 1)
        place, stop = self.data.placement(), position.stop if position else len(self)
        current, self._restored = self._restored or self._open(Progress(self.epoch), stop), None
        start = position.step if position else current.start
        self._first, self._stop, self._place, self._steps = current.first, stop, place, None
        begin, end = ((step - current.first) * place.ranks for step in (start, stop))
        due = current.batches.select(slice(begin, end))
        epoch = self._drawn(self.epoch)
        served = serve(self.data, self.split, self._planner(place), due, place, start, epoch)
        for step, batch in enumerate(served, start + 1):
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

    def _look(self) -> Iterator[B_co]:
        """The present epoch for a hook that iterates the Trainer's loader, which must not move."""
        place, epoch = self.data.placement(), self._drawn(self.epoch)
        plan = self._planner(place)
        return serve(self.data, self.split, plan, plan.epoch(epoch), place, 0, epoch)

    def _drawn(self, epoch: int) -> int:
        """The epoch whose batches this one has: under `overfit_batches`, always the first."""
        trainer = self.data.running_trainer()
        return 0 if trainer and trainer.overfit_batches else epoch

    def _open(self, progress: Progress, stop: int) -> _Pass:
        place, drawn = self.data.placement(), replace(progress, epoch=self._drawn(progress.epoch))
        drawn, batches = resume(drawn, self._planner(place), place.ranks)
        self._progress = replace(drawn, epoch=progress.epoch)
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
