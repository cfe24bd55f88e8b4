"""Reviews in the style of SST: every node has the sentiment of the words below it."""

import random
from pathlib import Path

OPTIONS = {"max_tokens": 512}
SIZES = {"train": 1500, "valid": 200, "test": 200}

NOUNS = "acting camera cast dialogue ending music pacing plot script setting"
ADJECTIVES = {
    "good": "bold charming clever fresh funny moving sharp warm",
    "bad": "bland clumsy dull flat messy shallow slow stale",
}
OPPOSITE = {"good": "bad", "bad": "good"}


def write(folder: Path) -> None:
    rng = random.Random(0)
    trees: dict[str, None] = {}
    while len(trees) < sum(SIZES.values()):  # distinct trees, so that no split leaks
        trees[_review(rng)[1]] = None
    remaining = rng.sample(list(trees), len(trees))
    for split, size in SIZES.items():
        chosen, remaining = remaining[:size], remaining[size:]
        (folder / f"{split}.txt").write_text("".join(f"{tree}\n" for tree in chosen))


def _review(rng: random.Random) -> tuple[str, str]:
    """A label and its tree. What follows `but` decides."""
    label, opinion = _opinion(rng)
    noun = rng.choice(NOUNS.split())
    clause = f"({label} (none (none the) (none {noun})) ({label} (none is) {opinion}))"
    if rng.random() < 0.6:
        return label, clause
    return label, f"({label} {_review(rng)[1]} ({label} (none but) {clause}))"


def _opinion(rng: random.Random) -> tuple[str, str]:
    if rng.random() < 0.6:
        label = rng.choice(list(ADJECTIVES))
        return label, f"({label} {rng.choice(ADJECTIVES[label].split())})"
    label, inner = _opinion(rng)
    word = rng.choice(["not", "very"])
    label = OPPOSITE[label] if word == "not" else label
    return label, f"({label} (none {word}) {inner})"
