"""Key-value records of an animal's day, to be told in words."""

import csv
import random
from pathlib import Path

from lit_batching.cli.toys.seq2seq import ADJECTIVES, NOUNS, PLACES, VERBS
from lit_batching.cli.toys.splits import distinct_splits

OPTIONS = {"max_tokens": 512, "source_format": "records"}


def write(folder: Path) -> None:
    for split, rows in distinct_splits(_row):
        with (folder / f"{split}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("target", "source"), *rows])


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
