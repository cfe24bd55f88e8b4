"""This process's place among the data-parallel ranks, and what they tell each other."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from lit_batching.errors import DataError

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Placement:
    rank: int = 0
    ranks: int = 1
    accumulation: int = 1
    loss_divisor: int = 1
    """What the loop divides each loss by before `backward`, as Lightning does to accumulate."""
    device: torch.device | None = None


def distributed() -> bool:
    return dist.is_available() and dist.is_initialized()


def process_group() -> tuple[int, int]:
    """The global rank, and the number of ranks."""
    return (dist.get_rank(), dist.get_world_size()) if distributed() else (0, 1)


# Every rank would say the same, but for an error.
logging.getLogger("lit_batching").addFilter(
    lambda r: r.levelno >= logging.ERROR or not process_group()[0]
)


def gather(value: T) -> list[T]:
    """Every rank's value, on every rank."""
    if not distributed():
        return [value]
    values: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values


def from_rank_0(make: Callable[[], T]) -> T:
    """What rank 0 alone computes, on every rank."""
    values: list[Any] = [None if process_group()[0] else make()]
    if distributed():
        dist.broadcast_object_list(values)
    value: T = values[0]
    return value


def check_agreement(outcome: Mapping[str, object] | DataError) -> None:
    """Raise on every rank if any met an error, or if they hold different facts."""
    outcomes = gather(str(outcome) if isinstance(outcome, DataError) else outcome)
    if isinstance(outcome, DataError):
        raise outcome
    facts = []
    for rank, theirs in enumerate(outcomes):
        if isinstance(theirs, str):
            raise DataError(f"On rank {rank}: {theirs}")
        facts.append(theirs)
    for rank, theirs in enumerate(facts):
        for name in {**facts[0], **theirs}:
            if theirs.get(name) != facts[0].get(name):
                raise DataError(
                    f"Ranks disagree on {name}: rank 0 has {facts[0].get(name)!r} and rank {rank} "
                    f"has {theirs.get(name)!r}. Give every rank the same files and options."
                )
