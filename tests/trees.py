"""Plain recursive trees, to check the array code against. A tree is (label, word or children)."""

import random
import re

from tests.support import sentence, write_lines

TOKEN = re.compile(r"[()]|[^()\s]+", re.ASCII)


def plain_parse(text, repair=False):
    """The tree, or None if the text is not exactly one."""
    tokens = [None, *TOKEN.findall(text)[::-1]]

    def is_atom():
        return tokens[-1] not in ("(", ")", None)

    def node(is_root):
        if tokens.pop() != "(" or not (is_root or is_atom()):
            raise ValueError
        label, words, children = tokens.pop() if is_atom() else "", [], []
        while is_atom():
            words.append(tokens.pop())
        while not words and tokens[-1] == "(":
            children.append(node(False))
        if repair and not children:
            words = words[:1] if len(words) == 2 else words or [label] * (len(label) == 1)
        if tokens.pop() != ")" or not (children or len(words) == 1):
            raise ValueError
        return label, children or words[0]

    try:
        tree = node(True)
    except ValueError:
        return None
    return tree if tokens == [None] else None


def plain_prune(tree, strip_root=False, max_depth=None, max_children=None, collapse_tags=False):
    def visit(label, below, depth):
        if isinstance(below, str):
            return label, below
        if (
            depth == max_depth
            or len(below) > (max_children or len(below))
            or (collapse_tags and all(isinstance(child[1], str) for child in below))
        ):
            return label, []
        return label, [visit(*child, depth + 1) for child in below]

    wrapped = tree[0] == "ROOT" and isinstance(tree[1], list) and len(tree[1]) == 1
    return visit(*(tree[1][0] if strip_root and wrapped else tree), 0)


def nodes_of(trees):
    """(label, word, parent, position, depth) for every node, in pre-order."""
    nodes = []

    def visit(label, below, parent, position, depth):
        number, is_leaf = len(nodes), isinstance(below, str)
        nodes.append((label, below if is_leaf else None, parent, position, depth))
        for place, child in enumerate([] if is_leaf else below):
            visit(*child, number, place, depth + 1)

    for tree in trees:
        visit(*tree, -1, 0, 0)
    return nodes


def nodes_in(batch, data):
    """What `nodes_of` gives, from a batch."""
    labels = [data.target_vocab.tokens[i] for i in batch.labels.tolist()]
    leaves = zip(batch.words.tolist(), batch.has_word.tolist(), strict=True)
    words = [data.word_vocab.tokens[i] if has_word else None for i, has_word in leaves]
    shape = (field.tolist() for field in (batch.parents, batch.positions, batch.depths))
    return list(zip(labels, words, *shape, strict=True))


def spell(tree, indent=None):
    """On one line or, given an indent, over many."""
    label, below = tree
    if isinstance(below, str):
        return f"({label} {below})"
    gap = " " if indent is None else "\n" + " " * (indent + 2)
    inner = None if indent is None else indent + 2
    return f"({label}{''.join(gap + spell(child, inner) for child in below)})"


def random_tree(rng, depth=3):
    label = rng.choice(["ROOT", "S", "NP", "VP"])
    if not depth or rng.random() < 0.25:
        return label, f"w{rng.randrange(20)}"
    return label, [random_tree(rng, depth - 1) for _ in range(rng.randint(1, 3))]


def random_trees(count, seed=0, depth=3):
    rng = random.Random(seed)
    return [random_tree(rng, depth) for _ in range(count)]


def write_treebank(folder, aligned=False):
    for seed, (split, count) in enumerate({"train": 120, "valid": 23, "test": 17}.items()):
        write_lines(folder / f"{split}.tgt", map(spell, random_trees(count, seed)))
        if aligned:
            rng = random.Random(seed)
            write_lines(folder / f"{split}.src", [sentence(rng) for _ in range(count)])
    return folder


def chain(depth):
    """A tree whose one word lies this far below its root."""
    return "(A " * depth + "(B word)" + ")" * depth
