"""The planner as a plain `batch_sampler`, for use outside Lightning."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lit_batching.errors import DataError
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


@dataclass(kw_only=True, eq=False, repr=False)
class TokenBudgetSampler(BatchingOptions):
    """Yields this rank's lists of example numbers: those of a DataModule with these options."""

    sizes: ArrayLike | Mapping[str, ArrayLike]
    """Every example's size, or several such arrays by name."""
    pack: bool = False
    """Whether the budget bounds the sum of a batch's sizes, and not rows x largest."""
    training: bool = True
    """Off, every pass is the same and has every example, though ranks' step counts may differ."""

    def __post_init__(self) -> None:
        super().__post_init__()
        sizes = named(self.sizes)
        if not sizes or any(np.ndim(size) != 1 for size in sizes.values()):  # type: ignore[arg-type]
            raise DataError("A sampler never sees the dataset. Give `sizes` as arrays.")
        split, count = "train" if self.training else "val", np.size(next(iter(sizes.values())))  # type: ignore[arg-type]
        options = {option.name: getattr(self, option.name) for option in fields(BatchingOptions)}
        options |= {split: range(count), "sizes": {split: sizes}, "prefetch": 0}
        data = _Numbers(**options, collate_fn=list, loss_size=EXAMPLES, pack=self.pack)
        self._loader: Loader[Batch] = getattr(data, f"{split}_dataloader")()

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[list[int]]:
        for batch in self._loader:
            yield batch.index.tolist()

    def set_epoch(self, epoch: int) -> None:
        """Until this is called, each whole pass moves on to the next epoch by itself."""
        self._loader.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Counts the batches drawn, which a `DataLoader` with workers does ahead of its loop."""
        return self._loader.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._loader.load_state_dict(state)


class _Numbers(TokenBudgetDataModule):
    """Its batches hold nothing but their `index`."""

    def examples(self, input: Measured, limits: Limits) -> Examples[DataBatch]:
        examples = super().examples(input, limits)
        return replace(examples, collate=lambda _: DataBatch(data=None), stream=None)
