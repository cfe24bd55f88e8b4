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
from lit_batching.loading.locations import HuggingFaceDataset


@dataclass(frozen=True)
class Fetcher(Dataset[Any]):
    """Maps example numbers to their collated examples. `key` seeds whatever either step draws."""

    dataset: Any
    collate: Callable[[list[Any]], Any]
    key: tuple[object, ...]
    seed_examples: bool = True

    def __getitem__(self, rows: Ints) -> Any:
        numbers = rows.tolist()
        with _restored_randomness():
            if self.seed_examples and _may_draw(self.dataset):
                examples = [self._seeded(number) for number in numbers]
                _seed(self.key, numbers)
            else:
                _seed(self.key, numbers)
                examples = _examples(self.dataset, numbers)
            return self.collate(examples)

    def stream(self, batches: Sequence[Ints], workers: int) -> Iterator[Any]:
        """In order, from worker processes or else from the consumer's own thread."""
        if not workers:
            return map(self.__getitem__, batches)
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=batches,
            num_workers=workers,
            collate_fn=_unchanged,
            generator=torch.Generator(),  # or it would draw its workers' seed from the global one
        )
        return iter(loader)

    def _seeded(self, number: int) -> Any:
        _seed(self.key, number)
        return self.dataset[number]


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
