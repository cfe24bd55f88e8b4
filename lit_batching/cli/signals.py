"""SIGTERM and Ctrl-C: a job saves what it has not saved, and exits with 128 plus the signal."""

import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from subprocess import Popen, TimeoutExpired
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from torch.multiprocessing.spawn import ProcessExitedException

SIGNALS = (signal.SIGTERM, signal.SIGINT)
GRACE = 10  # seconds for the other ranks to exit, before they are killed


class Stop:
    """What this process does about a signal. With nothing `unsaved`, it exits at once."""

    def __init__(self) -> None:
        self.reset()

    def reset(self, parent: int | None = None) -> None:
        self.received, self.unsaved = 0, False
        self.launcher: Any = None
        self._ranks: list[Any] = []
        self._parent = parent

    def listen(self) -> dict[signal.Signals, Any]:
        """Returns the earlier handlers. Lightning calls this one after its own."""
        wanted = (number for number in SIGNALS if signal.getsignal(number) != signal.SIG_IGN)
        return {number: signal.signal(number, self._handle) for number in wanted}

    def saved(self) -> None:
        self.unsaved = False
        self.exit_if_asked()

    def exit_if_asked(self) -> None:
        if self.received:
            raise SystemExit(128 + self.received)

    def _handle(self, number: int, frame: object) -> None:
        if self.received:
            if number == signal.SIGINT == self.received:
                raise KeyboardInterrupt  # a second Ctrl-C does not wait for the step
            return
        self.received = number
        self._tell_other_ranks()
        if self.unsaved and number != signal.SIGTERM:
            signal.raise_signal(signal.SIGTERM)  # on which Lightning stops after the step
        elif not self.unsaved and not self._only_waits():
            self.exit_if_asked()

    def _tell_other_ranks(self) -> None:
        if self._parent == os.getppid():
            os.kill(os.getppid(), signal.SIGTERM)
        self._take_ranks()
        for rank in self._ranks:
            rank.terminate()

    def _take_ranks(self) -> None:
        """From Lightning, whose watcher kills this process when one of them exits with a status."""
        ranks = getattr(self.launcher, "procs", [])
        self._ranks += ranks
        if not self._only_waits():
            ranks.clear()

    def _only_waits(self) -> bool:
        """Whether this process has spawned the ranks, and is none of them."""
        return any(not isinstance(rank, Popen) and rank.is_alive() for rank in self._ranks)

    def outlive_ranks(self) -> None:
        self._take_ranks()
        for rank in self._ranks:
            with suppress(TimeoutExpired):
                rank.wait(GRACE) if isinstance(rank, Popen) else rank.join(GRACE)
            rank.kill()


stop = Stop()


@contextmanager
def stopping_on_signals(launched_by_rank_0: bool) -> Iterator[None]:
    stop.reset(os.getppid() if launched_by_rank_0 else None)
    earlier = stop.listen()
    try:
        yield
        stop.exit_if_asked()
    except BaseException as error:
        status = getattr(error, "exit_code", 0) if isinstance(error, ProcessExitedException) else 0
        if not stop.received and status not in [128 + number for number in SIGNALS]:
            raise
        if isinstance(error, ValueError):  # such as a full disk, and not a rank that has left
            raise
        stop.outlive_ranks()
        raise SystemExit(status if not stop.received else 128 + stop.received) from None
    finally:
        for number, handler in earlier.items():
            signal.signal(number, signal.SIG_IGN if stop.received else handler)


class SpawnedRanksListen(Callback):
    """A spawned or forked rank runs the Trainer alone, outside `stopping_on_signals`."""

    def __init__(self) -> None:
        self._job = os.getpid()

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        if os.getpid() != self._job:
            stop.reset(self._job)
            stop.listen()
