"""The array parser, against a recursive one."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lit_batching.formats.brackets import FAULTS, MAX_DEPTH, parse
from lit_batching.formats.forest import link
from lit_batching.formats.pruning import Pruning
from tests.trees import TOKEN, chain, nodes_of, plain_parse, plain_prune, spell

ATOMS = st.sampled_from(["ROOT", "S", "NP", ".", "é", "a\xa0b", "\u2028", "\x1c", "'*", "😀"])
TREES = st.recursive(
    st.tuples(ATOMS, ATOMS),
    lambda inner: st.tuples(ATOMS, st.lists(inner, min_size=1, max_size=4)),
    max_leaves=8,
)
SCRAPS = st.sampled_from(["(", ")", "(", ")", " ", "\t", "\r", "\f", "a", "bc", "é", "(A b)"])


@st.composite
def damaged(draw):
    """A tree's line with up to two tokens lost or added."""
    tokens = TOKEN.findall(spell(draw(TREES)))
    for _ in range(draw(st.integers(0, 2))):
        at = draw(st.integers(0, len(tokens)))
        tokens[at : at + draw(st.integers(0, 1))] = draw(st.lists(SCRAPS, max_size=1))
    return " ".join(tokens)


LINES = st.lists(
    (damaged() | st.lists(SCRAPS, max_size=9).map("".join)).map(
        lambda line: line.lstrip(" \t\r\f")
    ),
    min_size=1,
    max_size=6,
)


def parsed(lines, **options):
    return parse("".join(f"{line}\n" for line in lines).encode(), **options)


def nodes(forest):
    links, words = link(forest.depths), iter(forest.words.to_pylist())
    return list(
        zip(
            forest.labels.to_pylist(),
            [next(words) if has_word else None for has_word in forest.has_word],
            *(array.tolist() for array in (links.parents, links.positions, forest.depths)),
            strict=True,
        )
    )


@settings(max_examples=300)
@given(LINES, st.booleans())
def test_each_line_parses_or_fails_as_it_would_alone(lines, repair):
    # After an unfinished tree, a `)` in the first column belongs to that tree.
    lines = [line if i == 0 else line.lstrip(") \t\r\f") for i, line in enumerate(lines)]
    result = parsed(lines, blank_rows=True, repair=repair)
    trees = [plain_parse(line, repair) for line in lines]
    assert result.texts.to_pylist() == lines
    assert (result.faults == 0).tolist() == [tree is not None for tree in trees]
    assert result.forest.sizes.tolist() == [len(nodes_of([t])) if t else 0 for t in trees]
    assert nodes(result.forest) == nodes_of(filter(None, trees))


@given(st.lists(st.tuples(TREES, st.sampled_from([None, 0]), st.integers(0, 2)), min_size=1))
def test_layout_and_blank_lines_change_nothing(layouts):
    texts = [spell(tree, indent) for tree, indent, _ in layouts]
    result = parsed([" \n" * gap + text for text, (*_, gap) in zip(texts, layouts, strict=True)])
    assert result.texts.to_pylist() == texts
    assert nodes(result.forest) == nodes_of(tree for tree, *_ in layouts)


@given(st.lists(TREES, min_size=3, max_size=3), st.data())
def test_a_pretty_tree_that_lost_a_bracket_fails_alone(trees, data):
    texts = [spell(tree, 0) for tree in trees]
    at = data.draw(st.sampled_from([i for i, c in enumerate(texts[1]) if c in "()"]))
    texts[1] = texts[1][:at] + texts[1][at + 1 :]
    result = parsed(texts)
    assert (result.faults > 0).tolist() == [False, True, False]
    assert nodes(result.forest) == nodes_of(trees[::2])


@given(
    st.lists(TREES, min_size=1, max_size=4),
    st.fixed_dictionaries(
        {
            "strip_root": st.booleans(),
            "max_depth": st.none() | st.integers(1, 3),
            "max_children": st.none() | st.integers(1, 3),
            "collapse_tags": st.booleans(),
        }
    ),
)
def test_pruning_equals_the_recursive_rules(trees, options):
    forest, _ = Pruning(**options)(parsed([*map(spell, trees), "(broken"]).forest)
    pruned = [plain_prune(tree, **options) for tree in trees]
    assert nodes(forest) == nodes_of(pruned)
    assert forest.sizes.tolist() == [*(len(nodes_of([tree])) for tree in pruned), 0]


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("( (S (A a)) )", [3]),
        ("((A a) (B b))", [3]),
        ("(S\n  (A a)\n)\n(B b)", [2, 1]),
        ("(A\n  a)", [1]),
        ("  (A a)\n  (S\n    (B b))\n (C c)", [1, 2, 1]),
        ("(A a)\n (B b\n(C c)", [1, 0, 1]),
        ("(A a)\n)(\n(C c)", [1, 0, 1]),
        ("(S (\nFAILED\n(C c)", [0, 0, 1]),
        ("(S\n  (A a))\n  (B b))\n(C c)", [0, 1]),
    ],
)
def test_where_trees_begin_and_end(text, sizes):
    assert parsed([text]).forest.sizes.tolist() == sizes


def test_each_fault_is_told_apart():
    lines = ["", "no parse", "(A a", "(A a) (B b)", "(S (A a) b)", "(S (A a) ())", "(S ((A a)))"]
    result = parsed([*lines, chain(MAX_DEPTH + 1), chain(MAX_DEPTH)], blank_rows=True)
    assert result.faults.tolist() == [*range(1, len(FAULTS) + 1), 0]
    assert np.array_equal(result.forest.depths, np.arange(MAX_DEPTH + 1))
