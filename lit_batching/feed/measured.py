"""A split that is known only by its examples' sizes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from lit_batching.arrays import Array, Bools, Ints
from lit_batching.corpus.mixing import Mixture
from lit_batching.errors import DataError
from lit_batching.feed.options import BatchingOptions
from lit_batching.options import all_values
from lit_batching.plan.sizes import Sizes

Size: TypeAlias = ArrayLike | str | Callable[[Any], Any]
"""Every example's size, a column, or a function of an example."""

ONLY = "tokens"  # the name of a size that was given none


@dataclass
class Measured:
    """Only the sizes can tell whether the dataset has changed."""

    split: str
    dataset: Any
    lengths: dict[str, Ints]
    terms: Ints | None = None
    """Each example's labels that are not -100, if they were counted."""
    content: str = ""
    members: Bools | None = None
    mixture: Mixture | None = None

    def __len__(self) -> int:
        return len(self.dataset)

    def locate(self, row: int, column: str | None = None) -> str:
        return f"the {self.split} dataset, example {row}"

    def sizes(self, pack: bool) -> Sizes:
        return Sizes(self.lengths, flat=tuple(self.lengths) if pack else ())


def check_no_truncation(options: BatchingOptions) -> None:
    if "truncate" in all_values(options.overlong):
        raise DataError(
            "Only your dataset can truncate its examples. Cut them there and give the sizes "
            "after the cut, or set overlong=drop."
        )


def named(sizes: Size | Sequence[str] | Mapping[str, Size]) -> dict[str, Size]:
    if isinstance(sizes, Mapping):
        return dict(sizes)
    columns = [sizes] if isinstance(sizes, str) else sizes
    if isinstance(columns, Sequence) and columns and isinstance(columns[0], str):
        return {str(column): str(column) for column in columns}
    return {ONLY: sizes}


def checked(lengths: Array, count: int, what: str) -> Ints:
    if lengths.shape != (count,):
        raise DataError(
            f"{what} has shape {lengths.shape}, but there are {count:,} examples. Give one number "
            "for each. Arrays for several splits go by split: sizes={'train': ..., 'val': ...}."
        )
    if lengths.dtype.kind not in "iuf":
        raise DataError(f"{what} must hold numbers, not {lengths.dtype}.")
    valid = (lengths >= 0) & (lengths < 1 << 31)
    if lengths.dtype.kind == "f":
        valid &= lengths == np.floor(lengths)
    if not valid.all():
        row = int(valid.argmin())
        raise DataError(
            f"{what} is {lengths[row]} for example {row}. A size is a whole number, from 0 to "
            "2**31 - 1, of tokens, frames or the like."
        )
    return lengths.astype(np.int32, copy=False)
