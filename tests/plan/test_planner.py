"""The planner's promises, for any sizes and options."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lit_batching.plan.planner import Planner
from lit_batching.plan.progress import Progress, resume
from lit_batching.plan.recipe import ORDERS, Recipe
from lit_batching.plan.sizes import Sizes

LAYOUTS = [{}, {"nested": {"both": ("a", "b")}}, {"flat": ("b",)}, {"flat": ("a", "b")}]


@st.composite
def corpora(draw, layouts=LAYOUTS):
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    count, longest = draw(st.integers(1, 300)), draw(st.sampled_from([1, 3, 12, 60, 3000]))
    lengths = {name: rng.integers(1, longest + 1, count).astype(np.int16) for name in "ab"}
    keep = rng.random(count) < draw(st.sampled_from([0.6, 1]))
    keep[rng.integers(count)] = True
    return Sizes(lengths, **draw(st.sampled_from(layouts))), keep


recipes = st.builds(
    Recipe,
    max_tokens=st.sampled_from([None, 1, 8, 50, 400, 5000]),
    batch_size=st.sampled_from([None, 1, 5, 32]),
    batch_size_multiple=st.sampled_from([1, 4]),
    order=st.sampled_from(ORDERS),
    pool_size=st.sampled_from([7, 100]),
    seed=st.integers(0, 3),
    group=st.sampled_from([1, 2, 3, 8]),
    training=st.booleans(),
).filter(lambda recipe: recipe.max_tokens or recipe.batch_size)


def listed(batches):
    return [batches[i].tolist() for i in range(len(batches))]


def largest_tensor(sizes, rows):
    def cells(dimensions):
        if dimensions[0] in sizes.flat:
            return sum(int(sizes.lengths[dimensions[0]][row]) for row in rows)
        return len(rows) * math.prod(int(max(sizes.lengths[d][rows])) for d in dimensions)

    return max(map(cells, sizes.tensors.values()))


def assert_within_budget(sizes, recipe, batches):
    for rows in batches:
        assert 1 <= len(rows) <= (recipe.batch_size or math.inf)
        assert len(rows) == 1 or largest_tensor(sizes, rows) <= (recipe.max_tokens or math.inf)


@settings(max_examples=600)
@given(corpora(), recipes)
def test_each_kept_example_comes_once_and_no_budget_is_exceeded(corpus, recipe):
    sizes, keep = corpus
    kept = np.flatnonzero(keep).tolist()
    recipe = replace(recipe, group=min(recipe.group, len(kept)))
    planner = Planner(sizes, keep, recipe)
    for epoch in range(3):
        batches = listed(planner.epoch(epoch))
        served = sorted(row for rows in batches for row in rows)
        assert len(batches) == len(planner) >= recipe.group
        assert_within_budget(sizes, recipe, batches)
        assert len(set(served)) == len(served) == len(kept) - planner.left_out
        assert set(served) <= set(kept)
        if recipe.training:
            assert len(batches) % recipe.group == 0
    if planner.left_out:  # only if even one row a batch cannot fill the last update
        assert len(planner) + recipe.group > len(kept)


@settings(max_examples=200)
@given(corpora(), recipes)
def test_drop_last_keeps_whole_updates_and_repeats_nothing(corpus, recipe):
    sizes, keep = corpus
    recipe = replace(
        recipe, drop_last=True, training=True, group=min(recipe.group, int(keep.sum()))
    )
    planner = Planner(sizes, keep, recipe)
    for epoch in range(2):
        batches = listed(planner.epoch(epoch))
        served = [row for rows in batches for row in rows]
        assert 0 < len(batches) == len(planner) and len(batches) % recipe.group == 0
        assert len(set(served)) == len(served) and keep[served].all()
        assert_within_budget(sizes, recipe, batches)


@settings(max_examples=300)
@given(corpora(), st.lists(st.tuples(recipes, st.floats(0, 1)), min_size=2, max_size=3))
def test_an_epoch_resumed_under_other_recipes_serves_the_unseen(corpus, legs):
    sizes, keep = corpus
    progress, served, slack = Progress(epoch=1), [], 0
    for number, (recipe, share) in enumerate(legs, start=1):
        ranks = min(recipe.group, int(keep.sum()))
        planner = Planner(sizes, keep, replace(recipe, group=ranks, training=True))
        progress, batches = resume(progress, planner, ranks)
        assert len(batches) <= len(planner) and len(batches) % ranks == 0
        first = progress.legs[-1].done
        stop = first + int((len(batches) - first) // ranks * share) * ranks
        mine = listed(batches)[first : None if number == len(legs) else stop]
        assert_within_budget(sizes, recipe, mine)
        served += [row for rows in mine for row in rows]
        progress, slack = Progress.from_dict(progress.after(stop, False).to_dict()), ranks - 1
    assert len(set(served)) == len(served) >= keep.sum() - slack


def fairseq_batches(costs, budget, max_rows, multiple):
    """fairseq's grouping, one example at a time, with carried rows tested again."""
    batches, pending = [], []
    for cost in costs:
        while pending and (
            len(pending) == max_rows or (len(pending) + 1) * max(*pending, cost) > budget
        ):
            rows = len(pending) // multiple * multiple or len(pending)
            batches.append(pending[:rows])
            pending = pending[rows:]
        pending.append(cost)
    return [*batches, pending]


