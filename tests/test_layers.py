"""Imports run one way, as docs/architecture.md says, and a name means one thing."""

import ast
from collections import Counter
from graphlib import TopologicalSorter

import pytest

from tests.support import ROOT

PLAIN = {"formats", "text", "store", "plan"}
MAY_IMPORT = {
    "formats": set(),
    "text": {"formats"},
    "store": set(),
    "plan": set(),
    "corpus": PLAIN,
    "scoring": {*PLAIN, "corpus"},
    "fields": {*PLAIN, "corpus"},
    "feed": {"plan", "corpus", "fields"},
    "report": {*PLAIN, "corpus", "fields", "feed"},
}
for upper in ("lightning", "tasks", "models", "cli"):
    MAY_IMPORT[upper] = set(MAY_IMPORT)
MODULES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        file.read_text(encoding="utf-8")
    )
    for file in (ROOT / "lit_batching").rglob("*.py")
}


def imported(tree):
    """Anywhere in it, so inside a function or under TYPE_CHECKING too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_a_package_imports_only_what_lies_below_it(package):
    trees = [tree for name, tree in MODULES.items() if name.split(".")[1:2] == [package]]
    names = [f"{name}.".split(".") for tree in trees for name in imported(tree)]
    layers = {name[1] for name in names if name[0] == "lit_batching"} & set(MAY_IMPORT)
    libraries = {name[0] for name in names}
    assert trees and layers <= {package, *MAY_IMPORT[package]}
    assert package == "cli" or not libraries & {"hydra", "omegaconf"}
    assert package in ("lightning", "models", "cli") or "lightning" not in libraries
    assert package not in (*PLAIN, "corpus", "scoring") or "torch" not in libraries
    assert package != "plan" or "pyarrow" not in libraries


def test_no_modules_import_each_other():
    graph = {name: set(imported(tree)) & MODULES.keys() for name, tree in MODULES.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_no_two_classes_share_a_name():
    nodes = (node for tree in MODULES.values() for node in tree.body)
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
