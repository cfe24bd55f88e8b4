"""A mixture's plan, against the rings of draws that it must serve."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lit_batching.plan.mix import Mix
from lit_batching.plan.mixed import DrawPlanner, MixedPlanner
from lit_batching.plan.progress import Progress, resume
from lit_batching.plan.recipe import ORDERS, Recipe
from lit_batching.plan.sizes import Sizes

COUNTS = (150, 20, 3)
MEMBERS = np.split(np.arange(sum(COUNTS)), np.cumsum(COUNTS)[:-1])
LAYOUTS = [*({"order": order} for order in ORDERS), {"max_shapes": 3}, {"batch_size": 3}]
mixes = st.tuples(st.integers(30, 200), st.integers(0, 60), st.integers(0, 9)).map(
    lambda quotas: Mix(MEMBERS, quotas)
)


def sizes(flat=False):
    lengths = np.random.default_rng(0).lognormal(1.5, 0.7, (2, sum(COUNTS))).clip(1, 40).astype(int)
    named = dict(zip(("source", "target"), lengths, strict=True))
    return Sizes(named, flat=tuple(named) * flat)


def served(batches, part=slice(None)):
    return Counter(batches.examples(part).tolist())


@settings(max_examples=60)
@given(mixes, st.sampled_from(LAYOUTS), st.booleans(), st.integers(1, 4), st.integers(0, 9))
def test_epochs_are_equally_long_and_cover_a_corpus_before_it_repeats(
    mix, layout, flat, group, seed
):
    recipe = Recipe(max_tokens=80, group=group, seed=seed, **layout)
    planner, drawn = MixedPlanner(sizes(flat), mix, recipe), np.zeros(sum(COUNTS), int)
    for epoch in range(6):
        batches = planner.epoch(epoch)
        assert len(batches) == len(planner) and len(planner) % group == 0
        for rows in map(batches.__getitem__, range(len(batches))):
            own = planner.sizes.of(rows)
            assert (own.sum(axis=1).max() if flat else own.max() * len(rows)) <= 80
            if recipe.max_shapes:
                shape = planner.shape(rows)
                assert len(rows) <= shape.rows and own[0].max() <= shape.widths["source"]
            np.add.at(drawn, rows, 1)
        for members, quota in zip(MEMBERS, mix.quotas, strict=True):
            assert drawn[members].sum() == quota * (epoch + 1) and np.ptp(drawn[members]) <= 1


@settings(max_examples=40)
@given(
    mixes,
    st.booleans(),
    st.lists(
        st.tuples(st.integers(1, 3), st.sampled_from([60, 90]), st.integers(0, 1)),
        min_size=2,
        max_size=3,
    ),
)
def test_other_ranks_budgets_and_seeds_finish_exactly_the_epochs_draws(mix, flat, legs):
    progress, seen = Progress(epoch=5), Counter()
    for leg, (ranks, budget, seed) in enumerate(legs, 1):
        recipe = Recipe(max_tokens=budget, group=ranks, seed=seed)
        planner = MixedPlanner(sizes(flat), mix, recipe)
        progress, batches = resume(progress, planner, ranks)
        assert len(batches) <= len(planner) and len(batches) % ranks == 0
        start = progress.legs[-1].done
        stop = len(batches) if leg == len(legs) else min(start + ranks, len(batches))
        seen += served(batches, slice(start, stop))
        progress = Progress.from_dict(progress.after(stop, finished=False).to_dict())
    missed = Counter(mix.draws(legs[0][2], 5).tolist())
    missed.subtract(seen)
    assert min(missed.values()) == 0 and missed.total() < legs[-1][0]  # no step for every rank


def test_draws_that_overflow_their_epoch_are_sorted_and_as_a_last_resort_reported(caplog):
    mix = Mix(MEMBERS, (100, 0, 0))
    planner = MixedPlanner(sizes(), mix, Recipe(max_tokens=80, order="random"))
    draws = mix.draws(0, 1)
    planner._length = DrawPlanner(planner, draws, 1).needed - 2
    assert served(planner.epoch(1)) == Counter(draws.tolist()) and not caplog.records
    planner._length = 3
    lost = 100 - served(planner.epoch(1)).total()
    assert f"{lost} of this epoch's 100 draws are left out" in caplog.text


@pytest.mark.parametrize("max_tokens", [None, 80])
def test_spare_batches_are_few(max_tokens):
    members = np.split(np.arange(40_000), [39_000])
    lengths = np.random.default_rng(0).integers(1, 9, 40_000)
    recipe = Recipe(max_tokens=max_tokens, batch_size=None if max_tokens else 16)
    planner = MixedPlanner(Sizes({"source": lengths}), Mix(members, (14_500, 1_500)), recipe)
    assert len(planner) / planner.of_epoch(7, 0).needed <= (1.03 if max_tokens else 1)
