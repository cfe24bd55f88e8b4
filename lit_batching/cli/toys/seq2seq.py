"""English to a made-up language, which spells words backwards and orders them its own way."""

import random
from pathlib import Path

from lit_batching.cli.toys.splits import distinct_splits

OPTIONS = {"max_tokens": 512}

NOUNS = "baker cat child crow doctor farmer fox goat horse king otter pilot poet queen sailor wolf"
ADJECTIVES = "brave calm clever gentle happy hungry old proud quiet sleepy tall young"
VERBS = "calls draws feeds finds follows greets hears helps meets sees"
PLACES = "bridge castle forest garden harbour market river tower"


def write(folder: Path) -> None:
    for split, pairs in distinct_splits(_pair):
        for side, suffix in enumerate(("src", "tgt")):
            (folder / f"{split}.{suffix}").write_text("".join(f"{pair[side]}\n" for pair in pairs))


def _pair(rng: random.Random) -> tuple[str, str]:
    """The translation has no articles, adjectives after nouns, and the verb last."""
    subject, thing = _phrase(rng), _phrase(rng)
    verb = rng.choice(VERBS.split())
    place = ["near", rng.choice(PLACES.split())] if rng.random() < 0.5 else []
    english = ["the", *subject, verb, "a", *thing, *place]
    other = [*subject[::-1], *thing[::-1], *place[::-1], verb]
    return " ".join(english), " ".join(word[::-1] for word in other)


def _phrase(rng: random.Random) -> list[str]:
    return [*rng.sample(ADJECTIVES.split(), rng.randrange(3)), rng.choice(NOUNS.split())]
