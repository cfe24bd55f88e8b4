import random

import torch
from torch.nn.utils.rnn import pad_sequence

from lit_batching import TokenBudgetDataModule
from tests.contract.cases import Case

COUNTS = {"train": 120, "val": 23, "test": 17}
SIDES = ("source", "target")


def dataset(count):
    rng = random.Random(count)
    return [{side: [7] * rng.randint(1, 12) for side in SIDES} for _ in range(count)]


def padded(examples):
    return {s: pad_sequence([torch.tensor(e[s]) for e in examples], True) for s in SIDES}


def packed(examples):
    return {s: torch.cat([torch.tensor(e[s]) for e in examples]) for s in SIDES}


def case(name, **own):
    own |= {split: dataset(count) for split, count in COUNTS.items()}
    return Case(
        name=name,
        write=lambda folder: None,
        make=lambda _, **options: TokenBudgetDataModule(
            sizes=SIDES, loss_size="target", **own, **options
        ),
        index={split: range(count) for split, count in COUNTS.items()},
        cells=lambda batch: max(ids.numel() for ids in batch.data.values()),
        targets=lambda batch: int(batch.data["target"].count_nonzero()),
    )


CASES = [case("own", collate_fn=padded), case("own-packed", collate_fn=packed, pack=True)]
