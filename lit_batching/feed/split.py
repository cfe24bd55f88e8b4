"""Which of a split's examples are served: the length limits, and what happens beyond them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Protocol

import numpy as np
import xxhash

from lit_batching.arrays import Bools, Ints
from lit_batching.corpus.mixing import Mixture
from lit_batching.errors import DataError, check_choice
from lit_batching.fields.examples import B_co, Examples, Limits
from lit_batching.plan.mix import Mix

NO_TERMS = "no loss term"


class Input(Protocol):
    """A split as the user gave it: rows that `Batch.index` counts."""

    split: str
    content: str
    """Changes whenever the rows do."""
    members: Bools | None
    """The rows that belong to this split, if not all do."""
    mixture: Mixture | None

    def __len__(self) -> int: ...

    def locate(self, row: int, column: str | None = None) -> str: ...


@dataclass(frozen=True, kw_only=True)
class Rules:
    overlong: str
    max_length: int | Mapping[str, int | None] | None
    max_cells: Mapping[str, int]
    """The budget, for training. Elsewhere an example over it gets a batch to itself."""
    max_examples: int | None
    drops_lossless: bool = True


@dataclass(frozen=True)
class Limit:
    name: str
    size: int
    option: str

    def measure(self, examples: Examples[Any]) -> Ints:
        """What each example has of the thing that this limits."""
        if self.option == "max_tokens":
            return examples.sizes.cells(self.name)
        return (examples.unpacked or examples.sizes).lengths[self.name]

    def __str__(self) -> str:
        return f"{self.name} over {self.option}={self.size}"


def limit_of(tensor: str, cell_limits: Mapping[str, int]) -> int | None:
    return cell_limits.get(tensor, cell_limits.get("any"))


class Split(Generic[B_co]):
    """`keep` marks the `examples` served. `dropped` and `truncated` list input rows."""

    def __init__(
        self, input: Input, measure: Callable[[Limits], Examples[B_co]], rules: Rules
    ) -> None:
        self.input, self.examples = input, measure({})
        self.keep = self._members()
        self.limits = self._limits(rules)
        self.dropped: dict[str, Ints] = {}
        self.truncated = self.index(np.empty(0, np.int64))
        if rules.overlong == "truncate":
            self._truncate(measure)
        for reason, unreadable in self.examples.unreadable.items():
            self._drop(reason, unreadable)
        if input.split == "train":
            for reason, unusable in self.examples.unusable.items():
                self._drop(reason, unusable)
            if rules.drops_lossless:
                self._drop(NO_TERMS, self.examples.targets == 0)
        for limit in self.limits:
            if rules.overlong == "error":
                self._refuse(limit)
            self._drop(str(limit), self._over(limit))
        if rules.max_examples and len(kept := np.flatnonzero(self.keep)) > rules.max_examples:
            self.keep[kept[rules.max_examples] :] = False
        self.count = int(np.count_nonzero(self.keep))

    def index(self, examples: Ints) -> Ints:
        """The input row of each of these examples."""
        rows = self.examples.rows
        return (examples if rows is None else rows[examples]).astype(np.int64)

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever the examples served do."""
        fingerprint = xxhash.xxh3_128(self.input.content.encode())
        for array in (self.keep, *self.examples.sizes.lengths.values()):
            fingerprint.update(np.ascontiguousarray(array).data)
        return fingerprint.hexdigest()

    @property
    def tightest(self) -> Limits:
        """The length limits in effect."""
        return {limit.name: limit.size for limit in sorted(self.limits, key=lambda x: -x.size)}

    @cached_property
    def mix(self) -> Mix | None:
        """What an epoch of training draws, if this is a mixture."""
        if (mixture := self.input.mixture) is None:
            return None
        members = self.by_corpus()
        return Mix(members, mixture.quotas(list(map(len, members))).tolist())

    def by_corpus(self) -> list[Ints]:
        """Of a mixture, the examples served."""
        assert self.input.mixture is not None
        kept = np.flatnonzero(self.keep)
        return np.split(kept, self.index(kept).searchsorted(self.input.mixture.ends[:-1]))

    def longest(self, *tensors: str) -> int:
        """The most cells that a served example takes of one of these tensors, or else of any."""
        sizes = self.examples.sizes
        cells = map(sizes.cells, tensors or sizes.tensors)
        return max(int(each.max(where=self.keep, initial=0)) for each in cells)

    def losses(self) -> list[str]:
        """What was dropped or cut, in words."""
        changes = {f"dropped, {reason}": rows for reason, rows in self.dropped.items()}
        return [
            f"{len(rows):,} {change} (first: {self.input.locate(int(rows[0]))})"
            for change, rows in {**changes, "truncated": self.truncated}.items()
            if len(rows)
        ]

    def check_enough(self, ranks: int) -> None:
        """Training needs an example for each rank. Evaluation makes up the difference."""
        if self.count < {"train": ranks, "predict": 0}.get(self.input.split, 1):
            reasons = "".join(f"; {loss}" for loss in self.losses())
            raise DataError(
                f"The {self.input.split} split has {self.count} usable examples, too few for "
                f"{ranks} device(s){reasons}. Add data, relax the limits or use fewer devices."
            )

    def _members(self) -> Bools:
        members, rows = self.input.members, self.examples.rows
        if members is None:
            return np.ones(len(self.examples.sizes), bool)
        return members.copy() if rows is None else members[rows]

    def _limits(self, rules: Rules) -> list[Limit]:
        sizes, asked = self.examples.unpacked or self.examples.sizes, rules.max_length
        counts = [name for dimensions in sizes.nested.values() for name in dimensions[:-1]]
        if not isinstance(asked, Mapping):
            asked = {name: asked for name in sizes.lengths if name not in counts}
        elif self.input.split == "train":  # other splits may lack a side
            known = dict.fromkeys([*sizes.lengths, *["sentences"] * bool(counts)])
            for name in asked:
                check_choice("a key of max_length", name, known)
        asked = dict.fromkeys(counts, asked.get("sentences")) | dict(asked)
        if self.input.split == "predict" and "source" in sizes.lengths:
            asked.pop("target", None)  # whether a row is answered depends on its source alone
        limits = [Limit(name, n, "max_length") for name in sizes.lengths if (n := asked.get(name))]
        cells = {name: limit_of(name, rules.max_cells) for name in self.examples.sizes.tensors}
        return limits + [Limit(name, n, "max_tokens") for name, n in cells.items() if n]

    def _over(self, limit: Limit) -> Bools:
        return limit.measure(self.examples) > limit.size

    def _truncate(self, measure: Callable[[Limits], Examples[B_co]]) -> None:
        over = np.zeros_like(self.keep)
        for limit in self.limits:
            over |= self._over(limit)
        self.truncated = self.index(np.flatnonzero(over & self.keep))
        self.examples = measure(self.tightest)
        self.keep = self._members()

    def _drop(self, reason: str, examples: Bools) -> None:
        if len(dropped := np.flatnonzero(examples & self.keep)):
            self.dropped[reason] = self.index(dropped)
            self.keep[dropped] = False

    def _refuse(self, limit: Limit) -> None:
        if len(over := np.flatnonzero(self._over(limit) & self.keep)):
            where = self.input.locate(int(self.index(over)[0]), limit.name)
            length = limit.measure(self.examples)[over[0]]
            raise DataError(
                f"{where}: the {limit.name} has length {length}, over "
                f"{limit.option}={limit.size} ({len(over):,} in the {self.input.split} split are). "
                f"Raise {limit.option}, or set overlong to truncate or drop."
            )
