"""Little tales that come back to their hero, so that a model must remember what it has read."""

import random
from pathlib import Path

from lit_batching.cli.toys.seq2seq import NOUNS, PLACES, VERBS
from lit_batching.cli.toys.splits import distinct_splits

OPTIONS = {"max_tokens": 512}


def write(folder: Path) -> None:
    for split, tales in distinct_splits(lambda rng: (_tale(rng),)):
        (folder / f"{split}.txt").write_text("".join(f"{tale}\n" for (tale,) in tales))


def _tale(rng: random.Random) -> str:
    hero, place = rng.choice(NOUNS.split()), rng.choice(PLACES.split())
    events = [
        f"the {hero} {rng.choice(VERBS.split())} a {rng.choice(NOUNS.split())} ."
        for _ in range(rng.randint(1, 3))
    ]
    return " ".join([f"a {hero} goes to the {place} .", *events, f"then it leaves the {place} ."])