def planned_costs(sizes, recipe):
    planner = Planner(sizes, np.ones(len(sizes), bool), recipe)
    costs = np.maximum(*sizes.lengths.values())
    return [sorted(costs[rows].tolist()) for rows in listed(planner.epoch(0))]


@settings(max_examples=300)
@given(
    corpora(layouts=[{}]),
    st.sampled_from([8, 50, 400]),
    st.sampled_from([None, 6]),
    st.sampled_from([1, 4]),
)
def test_fairseq_order_groups_as_fairseq_does(corpus, budget, max_rows, multiple):
    sizes, _ = corpus
    costs = [
        max(pair)
        for pair in sorted(zip(*(x.tolist() for x in sizes.lengths.values()), strict=True))
    ]
    recipe = Recipe(
        max_tokens=budget, batch_size=max_rows, batch_size_multiple=multiple, order="fairseq"
    )
    expected = fairseq_batches(costs, budget, max_rows, multiple)
    assert sorted(planned_costs(sizes, recipe)) == sorted(map(sorted, expected))


@pytest.mark.parametrize(
    ("costs", "budget", "expected"),
    [
        ([2, 2, 2, 2, 2, 3, 3, 5], 10, [[2, 2, 2, 2], [2, 3, 3], [5]]),
        ([1] * 7 + [8], 8, [[1, 1, 1, 1], [1, 1, 1], [8]]),
    ],
)
def test_carried_rows_never_break_the_budget(costs, budget, expected):
    sizes = Sizes({"a": np.array(costs), "b": np.array(costs)})
    recipe = Recipe(max_tokens=budget, batch_size_multiple=4, order="fairseq")
    assert sorted(planned_costs(sizes, recipe)) == sorted(expected)


@pytest.fixture(scope="module")
def realistic():
    rng = np.random.default_rng(0)
    source = np.exp(rng.normal(2.8, 0.5, 30_000))
    target = source * np.exp(rng.normal(0, 0.2, len(source)))
    return Sizes({"source": source.astype(int) + 1, "target": target.astype(int) + 1})


def plan(sizes, **options):
    return Planner(sizes, np.ones(len(sizes), bool), Recipe(**{"max_tokens": 2048, **options}))


def cells(sizes, batches):
    return np.array([len(rows) * sizes.of(rows).max(axis=1).sum() for rows in batches])


def test_tight_order_halves_the_padding_of_fairseq_order_in_no_more_batches(realistic):
    tight, fairseq = (
        cells(realistic, listed(plan(realistic, order=o).epoch(0))) for o in ORDERS[:2]
    )
    real = sum(length.sum() for length in realistic.lengths.values())
    assert tight.sum() - real < (fairseq.sum() - real) / 2
    assert len(tight) <= len(fairseq)


@pytest.mark.parametrize("order", ORDERS[:-1])
@pytest.mark.parametrize("budget", [{}, {"max_tokens": None, "batch_size": 64}])
def test_most_batches_are_redrawn_each_epoch(realistic, order, budget):
    planner = plan(realistic, order=order, **budget)
    first, second = ({frozenset(rows) for rows in listed(planner.epoch(e))} for e in range(2))
    assert len(first & second) < len(first) / 4


def test_updates_mix_lengths_at_equal_cost_and_show_no_trend(realistic):
    batches = listed(plan(realistic, group=8).epoch(0))
    work = cells(realistic, batches).reshape(-1, 8)
    lengths = np.log([realistic.lengths["source"][rows].mean() for rows in batches]).reshape(-1, 8)
    assert 1 - work.mean() / work.max(axis=1).mean() < 0.03
    assert lengths.std(axis=1, ddof=1).mean() > 0.75 * lengths.std()
    assert abs(np.corrcoef(np.arange(lengths.size), lengths.ravel())[0, 1]) < 0.25


@pytest.mark.parametrize(
    "options", [{"drop_last": True, "batch_size": 4}, {"batch_size": 1, "group": 4}]
)
def test_other_examples_are_left_out_each_epoch(options):
    planner = plan(Sizes({"a": np.arange(1, 24)}), max_tokens=None, **options)
    epochs = [frozenset(planner.epoch(e).examples(slice(None)).tolist()) for e in range(6)]
    assert {len(epoch) for epoch in epochs} == {20}
    assert len(frozenset.union(*epochs)) == 23


def test_plans_do_not_drift_between_releases():
    """Checkpoints replay a plan to learn what was seen, so a change needs a new format version."""
    sizes = Sizes({"a": np.arange(20) % 7 + 1, "b": np.arange(20) % 4 + 1})
    batches = listed(plan(sizes, max_tokens=16, group=2, seed=1).epoch(2))
    assert str(batches) == (
        "[[7, 15], [17, 10], [2, 1, 9], [12, 5], [0, 14], [4], [16, 8], [19], [18, 3, 11], [13, 6]]"
    )
