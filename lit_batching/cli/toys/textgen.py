"""Key-value records of an animal's day, to be told in words."""

import csv
import random
from pathlib import Path

from lit_batching.cli.toys.seq2seq import ADJECTIVES, NOUNS, PLACES, SIZES, VERBS

OPTIONS = {"max_tokens": 512, "source_format": "records"}


def write(folder: Path) -> None:
    rng = random.Random(0)
    rows: dict[str, str] = {}
    while len(rows) < sum(SIZES.values()):  # distinct texts, so that no split leaks
        rows.update([_row(rng)])
    remaining = rng.sample(list(rows), len(rows))
    for split, size in SIZES.items():
        with (folder / f"{split}.csv").open("w", newline="") as file:
            chosen, remaining = remaining[:size], remaining[size:]
            csv.writer(file).writerows([("source", "target"), *((rows[t], t) for t in chosen)])


def _row(rng: random.Random) -> tuple[str, str]:
    """A text, and its records in any order."""
    who = " ".join([*rng.sample(ADJECTIVES.split(), rng.randrange(2)), rng.choice(NOUNS.split())])
    facts = {"who": who, "does": rng.choice(VERBS.split())}
    text = f"The {who} {facts['does']} a friend"
    if rng.random() < 0.7:
        facts["where"] = rng.choice(PLACES.split())
        text += f" near the {facts['where']}"
    records = [f"{key}[{value}]" for key, value in facts.items()]
    return f"{text} .", ", ".join(rng.sample(records, len(records)))
