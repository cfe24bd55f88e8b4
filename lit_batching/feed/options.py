"""The arguments that decide batches."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from lit_batching.errors import DataError, IdleOption, check_choice, check_whole
from lit_batching.options import SPLITS, Options, all_values
from lit_batching.plan.recipe import ORDERS

DEFAULT_MAX_TOKENS = 4096
POLICIES = ("drop", "truncate", "error")


@dataclass(kw_only=True, eq=False, repr=False)
class BatchingOptions(Options):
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
        super().__post_init__()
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


def budget_of(options: BatchingOptions, found: int | None = None) -> int | None:
    if options.max_tokens == "auto":
        return found or DEFAULT_MAX_TOKENS
    default = None if options.batch_size else DEFAULT_MAX_TOKENS
    return max(map(int, all_values(options.max_tokens)), default=default)
