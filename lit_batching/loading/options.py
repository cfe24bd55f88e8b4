"""The arguments that DataModules share. `compare=False` marks those that may differ by rank."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

from lit_batching.errors import DataError, check_choice, check_whole
from lit_batching.loading.split import POLICIES
from lit_batching.plan.recipe import ORDERS

SPLITS = ("train", "val", "test", "predict")
DEFAULT_MAX_TOKENS = 4096


@dataclass(kw_only=True, eq=False, repr=False)
class BatchingOptions:
    DEFAULT_OVERLONG: ClassVar[Mapping[str, str]] = {"train": "drop"}

    max_tokens: int | None = None
    """Bound, per device, on the cells of each token tensor. 4096 unless `batch_size` is given."""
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
    """When a mid-epoch checkpoint meets other training data: `error` or `next_epoch`."""
    prefetch: int | None = field(default=None, compare=False)
    """Batches that a thread prepares ahead. By default 2 for a CUDA device, else none."""
    accumulate_grad_batches: int = 1
    """For a loop of your own; a Trainer's value wins. So it is for the next two."""
    num_replicas: int | None = None
    rank: int | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        for option in fields(self):
            value, kind = getattr(self, option.name), option.type
            if kind is bool:
                check_choice(option.name, value, (True, False))
            elif kind is int or (kind == int | None and value is not None):
                minimum = int(option.default != 0 and option.name not in ("prefetch", "rank"))
                setattr(self, option.name, check_whole(option.name, value, minimum))
        check_choice("order", self.order, ORDERS)
        check_choice("predict_order", self.predict_order, ORDERS)
        check_choice("on_changed_data", self.on_changed_data, ("error", "next_epoch"))
        for limit in _values(self.max_length):
            check_whole("max_length", limit)
        for policy in _values(self.overlong):
            check_choice("overlong", policy, POLICIES)
        for split in self.overlong if isinstance(self.overlong, Mapping) else ():
            check_choice("a key of overlong", split, SPLITS)
        if (self.rank is None) != (self.num_replicas is None) or (self.rank or 0) >= (
            self.num_replicas or 1
        ):
            raise DataError("Give `rank` and `num_replicas` together, with the rank the smaller.")

    @property
    def budget(self) -> int | None:
        return self.max_tokens or (None if self.batch_size else DEFAULT_MAX_TOKENS)

    def overlong_policy(self, split: str) -> str:
        asked = self.overlong.get(split) if isinstance(self.overlong, Mapping) else self.overlong
        return asked or self.DEFAULT_OVERLONG.get(split, "error")


def _values(option: Any) -> list[Any]:
    values = option.values() if isinstance(option, Mapping) else [option]
    return [value for value in values if value is not None]
