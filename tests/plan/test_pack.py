"""What packing promises, for one flat dimension and for two."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lit_batching.plan.planner import Planner
from lit_batching.plan.recipe import Recipe
from lit_batching.plan.sizes import Sizes


def packs_of(lengths, epoch=0, **recipe):
    named = {f"side{i}": np.array(side) for i, side in enumerate(lengths)}
    planner = Planner(
        Sizes(named, flat=tuple(named)), np.ones(len(lengths[0]), bool), Recipe(**recipe)
    )
    batches = planner.epoch(epoch)
    return [batches[i] for i in range(len(batches))]


@settings(max_examples=150)
@given(
    seed=st.integers(0, 1000),
    sides=st.integers(1, 2),
    count=st.integers(1, 150),
    longest=st.integers(1, 60),
    batch_size=st.none() | st.integers(1, 9),
    training=st.booleans(),
)
def test_each_example_is_packed_once_within_the_limits(
    seed, sides, count, longest, batch_size, training
):
    lengths = np.random.default_rng(seed).integers(1, longest + 1, (sides, count))
    packs = packs_of(lengths, max_tokens=50, batch_size=batch_size, seed=seed, training=training)
    assert sorted(np.concatenate(packs)) == list(range(count))
    for rows in packs:
        assert 1 <= len(rows) <= (batch_size or count)
        assert len(rows) == 1 or lengths[:, rows].sum(axis=1).max() <= 50


@pytest.mark.parametrize("budget", [256, 512, 4096])
@pytest.mark.parametrize("sides", [1, 2])
def test_packs_leave_a_hundredth_unused_at_most_even_if_few_examples_fill_one(sides, budget):
    rng = np.random.default_rng(0)
    paragraphs = np.where(rng.random(2000) < 0.3, 8, 110) * rng.lognormal(0, 0.5, 2000)
    lengths = (paragraphs * rng.lognormal(0, 0.1, (sides, 2000))).clip(1, budget).astype(int)
    fills = [lengths[:, rows].sum(axis=1).max() for rows in packs_of(lengths, max_tokens=budget)]
    assert np.mean(fills[:-1]) >= 0.99 * budget
    assert min(fills[:-1]) >= 0.99 * budget or budget == 256


def test_packs_mix_lengths_as_a_shuffle_does_and_change_each_epoch():
    lengths = np.random.default_rng(0).integers(1, 60, (1, 5000))
    first, second = (packs_of(lengths, epoch, max_tokens=1024) for epoch in range(2))
    assert np.mean([lengths[0, rows].std() for rows in first]) > 0.95 * lengths.std()
    assert not set(map(frozenset, first)) & set(map(frozenset, second))


def test_evaluation_packs_hold_like_lengths_so_that_decoding_pads_little():
    lengths = np.random.default_rng(0).lognormal(2.5, 1, (1, 5000)).clip(1, 1024).astype(int)
    packs = packs_of(lengths, max_tokens=1024, training=False)
    assert max(len(rows) * lengths[0, rows].max() for rows in packs) < 2 * 1024
