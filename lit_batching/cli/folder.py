"""A run's folder: whose it is, where a launch starts from, and the results that it keeps."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lit_batching.atomic import UNFINISHED, write_text
from lit_batching.cli.checkpoints import KEY, Checkpoint, Unreadable, read_checkpoint
from lit_batching.cli.launch import Launch, differences
from lit_batching.errors import DataError

log = logging.getLogger("lit_batching")


@dataclass(frozen=True)
class Start:
    """The checkpoint that a job begins with, if any."""

    path: Path | None = None
    checkpoint: Checkpoint | None = None
    resumes: bool = False
    """Whether its progress and data come with it, and not its weights alone."""
    in_place: bool = False
    """Whether it is the latest of the job's own folder."""
    requeued: bool = False
    """Whether it was found there, and not asked for."""

    @property
    def record(self) -> dict[str, Any]:
        return dict(self.checkpoint[KEY]) if self.checkpoint else {}

    @staticmethod
    def given(ckpt_path: str | None, init_from: str | None) -> "Start":
        if not (path := ckpt_path or init_from):
            return Start()
        return Start(Path(path), read_checkpoint(path), resumes=bool(ckpt_path))


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.checkpoints = path, path / "checkpoints"
        self.last, self.best = self.checkpoints / "last.ckpt", self.checkpoints / "best.ckpt"
        self.curves, self.metrics = path / "logs" / "metrics.csv", path / "metrics.json"

    def start_of_fit(self, launch: Launch) -> Start:
        """A folder that holds a run is resumed, if it is this run."""
        given = launch["ckpt_path"]
        if not (self.last.exists() or self.best.exists()):
            return Start.given(given, launch["init_from"])
        path, checkpoint = self._latest()
        if given and Path(given).resolve() == path.resolve():
            return Start(path, checkpoint, resumes=True, in_place=True)
        if others := differences(launch, checkpoint[KEY]):
            raise self.taken(f"with {'; '.join(others[:3])}")
        log.info("Resuming from %s, at step %d", path, checkpoint["global_step"])
        return Start(path, checkpoint, resumes=True, in_place=True, requeued=True)

    def start_of_evaluation(self, launch: Launch) -> Start:
        start = Start.given(launch["ckpt_path"], launch["init_from"])
        if self.last.exists() and start.path and not self.holds(start.path):
            raise DataError(
                f"{self.path} holds the results of another run than {start.path}. "
                "Give this one a folder of its own with hydra.run.dir."
            )
        return start

    def holds(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self.path.resolve())

    def for_requeue(self, _: object) -> str:
        return str(self.last)

    def taken(self, how: str) -> DataError:
        return DataError(
            f"{self.path} holds another run, {how}. Give this one a folder of its own with "
            f"hydra.run.dir, or to go on with that run as changed, set ckpt_path={self.last}."
        )

    @contextmanager
    def claimed(self, afresh: bool) -> Iterator[None]:
        """For one job alone, and rid of what a killed one left."""
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise DataError(
                f"Another job is running in {self.path}. Wait for it to end, or give this one a "
                "folder of its own with hydra.run.dir."
            ) from None
        with lock:
            for leftover in self.path.glob(f"*/.*{UNFINISHED}"):
                leftover.unlink()
            for earlier in (self.curves, self.metrics) if afresh else ():
                earlier.unlink(missing_ok=True)
            yield

    def add_metrics(self, metrics: Mapping[str, float]) -> None:
        earlier = json.loads(self.metrics.read_text()) if self.metrics.exists() else {}
        write_text(self.metrics, json.dumps(earlier | dict(metrics), indent=2) + "\n")

    def _latest(self) -> tuple[Path, Checkpoint]:
        try:
            return self.last, read_checkpoint(self.last)
        except Unreadable as error:
            if not self.best.exists():
                raise DataError(f"{error} To start the run over, delete that file.") from error
            log.warning("%s The run goes on from %s.", error, self.best.name)
            return self.best, read_checkpoint(self.best)
