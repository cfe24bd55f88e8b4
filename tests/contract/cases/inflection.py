from lit_batching import InflectionDataModule
from tests.contract.cases import Case
from tests.tasks.inflection_support import random_rows, write_language


def write(folder):
    for seed, language in enumerate(["aaa", "bbb"]):
        rows = random_rows(80, seed)
        write_language(folder, language, rows[:60], rows[60:71], rows[71:])


def case(name, languages, **own):
    sizes = {"train": 60, "val": 11, "test": 9}
    return Case(
        name=name,
        write=write,
        make=lambda folder, **options: InflectionDataModule(
            path=folder, language=languages, **own | options
        ),
        index={split: range(size * len(languages)) for split, size in sizes.items()},
        cells=lambda batch: max(batch.source.numel(), batch.target_out.numel()),
        targets=lambda batch: int((~batch.target_mask).sum()),
    )


CASES = [
    case("inflection", ["aaa"]),
    case("inflection-fixed-copy", ["aaa", "bbb"], copy=True, max_length=20, pad_to_max_length=True),
]
