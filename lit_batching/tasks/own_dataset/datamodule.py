"""Any map-style dataset, with the user's own collate function."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from lightning_utilities import apply_to_collection
from torch import Tensor
from torch.utils.data import IterableDataset

from lit_batching.arrays import Array, Bools, Ints
from lit_batching.errors import DataError, check_choice
from lit_batching.formats.layout import PathLike
from lit_batching.loading.batch import Batch, Movable
from lit_batching.loading.datamodule import BudgetDataModule
from lit_batching.loading.examples import Examples, Limits
from lit_batching.loading.options import SPLITS
from lit_batching.plan.sizes import Sizes
from lit_batching.store.cache import Cache
from lit_batching.tasks.own_dataset import measuring
from lit_batching.tasks.own_dataset.fetching import Fetcher, Workers
from lit_batching.tasks.own_dataset.measuring import TERMS, Size

EXAMPLES = "examples"
NO_DATASETS = (IterableDataset, str, dict)  # though they may have a length and items


@dataclass(kw_only=True)
class DataBatch(Batch):
    data: Any
    """What the collate function returned."""

    def to(self, device: torch.device | str | int, non_blocking: bool | None = None) -> Self:
        """Other objects than tensors get a plain `.to(device)`, as they would from Lightning."""
        if non_blocking is None:
            non_blocking = torch.device(device).type == "cuda"

        def move(value: Any) -> Any:
            tensor = isinstance(value, Tensor)
            return value.to(device, non_blocking=non_blocking) if tensor else value.to(device)

        # Mappings are walked, since a `BatchEncoding` would move itself in place.
        data = apply_to_collection(self.data, Movable, move, wrong_dtype=Mapping, allow_frozen=True)
        return replace(self, index=move(self.index), data=data)


@dataclass
class Measured:
    """A split's dataset and sizes. Only the sizes can tell whether it has changed."""

    split: str
    dataset: Any
    lengths: dict[str, Ints]
    terms: Ints | None = None
    """Each example's labels that are not -100, if they were counted."""
    content: str = ""
    members: Bools | None = None

    def __len__(self) -> int:
        return len(self.dataset)

    def locate(self, row: int, column: str | None = None) -> str:
        return f"the {self.split} dataset, example {row}"


