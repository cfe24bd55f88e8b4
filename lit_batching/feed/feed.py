"""Each split's served examples and their plan, under the batching options."""

import copy
import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Generic

import torch

from lit_batching.errors import DataError, IdleOption, check_choice
from lit_batching.feed.options import BatchingOptions, budget_of
from lit_batching.feed.ranks import Placement, check_agreement, distributed, process_group
from lit_batching.feed.split import NO_TERMS, Input, Rules, Split, limit_of
from lit_batching.fields.examples import B_co, Examples, Limits
from lit_batching.options import SPLITS, value_for
from lit_batching.plan.mixed import MixedPlanner, SeparatePlanner
from lit_batching.plan.planner import Planner
from lit_batching.plan.progress import Plan
from lit_batching.plan.recipe import Recipe

log = logging.getLogger("lit_batching")


@dataclass(frozen=True)
class Supply(Generic[B_co]):
    """Where a feed's examples come from."""

    input: Callable[[str], Any]
    """A split's `Input`, or None."""
    examples: Callable[[Any, Limits], Examples[B_co]]
    missing: Callable[[str], DataError] | None = None
    facts: Callable[[], Mapping[str, object]] = dict
    """What all ranks must have in common, beyond their options and examples."""


class Feed(Generic[B_co]):
    """`length_limits` are a resumed run's, which stay in force in training."""

    def __init__(
        self,
        options: BatchingOptions,
        supply: Supply[B_co],
        found_budget: int | None = None,
        length_limits: Mapping[str, int] | None = None,
    ) -> None:
        self.options, self.supply, self.found_budget = options, supply, found_budget
        own = options.max_tokens if isinstance(options.max_tokens, Mapping) else {}
        self.tensor_budgets = {name: int(cells) for name, cells in own.items()}
        self._resumed = length_limits is not None
        self.length_limits = dict(self.cell_limits if length_limits is None else length_limits)
        self._splits: dict[str, Split[B_co]] = {}

    def with_budget(self, found: int) -> "Feed[B_co]":
        """The same examples, since `auto` drops none."""
        feed = copy.copy(self)
        feed.found_budget, feed._splits = found, self._splits
        return feed

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_splits": {}}

    @property
    def budget(self) -> int | None:
        """The bound on any tensor that has none of its own."""
        return budget_of(self.options, self.found_budget)

    @property
    def is_undecided(self) -> bool:
        return self.options.max_tokens == "auto" and self.found_budget is None

    @property
    def cell_limits(self) -> dict[str, int]:
        """The most that one example may take of each tensor, or of `any`, and fit the budget."""
        fixed = None if self.options.max_tokens == "auto" else self.budget
        limits = {"any": fixed, **self.tensor_budgets} if fixed else {}
        if self.options.max_attention:
            longest = math.isqrt(self.options.max_attention)
            return {"any": longest} | {name: min(n, longest) for name, n in limits.items()}
        return limits

    def accumulation(self, ranks: int) -> int:
        """As `tokens_per_update` implies, or else as given."""
        budget, wanted = (
            self.tensor_budgets.get("target", self.budget),
            self.options.tokens_per_update,
        )
        if not wanted or not budget:
            return self.options.accumulate_grad_batches
        return max(1, round(wanted / budget / ranks))

    def placement(self) -> Placement:
        """In a loop of the user's own."""
        own = self.options
        rank, ranks = (own.rank or 0, own.num_replicas) if own.num_replicas else process_group()
        cuda = torch.cuda.is_initialized()  # type: ignore[no-untyped-call]
        gpu = torch.device("cuda", torch.cuda.current_device()) if cuda else None
        return Placement(rank=rank, ranks=ranks, accumulation=self.accumulation(ranks), device=gpu)

    def has(self, name: str) -> bool:
        return self.supply.input(name) is not None

    def input(self, name: str) -> Any:
        if (input := self.supply.input(name)) is not None:
            return input
        if self.supply.missing:
            raise self.supply.missing(name)
        raise DataError(f"There is no {name} split. Give one with `{name}`.")

    def split(self, name: str) -> Split[B_co]:
        """The examples of `train`, `val`, `test` or `predict`, and which of them are served."""
        if name not in self._splits:
            self._splits[name] = split = self._select(self.input(name))
            log.info(
                "%s: %d examples; length limit %s", name, split.count, split.tightest or "none"
            )
            for loss in split.losses():
                log.warning("%s: %s", name, loss)
        return self._splits[name]

    def load(self, names: Sequence[str], place: Placement) -> None:
        """Read and check these splits. A stage needs its first; the rest may be absent."""
        present = list(filter(self.has, names))
        optional = len(names) == len(SPLITS) and present
        for name in present if optional else dict.fromkeys([names[0], *present]):
            self.split(name).check_enough(place.ranks)
        if "train" in present:
            self.split("train").examples.prepare()
            _ = self.split("train").mix  # mistakes in the shares should not wait for a batch

    def check_ranks(self, names: Sequence[str], place: Placement) -> None:
        """As `load`, but an error or a difference on any rank is raised on all."""
        if not distributed():
            self.load(names, place)
            return
        outcome: Mapping[str, object] | DataError
        try:
            self.load(names, place)
            outcome = {
                **{
                    f.name: getattr(self.options, f.name) for f in fields(self.options) if f.compare
                },
                "accumulation": place.accumulation,
                **{f"the {n} data": self.split(n).fingerprint for n in filter(self.has, names)},
                **self.supply.facts(),
            }
        except DataError as error:
            outcome = error
        check_agreement(outcome)

    def recipe(self, name: str, place: Placement) -> Recipe:
        options, training, update = self.options, name == "train", place.ranks * place.accumulation
        return Recipe(
            max_tokens=self.budget,
            tensor_tokens=self.tensor_budgets,
            max_attention=options.max_attention,
            max_shapes=options.max_shapes if training else None,
            batch_size=options.batch_size,
            batch_size_multiple=options.batch_size_multiple,
            order=options.predict_order if name == "predict" else options.order,
            pool_size=options.pool_size,
            seed=options.seed if training else 0,
            drop_last=options.drop_last and training,
            group=update if training and self.split(name).count >= update else place.ranks,
            training=training,
        )

    def plan(self, name: str, place: Placement) -> Plan:
        split, recipe = self.split(name), self.recipe(name, place)
        sizes = split.examples.sizes
        if name == "predict" or split.input.mixture is None:
            return Planner(sizes, split.keep, recipe)
        if name != "train" or (mix := split.mix) is None:
            return SeparatePlanner(sizes, split.by_corpus(), recipe)
        if len(mix) < recipe.group:
            raise DataError(f"An epoch of {len(mix)} examples fills no update. Raise epoch_size.")
        return MixedPlanner(sizes, mix, recipe)

    def trains_on(self, fingerprint: str) -> bool:
        """Version 1 kept examples with no loss term, and a run that it began goes on with them."""
        split = self.split("train")
        if split.fingerprint != fingerprint and NO_TERMS in split.dropped:
            earlier = self._select(split.input, drops_lossless=False)
            self._splits["train"] = earlier if earlier.fingerprint == fingerprint else split
        return self.split("train").fingerprint == fingerprint

    def _select(self, input: Input, drops_lossless: bool = True) -> Split[B_co]:
        options, training = self.options, input.split == "train"
        rules = Rules(
            overlong=value_for(input.split, options.overlong) or ("drop" if training else "error"),
            max_length=options.max_length,
            max_cells=self.length_limits if training else {},
            max_examples=options.max_examples if training else None,
            drops_lossless=drops_lossless,
        )
        split = Split(input, lambda limits: self.supply.examples(input, limits), rules)
        if training:
            self._check_training(split)
        return split

    def _check_training(self, split: Split[B_co]) -> None:
        options, sizes = self.options, split.examples.sizes
        for name in self.tensor_budgets:
            check_choice("a key of max_tokens", name, sizes.tensors)
        packed = len(sizes.flat) == len(sizes.lengths) and self.budget
        if options.max_shapes and not split.examples.fill:
            raise IdleOption("max_shapes", "Batches that are made by hand have no fixed shape.")
        if packed and options.order in ("fairseq", "pool"):
            raise IdleOption("order", f"order={options.order} sorts, and packs are random mixes.")
        if packed and options.batch_size_multiple > 1:
            raise IdleOption("batch_size_multiple", "A pack has as many examples as fill it.")
        if options.max_attention and sizes.flat:
            raise IdleOption("max_attention", "It bounds padded batches, and these are not.")
        if options.max_examples and split.input.mixture:
            raise DataError("max_examples would keep only the first corpora. Set epoch_size.")
        for name in sizes.tensors if self._resumed else ():
            limit, longest = limit_of(name, self.cell_limits), split.longest(name)
            if limit and longest > limit:
                raise DataError(
                    f"The checkpoint's length limit admits examples of {longest} tokens, and a "
                    f"budget of {limit} would drop them. Resume with max_tokens={longest} or more."
                )
