"""Any map-style dataset, with the user's own collate function."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch
from lightning_utilities import apply_to_collection
from torch import Tensor
from torch.utils.data import ConcatDataset, IterableDataset

from lit_batching.arrays import Array, Ints
from lit_batching.corpus.mixing import MIX_OPTIONS, MixOptions, Mixture
from lit_batching.errors import DataError, IdleOption, check_choice
from lit_batching.feed.feed import Supply
from lit_batching.feed.measured import Measured, Size, check_no_truncation, checked, named
from lit_batching.fields.batch import Batch, Movable
from lit_batching.fields.examples import Examples, Limits
from lit_batching.formats.layout import PathLike, names_split
from lit_batching.lightning.datamodule import BudgetDataModule
from lit_batching.options import SPLITS, changed
from lit_batching.store.cache import Cache
from lit_batching.tasks.own_dataset import measuring
from lit_batching.tasks.own_dataset.fetching import Fetcher, Workers
from lit_batching.tasks.own_dataset.measuring import TERMS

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
        corpus = None if self.corpus is None else move(self.corpus)
        return replace(self, index=move(self.index), corpus=corpus, data=data)


@dataclass(kw_only=True, eq=False, repr=False)
class TokenBudgetDataModule(BudgetDataModule[DataBatch], MixOptions):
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
        self._measured: dict[str, Measured | None] = {}  # which no checkpoint changes
        check_no_truncation(self)
        if self.persistent_workers and not self.num_workers:
            raise IdleOption("persistent_workers", "There are no workers without num_workers.")
        for option in () if self.corpora else changed(self, *MIX_OPTIONS):
            raise IdleOption(option, "Only a mixture has shares, and there are no `corpora`.")
        for split in SPLITS:
            if self.corpora and split != "predict" and getattr(self, split) is not None:
                raise DataError(
                    f"`{split}` belongs to a corpus: corpora={{NAME: {{{split}: ...}}}}."
                )
            for dataset in self._datasets(split):
                indexed = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
                if dataset is not None and (not indexed or isinstance(dataset, NO_DATASETS)):
                    raise DataError(
                        f"`{split}` is a {type(dataset).__name__}. Give a map-style dataset, with "
                        "__len__ and __getitem__: batches are planned before any example is read."
                    )

    @property
    def corpus_names(self) -> list[str]:
        return list(map(str, self.corpora or ()))

    def prepare_data(self) -> None:
        if self.sizes_key:  # or the other ranks would wait for work that they must repeat
            super().prepare_data()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_measured": {}}

    def _supply(self) -> Supply[DataBatch]:
        return Supply(self._input, self._examples)

    def _datasets(self, split: str) -> list[Any]:
        """Each corpus's, or None. A corpus is a training set, or a mapping of splits."""
        if not self.corpora or split == "predict":
            return [getattr(self, split)]
        corpora = (c if isinstance(c, dict) else {"train": c} for c in self.corpora.values())
        return [next((c[key] for key in c if names_split(key, split)), None) for c in corpora]

    def _input(self, split: str) -> Measured | None:
        if split == "predict" and self.predict is None:
            test = self._input("test")
            return None if test is None else replace(test, split=split)
        if split not in self._measured:
            self._measured[split] = self._measure(split)
        return self._measured[split]

    def _measure(self, split: str) -> Measured | None:
        datasets = self._datasets(split)
        if not (present := {i: own for i, own in enumerate(datasets) if own is not None}):
            return None
        parts = [self._lengths(split, dataset, number) for number, dataset in present.items()]
        lengths = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        terms = lengths.pop(TERMS, None)
        if not self.corpora or split == "predict":
            return Measured(split, datasets[0], lengths, terms)
        ends = np.cumsum([0 if dataset is None else len(dataset) for dataset in datasets])
        mixture = Mixture(self, self.corpus_names, ends)
        content = repr((mixture.names, ends.tolist(), mixture.shares))
        return Measured(
            split, ConcatDataset(present.values()), lengths, terms, content, None, mixture
        )

    def _examples(self, input: Measured, limits: Limits) -> Examples[DataBatch]:
        fetcher = Fetcher(input.dataset, self.collate_fn, self.seed_examples)
        workers = Workers(fetcher, self.num_workers, self.persistent_workers)
        # Evaluation draws the same under any seed, so that runs can be compared.
        seed = self.seed if input.split == "train" else None

        def stream(batches: Sequence[Ints], epoch: int) -> Iterator[DataBatch]:
            return (DataBatch(data=value) for value in workers.stream((seed, epoch), batches))

        return Examples(
            sizes=input.sizes(self.pack),
            targets=self._targets(input),
            collate=lambda rows: DataBatch(data=fetcher[(seed, 0), rows]),
            stream=stream,
        )

    def _lengths(self, split: str, dataset: Any, number: int) -> dict[str, Ints]:
        found = self._unchecked_lengths(split, dataset, number).items()
        return {n: checked(v, len(dataset), f"The {split} split's size {n!r}") for n, v in found}

    def _unchecked_lengths(self, split: str, dataset: Any, number: int) -> dict[str, Array]:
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
        recipe = "sizes", self.sizes_key, split, number, len(dataset), list(rest), labels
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
            for name, size in named(given).items()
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