@dataclass(kw_only=True, eq=False, repr=False)
class TokenBudgetDataModule(BudgetDataModule[Measured, DataBatch]):
    """The budget holds if `collate_fn` pads no further than the largest size in a batch."""

    train: Any = field(default=None, compare=False)
    """Anything with `__len__` and `__getitem__`. So are the next three."""
    val: Any = field(default=None, compare=False)
    test: Any = field(default=None, compare=False)
    predict: Any = field(default=None, compare=False)
    """The test split by default."""
    sizes: Size | Sequence[str] | Mapping[str, Any] = field(compare=False)
    """A column, a function of an example or an array; several by name; or any of these by split."""
    collate_fn: Callable[[list[Any]], Any] = field(compare=False)
    loss_size: str | None = None
    """The size that counts an example's loss terms, less any -100; or `examples`."""
    pack: bool = False
    """Whether `collate_fn` concatenates examples, so that the budget bounds their sum."""
    num_workers: int = field(default=0, compare=False)
    persistent_workers: bool = field(default=False, compare=False)
    seed_examples: bool = True
    """Off, a dataset that draws nothing is read faster, and through `__getitems__` if it can."""
    sizes_key: str | None = field(default=None, compare=False)
    """Keeps computed sizes in the cache under this name. Change it whenever they change."""
    cache_dir: PathLike | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._drops_lossless = True
        if any(self.overlong_policy(split) == "truncate" for split in SPLITS):
            raise DataError(
                "Only your dataset can truncate its examples. Cut them there and give the sizes "
                "after the cut, or set overlong=drop."
            )
        for split in SPLITS:
            dataset = getattr(self, split)
            indexed = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
            if dataset is not None and (not indexed or isinstance(dataset, NO_DATASETS)):
                raise DataError(
                    f"`{split}` is a {type(dataset).__name__}. Give a map-style dataset, with "
                    "__len__ and __getitem__: batches are planned before any example is read."
                )

    def prepare_data(self) -> None:
        if self.sizes_key:  # or the other ranks would wait for work that they must repeat
            super().prepare_data()

    def read(self, split: str) -> Measured | None:
        if split == "predict" and self.predict is None:
            test = self.input("test")
            return None if test is None else replace(test, split=split)
        if (dataset := getattr(self, split)) is None:
            return None
        lengths = {
            name: measuring.checked(found, len(dataset), f"The {split} split's size {name!r}")
            for name, found in self._lengths(split, dataset).items()
        }
        terms = lengths.pop(TERMS, None)
        return Measured(split, dataset, lengths, terms)

    def examples(self, input: Measured, limits: Limits) -> Examples[DataBatch]:
        fetcher = Fetcher(input.dataset, self.collate_fn, self.seed_examples)
        workers = Workers(fetcher, self.num_workers, self.persistent_workers)
        # Evaluation draws the same under any seed, so that runs can be compared.
        seed = self.seed if input.split == "train" else None

        def stream(batches: Sequence[Ints], epoch: int) -> Iterator[DataBatch]:
            return (DataBatch(data=value) for value in workers.stream((seed, epoch), batches))

        targets = self._targets(input)
        return Examples(
            sizes=Sizes(input.lengths, flat=tuple(input.lengths) if self.pack else ()),
            targets=targets,
            unusable={"no loss term": targets == 0} if self._drops_lossless else {},
            collate=lambda rows: DataBatch(data=fetcher[(seed, 0), rows]),
            stream=stream,
        )

    def continues_epoch(self, state: dict[str, Any]) -> bool:
        """An epoch that version 1 began has the examples with no loss term, and ends with them."""
        if not state["finished"] and state["data"] != self.split("train").fingerprint:
            for drops in (False, True):
                self._drops_lossless = drops
                self._splits.pop("train", None)
                if state["data"] == self.split("train").fingerprint:
                    break
        return super().continues_epoch(state)

    def can_fill(self) -> bool:
        return False

    def _lengths(self, split: str, dataset: Any) -> dict[str, Array]:
        sizes = self._sizes_of(split, dataset)
        # Unasked, only a size of this name holds labels: audio, say, may well hold a -100.
        labels = self.loss_size or "labels"
        stored = {name: measuring.stored_lengths(dataset, size) for name, size in sizes.items()}
        if stored.get(labels) is not None:
            stored[TERMS] = measuring.stored_lengths(dataset, sizes[labels], terms=True)
        lengths = {name: found for name, found in stored.items() if found is not None}
        if not (rest := {name: size for name, size in sizes.items() if name not in lengths}):
            return lengths

        def compute() -> list[dict[str, Array]]:
            return [measuring.computed_lengths(dataset, rest, self.num_workers, labels)]

        if not self.sizes_key:
            return lengths | compute()[0]
        recipe = "sizes", self.sizes_key, split, len(dataset), list(rest), labels
        return lengths | dict(Cache(self.cache_dir).entry(recipe, [], compute).arrays)

    def _sizes_of(self, split: str, dataset: Any) -> dict[str, Size]:
        """Less the columns that a test or prediction split lacks, such as its labels."""
        given = self.sizes
        if isinstance(given, Mapping) and given.keys() & set(SPLITS):
            for name in given:
                check_choice("a key of sizes by split", name, SPLITS)
            given = given.get(split, {})
        labelled = split in ("train", "val")
        sizes = {
            name: size
            for name, size in measuring.named(given).items()
            if not isinstance(size, str) or measuring.has_column(dataset, size, labelled)
        }
        if not sizes:
            raise DataError(f"`sizes` gives nothing that the {split} split has. Add one for it.")
        return sizes

    def _targets(self, input: Measured) -> Ints:
        lengths, name = input.lengths, self.loss_size
        if name is None and len(lengths) == 1:
            [name] = lengths
        if input.split in ("train", "val") and len(input):
            if name is None:
                raise DataError(
                    f"Say what the loss is a mean over: set loss_size to {', '.join(lengths)} or "
                    f"{EXAMPLES}."
                )
            check_choice("loss_size", name, [*lengths, EXAMPLES])
        if name is not None and input.terms is not None:
            return input.terms
        return lengths[name] if name in lengths else np.ones(len(input), np.int8)
