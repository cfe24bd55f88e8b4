import random

from lit_batching import LanguageModelDataModule
from tests.contract.cases import Case
from tests.support import sentence, write_lines

COUNTS = {"train": 120, "val": 23, "test": 17}
LONG = " ".join(["w0"] * 150)  # three parts at a budget of 64


def write(folder):
    rng = random.Random(0)
    for split, count in COUNTS.items():
        documents = [LONG, " ", *(sentence(rng) for _ in range(count - 1))]
        write_lines(folder / f"{split}.txt", documents)


def case(name, **own):
    return Case(
        name=name,
        write=write,
        make=lambda folder, **options: LanguageModelDataModule(path=folder, **own, **options),
        index={split: [0, 0, *range(count)] for split, count in COUNTS.items()},
        cells=lambda batch: batch.target_out.numel(),
        targets=lambda batch: int((~batch.target_mask).sum()),
    )


CASES = [case("lm"), case("lm-packed", pack=True)]
