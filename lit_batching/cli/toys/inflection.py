"""Nouns of a made-up language with vowel harmony, inflected for number and case."""

import random
from pathlib import Path

OPTIONS = {"max_tokens": 512}
SIZES = {"trn": 3000, "dev": 200, "tst": 200}

CONSONANTS = "bdgkmprstvz"
HARMONY = {"aou": "a", "eiü": "e"}  # a stem's vowels, and the one that its endings take for `A`
NUMBERS = {"SG": "", "PL": "lAr"}
CASES = {"NOM": "", "GEN": "nAn", "DAT": "yA", "ESS": "dA", "COM": " ilA"}


def write(folder: Path) -> None:
    rng = random.Random(0)
    rows: dict[str, tuple[str, str]] = {}
    while len(rows) < sum(SIZES.values()):  # distinct lemmas, so that no split leaks
        rows.update([_noun(rng)])
    remaining = rng.sample(list(rows), len(rows))
    (folder / "GOLD-TEST").mkdir()
    for suffix, size in SIZES.items():
        lemmas, remaining = remaining[:size], remaining[size:]
        text = "".join("\t".join([lemma, *rows[lemma]]) + "\n" for lemma in lemmas)
        if suffix == "tst":
            (folder / "GOLD-TEST/toy.tst").write_text(text, encoding="utf-8")
            text = "".join(f"{lemma}\t{rows[lemma][1]}\n" for lemma in lemmas)
        (folder / f"toy.{suffix}").write_text(text, encoding="utf-8")


def _noun(rng: random.Random) -> tuple[str, tuple[str, str]]:
    vowels, number, case = (rng.choice(list(table)) for table in (HARMONY, NUMBERS, CASES))
    lemma = "".join(rng.choice(CONSONANTS) + rng.choice(vowels) for _ in range(rng.randint(1, 3)))
    ending = (NUMBERS[number] + CASES[case]).replace("A", HARMONY[vowels])
    return lemma, (lemma + ending, f"N;{case};{number}")
