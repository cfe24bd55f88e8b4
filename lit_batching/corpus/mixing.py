"""Several corpora in one split, and how much an epoch takes of each."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from lit_batching.arrays import Ints
from lit_batching.errors import DataError, check_choice
from lit_batching.options import Options
from lit_batching.plan.mix import quotas

MIX_OPTIONS = ("weights", "temperature", "upsample", "epoch_size")


@dataclass(kw_only=True, eq=False, repr=False)
class MixOptions(Options):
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

    def __post_init__(self) -> None:
        super().__post_init__()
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


@dataclass(frozen=True)
class Mixture:
    """The rows of corpus i end at `ends[i]`."""

    options: MixOptions
    names: Sequence[str]
    ends: Ints

    @property
    def shares(self) -> tuple[object, ...]:
        options = self.options
        return options.weights, float(options.temperature), options.upsample, options.epoch_size

    def corpus_of(self, rows: Ints) -> Ints:
        return self.ends.searchsorted(rows, "right")

    def quotas(self, counts: Sequence[int]) -> Ints:
        """An epoch's draws from corpora with so many usable examples."""
        options, names = self.options, self.names
        for option in ("weights", "upsample"):
            for name in getattr(options, option) or ():
                check_choice(f"a key of {option}", name, names)
        if options.weights and (lacking := [n for n in names if n not in options.weights]):
            raise DataError(f"weights has none for {', '.join(lacking)}. Give each corpus one.")
        factors = np.array([(options.upsample or {}).get(name, 1) for name in names])
        sizes = factors * np.array(counts)
        if options.weights:
            factors = weights = np.array([options.weights[name] for name in names], float)
        else:  # relative to the largest, so that no temperature overflows
            weights = (sizes > 0) * (sizes / max(sizes.max(), 1e-9)) ** (1 / options.temperature)
        for name, count, factor in zip(names, counts, factors, strict=True):
            if factor and not count:
                raise DataError(
                    f"The corpus {name} has no train split, or no usable training example. Check "
                    f"its path and columns, or keep it for evaluation alone with "
                    f"upsample={{{name}: 0}} or a weight of 0."
                )
        if not weights.any():
            raise DataError("Every corpus has a share of 0. Raise one.")
        return quotas(weights, options.epoch_size or round(sizes[weights > 0].sum()))
