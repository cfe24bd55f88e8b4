"""What became of each example of a split."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lit_batching.arrays import Ints
from lit_batching.feed.split import Input, Split
from lit_batching.fields.examples import Examples

FIRST_FEW = 3


def accounts(split: Split[Any], uncut: Callable[[], Examples[Any]]) -> dict[str, Any]:
    """`uncut` measures the examples as they were before any truncation."""
    input, members = split.input, split.input.members
    rows = split.index(np.arange(len(split.keep)))
    read = len(rows) if members is None else int(np.count_nonzero(members[rows]))
    cut = _truncated(split, uncut()) if len(split.truncated) else {}
    return {
        "input_rows": len(input) if members is None else int(np.count_nonzero(members)),
        "read": read,
        "dropped": {reason: cited(input, rows) for reason, rows in split.dropped.items()},
        "truncated": {reason: cited(input, rows) for reason, rows in cut.items()},
        "past_max_examples": read - sum(map(len, split.dropped.values())) - split.count,
        "kept": split.count,
        "length_limits": dict(split.tightest),
    }


def cited(input: Input, rows: Ints) -> dict[str, Any]:
    """How many these are, and where to find the first few."""
    first = np.unique(rows)[:FIRST_FEW].tolist()
    return {"count": len(rows), "first": [input.locate(row) for row in first]}


def _truncated(split: Split[Any], uncut: Examples[Any]) -> dict[str, Ints]:
    """An example counts under the first limit that it is over, as a dropped one does."""
    sizes, reasons = uncut.sizes, {}
    rows = np.arange(len(sizes)) if uncut.rows is None else uncut.rows
    left = np.isin(rows, split.truncated)
    for limit in split.limits:
        if (over := left & (limit.measure(uncut) > limit.size)).any():
            reasons[str(limit)] = rows[over]
            left &= ~over
    return reasons
