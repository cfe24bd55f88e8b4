from lit_batching import AbstractiveDataModule, ExtractiveDataModule
from tests.contract.cases import Case
from tests.tasks.summaries import random_documents, write_documents

SIZES = {"train": 60, "val": 23, "test": 17}


def write(folder):
    for seed, (split, count) in enumerate(SIZES.items()):
        write_documents(folder, random_documents(count, seed, abstract=(2, 2)), split)


def abstractive(unit, each):
    return Case(
        name=f"abstractive-{unit}",
        write=write,
        make=lambda folder, **options: AbstractiveDataModule(
            path=folder, unit=unit, **{"vocab_size": 20, **options}
        ),
        index={split: [*range(count)] * each for split, count in SIZES.items()},
        cells=lambda batch: max(batch.source.numel(), batch.target_out.numel()),
        targets=lambda batch: int((~batch.target_mask).sum()),
    )


CASES = [
    abstractive("document", 1),
    abstractive("sentence", 2),
    Case(
        name="extractive",
        write=write,
        make=lambda folder, **options: ExtractiveDataModule(path=folder, **options),
        index={split: range(count) for split, count in SIZES.items()},
        cells=lambda batch: batch.source.numel(),
        targets=lambda batch: int((batch.target_out >= 0).sum()),
    ),
]
