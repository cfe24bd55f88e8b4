"""An epoch as a picture: for each token tensor, its examples' lengths and its batches' shapes."""

from typing import Any

import numpy as np

from lit_batching.arrays import Ints
from lit_batching.extras import require
from lit_batching.report.epoch import Epoch, Tensors

BINS = 80
BLUE, RED = "#3b6ea5", "#c0392b"


def picture(title: str, epoch: Epoch) -> Any:
    """A figure of its own, so that pyplot's state and backend are never touched."""
    require("matplotlib")
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 0.4 + 3.4 * len(epoch.tensors)), layout="constrained")
    figure.suptitle(title)
    panels = figure.subplots(len(epoch.tensors), 2, squeeze=False)
    for (left, right), (name, tensor) in zip(panels, epoch.tensors.items(), strict=True):
        _histogram(left, tensor.lengths)
        left.set(title=f"{name}: lengths", xlabel="tokens, without padding", ylabel="examples")
        right.set_title(f"{name}: batch shapes")
        _shapes(right, tensor, epoch.rows)
    for panel in panels.flat:
        panel.spines[["top", "right"]].set_visible(False)
    return figure


def _histogram(panel: Any, lengths: Ints) -> None:
    """Bins of a whole width, which cannot alias. Counts are logarithmic, to show the tail."""
    width = -(-(int(lengths.max()) + 1) // BINS)
    counts = np.bincount(lengths // width)
    panel.stairs(counts, np.arange(len(counts) + 1) * width - 0.5, fill=True, color=BLUE)
    panel.set(yscale="log", ylim=(0.7, 2 * counts.max()))
    panel.xaxis.get_major_locator().set_params(integer=True)
    _plain_ticks(panel.yaxis)


def _shapes(panel: Any, tensor: Tensors, rows: Ints) -> None:
    """A dot for each distinct shape, with an area that grows with its batches."""
    flat, budget, cells = tensor.flat, tensor.budget, tensor.cells.clip(min=1)
    points = np.stack([rows, tensor.tokens] if flat else [(cells // rows).clip(min=1), rows])
    (x, y), which, counts = np.unique(points, axis=1, return_inverse=True, return_counts=True)
    padding = 100 * (1 - np.bincount(which, tensor.tokens) / np.bincount(which, cells))
    # Small in a crowd, where large dots would seem to cross the budget.
    areas = np.clip(2000 / len(counts), 3, 25) * (1 + 3 * np.sqrt((counts - 1) / counts.max()))
    dots = panel.scatter(x, y, areas, padding, vmin=0, vmax=max(10, padding.max()), linewidths=0)
    if padding.any():
        panel.figure.colorbar(dots, ax=panel, label="padding, %")
    if flat:
        panel.set(xlabel="examples", ylabel="tokens")
        panel.set_ylim(0, 1.08 * max(y.max(), budget or 1))
        panel.xaxis.get_major_locator().set_params(integer=True)
    else:
        panel.set(xlabel="cells in a row, with padding", ylabel="rows", xscale="log", yscale="log")
        _plain_ticks(panel.xaxis, panel.yaxis)
    if budget:
        ends = np.array([x.min() / 1.1, x.max() * 1.1])
        line = np.full(2, budget) if flat else budget / ends
        panel.plot(ends, line, "--", color=RED, linewidth=1, label=f"max_tokens={budget}")
        panel.legend(frameon=False, loc="center left" if flat else "upper right")


def _plain_ticks(*axes: Any) -> None:
    """Ordinary numbers on logarithmic axes, about as many whatever the range."""
    from matplotlib import ticker

    for axis in axes:
        low, high = axis.get_view_interval()
        steps = range(1, 10) if high < 6 * low else (1, 2, 5) if high < 1000 * low else (1,)
        axis.set_major_locator(ticker.LogLocator(subs=list(steps)))
        axis.set_major_formatter("{x:,.7g}")
        axis.set_minor_formatter(ticker.NullFormatter())
