"""News of made-up people, as numbered JSON. Most names occur once, so they have to be copied."""

import json
import random
from pathlib import Path

OPTIONS = {"max_tokens": 1024, "vocab_size": 48}
SIZES = {"train": 1500, "val": 100, "test": 100}

DEEDS = {"won": "race prize match", "bought": "farm boat horse", "lost": "key map coat"}
CHATTER = "likes fears watches recalls"
SCENERY = "rain sea hills moon wind snow"


def write(folder: Path) -> None:
    rng = random.Random(0)
    for split, size in SIZES.items():
        (folder / split).mkdir()
        for number in range(size):
            (folder / split / f"{number}.json").write_text(json.dumps(_document(rng)))


def _document(rng: random.Random) -> dict[str, list[str]]:
    """The abstract tells who won, who bought and who lost, wherever the article hides them."""
    deeds = [(_name(rng), deed, rng.choice(things.split())) for deed, things in DEEDS.items()]
    article = [f"{name} {deed} the {thing} today ." for name, deed, thing in deeds]
    for _ in range(rng.randint(1, 4)):
        verb, scene = rng.choice(CHATTER.split()), rng.choice(SCENERY.split())
        article.append(f"{_name(rng)} {verb} the {scene} .")
    rng.shuffle(article)
    return {"article": article, "abstract": [" ".join([*deed, "."]) for deed in deeds]}


def _name(rng: random.Random) -> str:
    return "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(3))
