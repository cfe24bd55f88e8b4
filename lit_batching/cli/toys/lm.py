"""Little tales that come back to their hero, so that a model must remember what it has read."""

import random
from pathlib import Path

from lit_batching.cli.toys.seq2seq import NOUNS, PLACES, SIZES, VERBS

OPTIONS = {"max_tokens": 512}


def write(folder: Path) -> None:
    rng = random.Random(0)
    tales: dict[str, None] = {}
    while len(tales) < sum(SIZES.values()):  # distinct, so that no split leaks
        tales[_tale(rng)] = None
    remaining = rng.sample(list(tales), len(tales))
    for split, size in SIZES.items():
        (folder / f"{split}.txt").write_text("".join(f"{tale}\n" for tale in remaining[:size]))
        remaining = remaining[size:]


def _tale(rng: random.Random) -> str:
    hero, place = rng.choice(NOUNS.split()), rng.choice(PLACES.split())
    events = [
        f"the {hero} {rng.choice(VERBS.split())} a {rng.choice(NOUNS.split())} ."
        for _ in range(rng.randint(1, 3))
    ]
    return " ".join([f"a {hero} goes to the {place} .", *events, f"then it leaves the {place} ."])
