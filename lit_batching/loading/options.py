"""The arguments that DataModules share. `compare=False` marks those that may differ by rank."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Literal

from lit_batching.errors import DataError, IdleOption, check_choice, check_whole
from lit_batching.loading.split import POLICIES
from lit_batching.plan.recipe import ORDERS

SPLITS = ("train", "val", "test", "predict")
DEFAULT_MAX_TOKENS = 4096


@dataclass(kw_only=True, eq=False, repr=False)
class BatchingOptions:
    DEFAULT_OVERLONG: ClassVar[Mapping[str, str]] = {"train": "drop"}

    max_tokens: int | Mapping[str, int] | Literal["auto"] | None = None
    """
    Bound, per device, on the cells of each token tensor; or one for `source` and for `target`;
    or `auto`, the most that fits in memory. 4096 unless `batch_size` is given.
    """
    max_attention: int | None = None
    """Bound on rows x longest length squared."""
    max_shapes: int | None = None
    """At most this many distinct shapes of training batches."""
    tokens_per_update: int | None = None
    """Sets the accumulation, given the budget and the number of devices."""
    batch_size: int | None = None
    """Cap on rows per device. Alone, it gives batches of a fixed size."""
    batch_size_multiple: int = 1
    order: str = "tight"
    """`tight`, `fairseq`, `pool`, `random` or `file`."""
    predict_order: str = "file"
    pool_size: int = 6400
    """Examples in each shuffled pool that `order="pool"` sorts."""
    max_length: int | Mapping[str, int | None] | None = None
    """A number, or one for each of `source`, `target` and `sentences`. Markers count."""
    overlong: str | Mapping[str, str] | None = None
    """`drop`, `truncate` or `error`, for all splits or by split. Else only training drops."""
    max_examples: int | None = None
    """Train on the first so many usable examples."""
    seed: int = 0
    drop_last: bool = False
    on_changed_data: str = "error"
    """When a mid-epoch or carved checkpoint meets other data: `error` or `next_epoch`."""
    prefetch: int | None = field(default=None, compare=False)
    """Batches that a thread prepares ahead. By default 2 for a CUDA device, else none."""
    accumulate_grad_batches: int = 1
    """Batches an update, on each device. A Trainer takes it over, unless it has its own."""
    num_replicas: int | None = None
    """For a loop of your own, if its data-parallel ranks are not the process group's."""
    rank: int | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        for option in fields(self):
            value, kind = getattr(self, option.name), option.type
            if kind is bool:
                check_choice(option.name, value, (True, False))
            elif kind is str and not isinstance(value, str):
                raise DataError(f"{option.name} must be text, not {value!r}. Quote it.")
            elif kind is int or (kind == int | None and value is not None):
                minimum = int(option.default != 0 and option.name not in ("prefetch", "rank"))
                setattr(self, option.name, check_whole(option.name, value, minimum))
        check_choice("order", self.order, ORDERS)
        check_choice("predict_order", self.predict_order, ORDERS)
        check_choice("on_changed_data", self.on_changed_data, ("error", "next_epoch"))
        for limit in all_values(self.max_tokens):
            if self.max_tokens != "auto":
                check_whole("max_tokens", limit)
        if self.max_shapes and self.order != "tight":
            raise DataError("max_shapes groups examples by shape. Leave `order` at tight.")
        if self.tokens_per_update and self.max_tokens is None and self.batch_size:
            raise DataError("tokens_per_update derives the accumulation from max_tokens. Set it.")
        if self.tokens_per_update and self.accumulate_grad_batches > 1:
            raise IdleOption("accumulate_grad_batches", "tokens_per_update sets the accumulation.")
        pooled = "pool" in (self.order, self.predict_order)
        if self.pool_size != BatchingOptions.pool_size and not pooled:
            raise IdleOption("pool_size", "Only order=pool has pools.")
        for limit in all_values(self.max_length):
            check_whole("max_length", limit)
        for policy in all_values(self.overlong):
            check_choice("overlong", policy, POLICIES)
        for split in self.overlong if isinstance(self.overlong, Mapping) else ():
            check_choice("a key of overlong", split, SPLITS)
        alone = (self.rank is None) != (self.num_replicas is None)
        if alone or (self.rank or 0) >= (self.num_replicas or 1):
            raise DataError("Give `rank` and `num_replicas` together, with the rank the smaller.")
        self.found_budget: int | None = None
        """What `max_tokens="auto"` came to."""

    @property
    def budget(self) -> int | None:
        """The bound on any tensor that has none of its own."""
        if self.max_tokens == "auto":
            return self.found_budget or DEFAULT_MAX_TOKENS
        default = None if self.batch_size else DEFAULT_MAX_TOKENS
        return max(map(int, all_values(self.max_tokens)), default=default)

    @property
    def tensor_budgets(self) -> dict[str, int]:
        own = self.max_tokens if isinstance(self.max_tokens, Mapping) else {}
        return {name: int(cells) for name, cells in own.items()}

    @property
    def cell_limits(self) -> dict[str, int]:
        """The most that one example may take of each tensor, or of `any`, and fit the budget."""
        fixed = None if self.max_tokens == "auto" else self.budget
        limits = {"any": fixed, **self.tensor_budgets} if fixed else {}
        if self.max_attention:
            longest = math.isqrt(self.max_attention)
            return {"any": longest} | {name: min(n, longest) for name, n in limits.items()}
        return limits

    def accumulation(self, ranks: int) -> int:
        """As `tokens_per_update` implies, or else as given."""
        budget = self.tensor_budgets.get("target", self.budget)
        if not self.tokens_per_update or not budget:
            return self.accumulate_grad_batches
        return max(1, round(self.tokens_per_update / budget / ranks))

    def overlong_policy(self, split: str) -> str:
        asked: str | None = value_for(split, self.overlong)
        return asked or self.DEFAULT_OVERLONG.get(split, "error")


def value_for(name: str, option: Any) -> Any:
    """Of an option that is one value for all, or a mapping by name."""
    return option.get(name) if isinstance(option, Mapping) else option


def all_values(option: Any) -> list[Any]:
    values = option.values() if isinstance(option, Mapping) else [option]
    return [value for value in values if value is not None]
