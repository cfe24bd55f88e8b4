"""A run explained before it starts, from the plan that its loaders will follow."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lit_batching.atomic import write_text
from lit_batching.errors import check_choice, check_whole
from lit_batching.feed.feed import Feed
from lit_batching.feed.ranks import Placement
from lit_batching.formats.layout import PathLike
from lit_batching.options import SPLITS
from lit_batching.report.accounts import accounts
from lit_batching.report.batching import batching, updates
from lit_batching.report.content import content
from lit_batching.report.epoch import Epoch
from lit_batching.report.picture import picture
from lit_batching.report.table import as_text

LIMITS = ("max_attention", "max_shapes", "batch_size", "max_length", "max_examples", "order")


@dataclass(frozen=True, repr=False, eq=False)
class Report:
    """Prints as a table."""

    numbers: dict[str, Any]
    """Everything in the report, as JSON's types."""
    epochs: dict[str, Epoch]

    def __getitem__(self, split: str) -> dict[str, Any]:
        """One split's numbers."""
        return dict(self.numbers["splits"][split])

    def __repr__(self) -> str:
        return as_text(self.numbers)

    def save(self, path: PathLike) -> None:
        """As JSON."""
        text = json.dumps(self.numbers, indent=2, ensure_ascii=False)
        write_text(path, text + "\n")

    def figure(self, split: str | None = None) -> Any:
        """A matplotlib figure of the lengths and batch shapes of a split, by default the first."""
        split = split or next(iter(self.epochs), "train")
        check_choice("split", split, self.epochs)
        epoch = self.epochs[split]
        counts = f"{len(epoch.examples):,} examples in {len(epoch.batches):,} batches"
        return picture(f"{split}: {counts}, {self[split]['padding']:.1%} padding", epoch)


def make_report(
    feed: Feed[Any],
    own: Placement,
    *,
    devices: int | None = None,
    accumulate_grad_batches: int | None = None,
    epoch: int = 0,
    samples: int = 3,
) -> Report:
    """
    Explain training `epoch`, and every other split, on `devices` data-parallel ranks. These and
    the accumulation default to the DataModule's. `samples` examples of each split are decoded.
    """
    epoch, samples = check_whole("epoch", epoch, 0), check_whole("samples", samples, 0)
    data, place = feed.options, _placement(feed, own, devices, accumulate_grad_batches)
    # Without an input of its own, prediction reads the test split.
    asked = [name for name in SPLITS if name != "predict" or getattr(data, name, None) is not None]
    names = list(filter(feed.has, asked))
    feed.load(names or ["train"], own)
    splits, epochs, notes = {}, {}, []
    for name in names:
        split = feed.split(name)
        splits[name] = accounts(split, lambda: feed.supply.examples(split.input, {}))  # noqa: B023
        split.check_enough(place.ranks)
        if split.count:
            training = name == "train"
            epochs[name] = served = Epoch(split, feed.plan(name, place), epoch * training)
            splits[name] |= batching(split, served, place.ranks)
            splits[name] |= updates(served, place) if training else {}
            splits[name] |= content(feed, split, served, samples)
    if feed.is_undecided:
        notes.append(f"max_tokens=auto needs a model, so this report assumes {feed.budget}.")
    limits = {"max_tokens": feed.tensor_budgets or feed.budget}
    limits |= {option: getattr(data, option) for option in LIMITS}
    numbers = {
        "datamodule": str(data),
        "epoch": epoch,
        "devices": place.ranks,
        "accumulate_grad_batches": place.accumulation,
        "limits": {option: value for option, value in limits.items() if value},
        "notes": notes,
        "splits": splits,
    }
    return Report(json.loads(json.dumps(numbers, default=_builtin)), epochs)


def _builtin(option: Any) -> Any:
    """A limit may have been given as any mapping, or as NumPy's integer."""
    return dict(option) if isinstance(option, Mapping) else int(option)


def _placement(
    feed: Feed[Any], own: Placement, devices: int | None, accumulation: int | None
) -> Placement:
    ranks = own.ranks if devices is None else check_whole("devices", devices)
    if feed.options.tokens_per_update:  # which wins in a run too
        accumulation = feed.accumulation(ranks)
    elif accumulation is None:
        accumulation = own.accumulation
    return Placement(ranks=ranks, accumulation=check_whole("accumulate_grad_batches", accumulation))
