"""Imports run one way, as docs/architecture.md says."""

import ast

import pytest

from tests.support import ROOT

BELOW_LOADING = {"formats", "text", "store", "plan"}
MAY_IMPORT = {
    "formats": set(),
    "text": {"formats"},
    "store": set(),
    "plan": set(),
    "loading": BELOW_LOADING,
    "tasks": {*BELOW_LOADING, "loading"},
    "models": {*BELOW_LOADING, "loading", "tasks"},
    "cli": {*BELOW_LOADING, "loading", "tasks", "models"},
}


def imported(package):
    for file in (ROOT / "lit_batching" / package).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".") for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_a_package_imports_only_what_lies_below_it(package):
    names = list(imported(package))
    layers = {name[1] for name in names if name[0] == "lit_batching"} & set(MAY_IMPORT)
    libraries = {name[0] for name in names}
    assert layers <= {package, *MAY_IMPORT[package]}
    assert package == "cli" or not libraries & {"hydra", "omegaconf"}
    assert package not in BELOW_LOADING or not libraries & {"torch", "lightning"}
    assert package not in ("store", "plan") or "pyarrow" not in libraries
