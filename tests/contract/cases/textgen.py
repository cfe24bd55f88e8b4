import random

from lit_batching import TextGenDataModule
from tests.contract.cases import Case
from tests.support import sentence, write_lines, write_pairs

COUNTS = {"train": 100, "val": 23, "test": 17}


def words(rng):
    return sentence(rng, longest=6)


def sentences(rng):
    return "\t".join(words(rng) for _ in range(rng.randint(1, 4)))


def attributes(rng):
    return f"user{rng.randrange(30)}\t{rng.randrange(5)}"


def records(rng):
    return ", ".join(f"key{i}[{words(rng)}]" for i in range(rng.randint(1, 4)))


def pairs(source, target):
    def write(folder):
        rng = random.Random(0)
        for split, count in COUNTS.items():
            write_pairs(folder, split, [(source(rng), target(rng)) for _ in range(count)])

    return write


def dialogues(folder):
    rng = random.Random(0)
    for split, count in COUNTS.items():
        lines = [" __eou__ ".join(words(rng) for _ in range(3)) for _ in range(count)]
        write_lines(folder / f"{split}.txt", lines)


def case(name, write, each=1, **own):
    return Case(
        name=f"textgen-{name}",
        write=write,
        make=lambda folder, **options: TextGenDataModule(path=folder, **own, **options),
        index={split: list(range(count)) * each for split, count in COUNTS.items()},
        cells=raw_cells if "tokenizer" in own else cells,
        targets=lambda b: len(b.index) if "tokenizer" in own else int((~b.target_mask).sum()),
    )


def cells(batch):
    return max(batch.source.numel(), batch.target_out.numel())


def raw_cells(batch):
    return len(batch.index) * max(len(t.split()) for t in batch.source_text + batch.target_text)


CASES = [
    case("text", pairs(words, words)),
    case("raw", pairs(sentences, words), tokenizer="raw"),
    case(
        "sentences",
        pairs(sentences, sentences),
        source_format="sentences",
        target_format="sentences",
    ),
    case("dialogue", dialogues, each=2, source_format="dialogue"),
    case("attributes", pairs(attributes, words), source_format="attributes"),
    case("records", pairs(records, words), source_format="records"),
]
