"""The planner as a plain `batch_sampler`, for use outside Lightning."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lit_batching.errors import DataError, IdleOption, check_choice
from lit_batching.feed.feed import Feed, Supply
from lit_batching.feed.loader import Loader, TrainLoader
from lit_batching.feed.measured import Measured, check_no_truncation, checked, named
from lit_batching.feed.options import BatchingOptions
from lit_batching.feed.ranks import Placement
from lit_batching.fields.batch import Batch
from lit_batching.fields.examples import Examples, Limits


class TokenBudgetSampler:
    """
    Yields this rank's lists of example numbers: those of a DataModule with these options.

    `sizes` has every example's size, or several such arrays by name. With `pack`, the budget
    bounds the sum of a batch's sizes, and not rows x largest. With `training` off, every pass is
    the same and has every example, though ranks' step counts may differ.
    """

    # The options are no attributes, since libraries take a `batch_size` for every batch's size.
    def __init__(
        self,
        *,
        sizes: ArrayLike | Mapping[str, ArrayLike],
        pack: bool = False,
        training: bool = True,
        **options: Any,
    ) -> None:
        shared = BatchingOptions(**options)
        arrays = {name: np.asarray(size) for name, size in named(sizes).items()}
        check_choice("training", training, (True, False))
        check_choice("pack", pack, (True, False))
        check_no_truncation(shared)
        if shared.prefetch:
            raise IdleOption("prefetch", "A sampler makes no batches to prepare ahead.")
        if not arrays or any(size.ndim != 1 for size in arrays.values()):
            raise DataError("A sampler never sees the dataset. Give `sizes` as arrays.")
        if shared.max_tokens == "auto":
            raise DataError("max_tokens=auto needs a Trainer and a DataModule. Give a number.")
        split, count = "train" if training else "val", len(next(iter(arrays.values())))
        lengths = {name: checked(n, count, f"The size {name!r}") for name, n in arrays.items()}
        inputs = {split: Measured(split, range(count), lengths)}
        self.feed = Feed(shared, Supply(inputs.get, partial(_numbers, pack)))
        self.feed.load([split], self._placement())
        self._loader: Loader[Batch] = TrainLoader(self) if training else Loader(self, split)
        self._steered = False

    @property
    def drop_last(self) -> bool:
        """Accelerate asks this of a batch sampler that it is about to shard. Nothing else does."""
        if self._placement().ranks > 1:
            raise DataError(
                "A TokenBudgetSampler gives each process its own batches, and sharding them again "
                "would lose examples. Leave its DataLoader out of accelerator.prepare, and move "
                "each batch to accelerator.device."
            )
        return self.feed.options.drop_last

    @property
    def sampler(self) -> SimpleNamespace:
        """Where Lightning, Fabric and Accelerate look for a `set_epoch`. The user's own wins."""
        return SimpleNamespace(set_epoch=self._follow)

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[list[int]]:
        for batch in self._loader:
            yield batch.index.tolist()

    def set_epoch(self, epoch: int) -> None:
        """Until this is called, each whole pass moves on to the next epoch by itself."""
        self._steered = True
        self._loader.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Counts the batches drawn, which a `DataLoader` with workers does ahead of its loop."""
        return self._loader.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._steered = True
        self._loader.load_state_dict(state)

    def _follow(self, epoch: int) -> None:
        if not self._steered:
            self._loader.set_epoch(epoch)

    def _placement(self) -> Placement:
        return replace(self.feed.placement(), device=None)


def _numbers(pack: bool, input: Measured, limits: Limits) -> Examples[Batch]:
    """Their batches hold nothing but an `index`."""
    ones = np.ones(len(input), np.int8)
    return Examples(sizes=input.sizes(pack), targets=ones, collate=lambda _: Batch())
