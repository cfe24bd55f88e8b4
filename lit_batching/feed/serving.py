"""From planned row numbers to batches: filled, scaled, and for a CUDA device pinned ahead."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from lit_batching.ahead import map_ahead
from lit_batching.arrays import Ints
from lit_batching.feed.ranks import Placement
from lit_batching.feed.split import Split
from lit_batching.fields.examples import B_co
from lit_batching.plan.batches import Batches
from lit_batching.plan.progress import Plan

CUDA_PREFETCH = 2


def make_batch(
    split: Split[B_co],
    plan: Plan,
    rows: Ints,
    num_tokens: int = 0,
    loss_scale: float = 1.0,
    collated: B_co | None = None,
) -> B_co:
    examples, rows = split.examples, rows.astype(np.int64)  # or each `take` would convert them
    index = rows if examples.rows is None else split.index(rows)
    batch = examples.collate(rows) if collated is None else collated
    batch.index, batch.num_tokens, batch.loss_scale = (
        torch.from_numpy(index),
        num_tokens,
        loss_scale,
    )
    if mixture := split.input.mixture:
        batch.corpus = torch.from_numpy(mixture.corpus_of(index))
    if plan.recipe.max_shapes and examples.fill:
        examples.fill(batch, plan.shape(rows))
    return batch


def serve(
    split: Split[B_co],
    plan: Plan,
    batches: Batches,
    place: Placement,
    prefetch: int | None,
    step: int = 0,
    epoch: int = 0,
) -> Iterator[B_co]:
    """This rank's share of `batches`, the first of which is at `step`."""
    tokens = batches.sums(split.examples.targets)
    update = (step + np.arange(len(batches)) // place.ranks) // place.accumulation
    # The plan gives every rank the whole update's token count, with no communication.
    totals = np.bincount(update, tokens)
    scales = place.ranks * place.loss_divisor / np.where(totals > 0, totals, 1)[update]

    mine = slice(place.rank, None, place.ranks)
    own = batches.select(mine)
    columns: list[Any] = [own, tokens[mine].tolist(), scales[mine].tolist()]
    if split.examples.stream:
        columns.append(split.examples.stream(list(own), epoch))
    make = partial(make_batch, split, plan)
    pin = place.device is not None and place.device.type == "cuda"
    ahead = CUDA_PREFETCH * pin if prefetch is None else prefetch
    if not pin and not ahead:
        return map(make, *columns)

    def prepare(job: tuple[Any, ...]) -> B_co:
        if not pin:
            return make(*job)
        with torch.cuda.device(place.device):  # or pinning would open a context on GPU 0
            return make(*job).pin_memory()

    jobs = zip(*columns, strict=True)
    return map_ahead(prepare, jobs, ahead=ahead) if ahead else map(prepare, jobs)
