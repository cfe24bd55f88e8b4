"""A DataModule joins the contract with a module here that lists its `CASES`."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    name: str
    write: Callable
    """Writes about 100 training rows, and validation and test rows, to a folder."""
    make: Callable
    """Makes the DataModule from that folder and any shared options."""
    index: dict
    """The `index` values, with repeats, that an epoch of `train`, `val` and `test` must serve."""
    cells: Callable
    """The cells of a batch's largest token tensor."""
    targets: Callable
    """A batch's loss-bearing targets, counted from its tensors."""
    max_tokens: int = 64
    """Above the largest example, and small enough for a dozen batches or more."""
    shapes: bool = False

    @property
    def orders(self):
        if self.shapes:
            return ("tight",)
        packs = "packed" in self.name or self.name == "tree"
        return ("tight", "random", "file", *(() if packs else ("fairseq", "pool")))


def all_cases():
    modules = pkgutil.iter_modules(__path__, f"{__name__}.")
    return [case for module in modules for case in importlib.import_module(module.name).CASES]
