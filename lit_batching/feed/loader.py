"""The loaders. Their iterators do nothing before the first `next`, so the epoch may yet be set."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol

from lit_batching.errors import DataError, check_version
from lit_batching.feed.feed import Feed
from lit_batching.feed.ranks import Placement
from lit_batching.feed.serving import serve
from lit_batching.feed.split import Split
from lit_batching.fields.examples import B_co
from lit_batching.plan.batches import Batches
from lit_batching.plan.progress import Plan, Progress, resume

log = logging.getLogger("lit_batching")

FORMAT_VERSION = 1


class Owner(Protocol[B_co]):
    """A loader asks each time, since it may be made before there is a rank or a checkpoint."""

    @property
    def feed(self) -> Feed[B_co]: ...

    def _placement(self) -> Placement: ...


class Loader(Generic[B_co]):
    """Serves this rank's share of a split, the same way every time."""

    def __init__(self, owner: Owner[B_co], name: str) -> None:
        self.owner, self.name = owner, name
        self.epoch = 0
        self._planned: tuple[Split[B_co], int, Plan] | None = None

    @property
    def split(self) -> Split[B_co]:
        return self.owner.feed.split(self.name)

    def __len__(self) -> int:
        place = self.owner._placement()
        return (
            len(range(place.rank, len(self._plan(place)), place.ranks)) if self.split.count else 0
        )

    def __iter__(self) -> Iterator[B_co]:
        if self.split.count:
            place = replace(self.owner._placement(), accumulation=1, loss_divisor=1)
            yield from self._serve(self._plan(place).epoch(0), place)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_planned": None}

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Evaluation always starts over, so that each example counts once."""

    def _serve(self, batches: Batches, place: Placement, *start: int) -> Iterator[B_co]:
        prefetch = self.owner.feed.options.prefetch
        return serve(self.split, self._plan(place), batches, place, prefetch, *start)

    def _plan(self, place: Placement) -> Plan:
        split = self.split
        if not self._planned or self._planned[:2] != (split, place.ranks):
            plan = self.owner.feed.plan(self.name, place)
            self._planned = split, place.ranks, plan
            if plan.left_out and not plan.recipe.drop_last:
                log.warning(
                    "%d training examples, other ones each epoch, are left out: batches of one "
                    "row cannot be split to fill the last update of %d batches.",
                    plan.left_out,
                    plan.recipe.group,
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

    def __init__(self, owner: Owner[B_co]) -> None:
        super().__init__(owner, "train")
        self._progress = Progress()
        self._restored: _Pass | None = None
        self._steps: int | None = None  # served since `_progress` was last set
        self._advances = True
        self._first = self._stop = 0
        self._place = Placement()

    def __iter__(self) -> Iterator[B_co]:
        if not (feed := self.owner.feed).options.num_replicas:
            feed.check_ranks(["train"], self.owner._placement())
        yield from self._pass()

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
        self.restore(state)

    def restore(self, state: dict[str, Any], stop: int | None = None) -> int:
        """Make the next pass go on from `state`. Returns the step at which it will begin."""
        continues = continues_epoch(state, self.owner.feed)
        stop = len(self) if stop is None else stop
        if continues:
            self._restored = self._open(Progress.from_dict(state), stop)
        else:
            self._progress = replace(Progress.from_dict(state), finished=True)
            self._restored = _Pass(Batches.none(), stop, stop)
        self.epoch, self._steps = self._progress.epoch, None
        return self._restored.start

    def _pass(self, steps: range | None = None) -> Iterator[B_co]:
        """A loop that names its `steps` also calls `record` itself."""
        if self._advances and self._steps == self._stop:  # its loop never asked past the end
            self._begin(self.epoch + 1)
        place, stop = self.owner._placement(), len(self) if steps is None else steps.stop
        current, self._restored = self._restored or self._open(Progress(self.epoch), stop), None
        start = current.start if steps is None else steps.start
        self._first, self._stop, self._place, self._steps = current.first, stop, place, None
        begin, end = ((step - current.first) * place.ranks for step in (start, stop))
        due = current.batches.select(slice(begin, end))
        served = self._serve(due, place, start, self._drawn(self.epoch))
        for step, batch in enumerate(served, start + 1):
            if steps is None:
                self.record(step)
            yield batch
        if self._advances:
            self._begin(self.epoch + 1)

    def _begin(self, epoch: int) -> None:
        self.epoch, self._progress, self._restored = epoch, Progress(epoch), None
        self._steps = None

    def _drawn(self, epoch: int) -> int:
        """The epoch whose batches this one has."""
        return epoch

    def _open(self, progress: Progress, stop: int) -> _Pass:
        place, drawn = self.owner._placement(), replace(progress, epoch=self._drawn(progress.epoch))
        drawn, batches = resume(drawn, self._plan(place), place.ranks)
        self._progress = replace(drawn, epoch=progress.epoch)
        # What is left of an epoch ends where the epoch does, so that validation follows it.
        first = len(self) - len(batches) // place.ranks
        start = first + self._progress.legs[-1].done // place.ranks
        last_update = (stop - 1) // place.accumulation * place.accumulation
        past_limit = start - last_update if stop <= start < len(self) else 0
        return _Pass(batches, first - past_limit, start - past_limit)


def continues_epoch(state: dict[str, Any], feed: Feed[Any]) -> bool:
    """Whether a training loader's `state` has an epoch to finish."""
    check_version("loader state", state["version"], FORMAT_VERSION)
    if state["finished"]:
        return False
    if feed.trains_on(state["data"]) or not any(leg["done"] for leg in state["legs"]):
        return True
    if feed.options.on_changed_data == "next_epoch":
        return False
    raise DataError(
        f"The training data has changed since this checkpoint was saved in the middle of epoch "
        f"{state['epoch']}, so that epoch cannot be finished. Restore the files and the options "
        "that choose examples, or start a fresh epoch with on_changed_data=next_epoch."
    )
