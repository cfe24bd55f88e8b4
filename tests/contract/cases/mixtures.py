from lit_batching import LanguageModelMixtureDataModule, MixtureDataModule
from tests.contract.cases import Case
from tests.support import write_corpus

INDEX = {
    "train": [*range(80), *range(80, 100), *range(80, 100)],
    "val": range(23),
    "test": range(17),
}


def write(folder):
    write_corpus(folder / "large", 80, 21, 9)
    write_corpus(folder / "small", 20, 2, 8)


def case(name, module, **own):
    return Case(
        name=name,
        write=write,
        make=lambda folder, **options: module(path=folder, upsample={"small": 2}, **own, **options),
        index=INDEX,
        cells=lambda batch: max(
            getattr(batch, "source", batch.target_out).numel(), batch.target_out.numel()
        ),
        targets=lambda batch: int((~batch.target_mask).sum()),
    )


CASES = [
    case("mixture", MixtureDataModule, tags=True),
    case("mixture-packed", MixtureDataModule, tags=True, pack=True),
    case("mixture-lm", LanguageModelMixtureDataModule),
]
