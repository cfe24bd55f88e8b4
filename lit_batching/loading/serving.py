"""From planned row numbers to batches: filled, scaled, and for a CUDA device pinned ahead."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from lit_batching.ahead import map_ahead
from lit_batching.arrays import Ints
from lit_batching.loading.collating.filling import filled
from lit_batching.loading.examples import B_co
from lit_batching.loading.ranks import Placement
from lit_batching.loading.split import Split
from lit_batching.plan.batches import Batches
from lit_batching.plan.progress import Plan

if TYPE_CHECKING:
    from lit_batching.loading.datamodule import BudgetDataModule

CUDA_PREFETCH = 2


def make_batch(
    data: "BudgetDataModule[Any, B_co]",
    split: Split[B_co],
    plan: Plan,
    rows: Ints,
    num_tokens: int = 0,
    loss_scale: float = 1.0,
    collated: B_co | None = None,
) -> B_co:
    batch = split.examples.collate(rows) if collated is None else collated
    batch.index = torch.from_numpy(split.index(rows))
    batch.num_tokens, batch.loss_scale = num_tokens, loss_scale
    if not plan.recipe.max_shapes:
        return batch
    shape = plan.shape(rows)
    return filled(batch, shape, {name: data.pad_id(name) for name in shape.widths})


def filler(data: "BudgetDataModule[Any, B_co]", split: Split[B_co], plan: Plan, rows: Ints) -> B_co:
    """Real examples, which any model can run, in a batch that counts for nothing."""
    batch = make_batch(data, split, plan, rows, loss_scale=0.0)
    batch.index, batch.filler = torch.full_like(batch.index, -1), True
    return batch


def serve(
    data: "BudgetDataModule[Any, B_co]",
    split: Split[B_co],
    plan: Plan,
    batches: Batches,
    place: Placement,
    step: int = 0,
    epoch: int = 0,
) -> Iterator[B_co]:
    """This rank's share of `batches`, the first of which is at `step`."""
    tokens = batches.sums(split.examples.targets)
    update = (step + np.arange(len(batches)) // place.ranks) // place.accumulation
    # The plan gives every rank the whole update's token count, with no communication.
    scales = place.ranks * place.loss_divisor / np.bincount(update, tokens).clip(min=1)[update]

    mine = slice(place.rank, None, place.ranks)
    own = batches.select(mine)
    columns: list[Any] = [own, tokens[mine].tolist(), scales[mine].tolist()]
    if split.examples.stream:
        columns.append(split.examples.stream(list(own), epoch))
    make = partial(make_batch, data, split, plan)
    pin = place.device is not None and place.device.type == "cuda"
    ahead = CUDA_PREFETCH * pin if data.prefetch is None else data.prefetch
    if not pin and not ahead:
        return map(make, *columns)

    def prepare(job: tuple[Any, ...]) -> B_co:
        if not pin:
            return make(*job)
        with torch.cuda.device(place.device):  # or pinning would open a context on GPU 0
            return make(*job).pin_memory()

    jobs = zip(*columns, strict=True)
    return map_ahead(prepare, jobs, ahead=ahead) if ahead else map(prepare, jobs)
