"""The arguments of a mixture: its corpora, and how much an epoch takes of each."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from lit_batching.arrays import Ints
from lit_batching.errors import DataError, check_choice
from lit_batching.loading.text_options import TextOptions
from lit_batching.plan.mix import quotas

LOCATIONS = ("path", "train", "val", "test")
OWN_OPTIONS = (*LOCATIONS, "source", "target", "encoding", "delimiter", "quoting", "skip_rows")


@dataclass(kw_only=True, eq=False, repr=False)
class MixtureOptions(TextOptions):
    corpora: Mapping[str, Any] | None = field(default=None, compare=False)
    """By name, each corpus's `path` or its own options. By default, the folders in `path`."""
    weights: Mapping[str, float] | None = None
    """Every corpus's share of the examples drawn, in any unit."""
    temperature: float = 1.0
    """Shares go by size ** (1 / temperature)."""
    upsample: Mapping[str, float] | None = None
    """These corpora count so many times their size."""
    epoch_size: int | None = None
    """Examples that an epoch draws. By default the sum of the sizes, after `upsample`."""
    predict_corpus: str | None = None
    """The corpus whose tag and columns `predict` gets."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for split in LOCATIONS[1:]:
            if getattr(self, split) is not None:
                raise DataError(
                    f"`{split}` belongs to a corpus: corpora={{NAME: {{{split}: ...}}}}."
                )
        for option in ("corpora", "weights", "upsample"):
            given = getattr(self, option)
            if not isinstance(given, Mapping | None):
                raise DataError(f"{option} goes by corpus name: {option}={{NAME: ..., NAME: ...}}.")
            for name, value in given.items() if given and option != "corpora" else ():
                if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
                    raise DataError(f"{option}.{name} must be a number from 0 up, not {value!r}.")
        if not (isinstance(self.temperature, Real) and self.temperature > 0):
            raise DataError(f"temperature must be above 0, not {self.temperature!r}.")
        if self.weights and (self.upsample or self.temperature != 1):
            raise DataError("`weights` fix the shares. Leave temperature and upsample out.")
        if self.max_examples:
            raise DataError("max_examples would keep only the first corpora. Set epoch_size.")

    def own_options(self, name: str, given: Any) -> dict[str, Any]:
        """What replaces the DataModule's options while this corpus is read."""
        is_options = type(given) is dict or (isinstance(given, Mapping) and "path" in given)
        options = dict(given) if is_options else {"path": given}
        for option in options:
            check_choice(f"an option of the corpus {name}", option, OWN_OPTIONS)
        if options.keys() & set(LOCATIONS):
            options.setdefault("path", None)
        for split in options.keys() & self.carved.keys():
            raise DataError(f"Give `{split}` for the corpus {name} or `{split}_size`, not both.")
        checked = TextOptions(**options)
        return {option: getattr(checked, option) for option in options}

    def quotas(self, names: Sequence[str], counts: Sequence[int]) -> Ints:
        """An epoch's draws from corpora with so many usable examples."""
        for option in ("weights", "upsample"):
            for name in getattr(self, option) or ():
                check_choice(f"a key of {option}", name, names)
        if self.weights and (lacking := [name for name in names if name not in self.weights]):
            raise DataError(f"weights has none for {', '.join(lacking)}. Give each corpus one.")
        sizes = np.array([(self.upsample or {}).get(name, 1) for name in names]) * np.array(counts)
        if self.weights:
            weights = np.array([self.weights[name] for name in names], float)
        else:  # relative to the largest, so that no temperature overflows
            weights = (sizes > 0) * (sizes / max(sizes.max(), 1e-9)) ** (1 / self.temperature)
        for name, count, weight in zip(names, counts, weights, strict=True):
            if weight and not count:
                raise DataError(f"The corpus {name} has a weight but no usable training example.")
        if not weights.any():
            raise DataError("Every corpus has a share of 0. Raise one.")
        return quotas(weights, self.epoch_size or round(sizes[weights > 0].sum()))
