"""
A run's best checkpoint. Where it stops between two validations, its last weights may win too. They
give way again if the run goes on, so that its result never depends on where it was stopped.
"""

import logging
from pathlib import Path

from lit_batching.cli.checkpoints import (
    KEY,
    Checkpoint,
    Unreadable,
    read_checkpoint,
    with_record,
    write_checkpoint,
)
from lit_batching.cli.folder import RunFolder
from lit_batching.cli.monitor import Monitor

log = logging.getLogger("lit_batching")

DISPLACED = "best-on-schedule.ckpt"


class Best:
    """Only rank 0 may call these."""

    def __init__(self, folder: RunFolder, monitor: Monitor) -> None:
        self.folder, self.monitor = folder, monitor
        self._displaced = folder.checkpoints / DISPLACED
        self._badness: float | None = None

    def inherit(self, resumed: Path, step: int, launch: object) -> None:
        """Take over the best so far from beside the checkpoint that is resumed."""
        if (best := _scheduled(resumed.parent)) and best["global_step"] <= step:
            self._badness = self.monitor.badness(best[KEY]["metrics"])
            if resumed.parent.resolve() != self.folder.checkpoints.resolve():
                write_checkpoint(with_record(best, launch=launch), self.folder.best)

    def challenge(self, metrics: dict[str, float]) -> bool:
        """Whether a scheduled validation is the best so far, and so is to be saved."""
        self._reinstate()
        badness = self.monitor.badness(metrics)
        if wins := self._badness is None or badness < self._badness:
            self._badness = badness
        return wins

    def settle(self, last: Checkpoint) -> Checkpoint:
        """The better of the scheduled best and the `last`, which is validated by now."""
        best = _scheduled(self.folder.checkpoints)
        badness = self.monitor.badness
        if best and badness(best[KEY]["metrics"]) <= badness(last[KEY]["metrics"]):
            self._reinstate()
            return best
        if best and not self._displaced.exists():
            write_checkpoint(best, self._displaced)
        write_checkpoint(last, self.folder.best)
        return last

    def _reinstate(self) -> None:
        if self._displaced.exists():
            self._displaced.replace(self.folder.best)


def _scheduled(folder: Path) -> Checkpoint | None:
    """The best of the scheduled validations among these checkpoints."""
    path = next((p for p in (folder / DISPLACED, folder / "best.ckpt") if p.exists()), None)
    try:
        best = None if path is None else read_checkpoint(path)
    except Unreadable as error:
        log.warning("%s The best checkpoint is chosen among those from here on.", error)
        return None
    return best if best and best[KEY].get("validated", True) else None
