"""The planner as a plain `batch_sampler`, for use outside Lightning."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lit_batching.errors import DataError, check_choice
from lit_batching.loading.batch import Batch
from lit_batching.loading.examples import Examples, Limits
from lit_batching.loading.loader import Loader
from lit_batching.loading.options import BatchingOptions
from lit_batching.tasks.own_dataset.datamodule import (
    EXAMPLES,
    DataBatch,
    Measured,
    TokenBudgetDataModule,
)
from lit_batching.tasks.own_dataset.measuring import named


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
        shared, arrays = BatchingOptions(**options), named(sizes)
        check_choice("training", training, (True, False))
        if not arrays or any(np.ndim(size) != 1 for size in arrays.values()):  # type: ignore[arg-type]
            raise DataError("A sampler never sees the dataset. Give `sizes` as arrays.")
        split, count = "train" if training else "val", np.size(next(iter(arrays.values())))  # type: ignore[arg-type]
        options = {option.name: getattr(shared, option.name) for option in fields(shared)}
        options |= {split: range(count), "sizes": {split: arrays}, "prefetch": 0}
        data = _Numbers(**options, collate_fn=list, loss_size=EXAMPLES, pack=pack)
        self._loader: Loader[Batch] = getattr(data, f"{split}_dataloader")()
        self._steered = False

    @property
    def drop_last(self) -> bool:
        """Accelerate asks this of a batch sampler that it is about to shard. Nothing else does."""
        if self._loader.data.placement().ranks > 1:
            raise DataError(
                "A TokenBudgetSampler gives each process its own batches, and sharding them again "
                "would lose examples. Leave its DataLoader out of accelerator.prepare, and move "
                "each batch to accelerator.device."
            )
        return self._loader.data.drop_last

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


class _Numbers(TokenBudgetDataModule):
    """Its batches hold nothing but their `index`."""

    def examples(self, input: Measured, limits: Limits) -> Examples[DataBatch]:
        examples = super().examples(input, limits)
        return replace(examples, collate=lambda _: DataBatch(data=None), stream=None)
