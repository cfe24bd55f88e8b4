"""Reading a user's dataset a batch at a time, with random numbers that no history affects."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import xxhash
from torch.utils.data import DataLoader, Dataset

from lit_batching.arrays import Ints
from lit_batching.corpus.locations import HuggingFaceDataset

Job = tuple[object, Ints]
"""A key that seeds whatever is drawn, and a batch's example numbers."""


@dataclass(frozen=True)
class Fetcher(Dataset[Any]):
    """Maps a job to its collated examples."""

    dataset: Any
    collate: Callable[[list[Any]], Any]
    seed_examples: bool = True

    def __getitem__(self, job: Job) -> Any:
        key, numbers = job[0], job[1].tolist()
        with _restored_randomness():
            if self.seed_examples and _may_draw(self.dataset):
                examples = [self._seeded(key, number) for number in numbers]
                _seed(key, numbers)
            else:
                _seed(key, numbers)
                examples = _examples(self.dataset, numbers)
            return self.collate(examples)

    def _seeded(self, key: object, number: int) -> Any:
        _seed(key, number)
        return self.dataset[number]


class Workers:
    """Runs a fetcher in `count` processes or, with none, on the consumer's own thread."""

    def __init__(self, fetcher: Fetcher, count: int, persistent: bool = False) -> None:
        self.fetcher, self.count, self.persistent = fetcher, count, persistent
        self._kept: tuple[list[Job], DataLoader[Any]] | None = None

    def stream(self, key: object, batches: Sequence[Ints]) -> Iterator[Any]:
        if not self.count:
            return (self.fetcher[key, rows] for rows in batches)
        jobs, loader = self._kept or self._start()
        jobs[:] = ((key, rows) for rows in batches)
        self._kept = (jobs, loader) if self.persistent else None
        return iter(loader)

    def _start(self) -> tuple[list[Job], DataLoader[Any]]:
        jobs: list[Job] = []
        return jobs, DataLoader(
            self.fetcher,
            batch_size=None,
            sampler=jobs,
            num_workers=self.count,
            persistent_workers=self.persistent,
            collate_fn=_unchanged,
            generator=torch.Generator(),  # or it would draw its workers' seed from the global one
        )


def _may_draw(dataset: Any) -> bool:
    """Whether reading an example may run code of the user's."""
    if isinstance(dataset, HuggingFaceDataset) and type(dataset).__module__.startswith("datasets."):
        return bool(dataset.format["type"] == "custom")  # type: ignore[attr-defined]
    return type(dataset) not in (list, tuple)


def _examples(dataset: Any, numbers: list[int]) -> list[Any]:
    together = getattr(dataset, "__getitems__", None)
    return together(numbers) if together else [dataset[number] for number in numbers]


def _seed(*key: object) -> None:
    """Each library gets other bits, since they share one algorithm."""
    bits = xxhash.xxh3_128_intdigest(repr(key).encode())
    random.seed(bits)
    np.random.seed(bits >> 96)  # noqa: NPY002
    torch.default_generator.manual_seed(bits & (2**63 - 1))


@contextmanager
def _restored_randomness() -> Iterator[None]:
    """Of the CPU alone: Lightning's `isolate_rng` would wait for every GPU."""
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
        torch.set_rng_state(states[2])


def _unchanged(value: Any) -> Any:
    return value
