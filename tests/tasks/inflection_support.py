"""Small inflection corpora."""

import random

from tests.support import write_lines

TAGS = ["V", "N", "3", "SG", "PL", "PST"]


def random_rows(count, seed=0, letters="abcVN3 éж𐌰"):
    rng = random.Random(seed)

    def word():
        return "".join(rng.choices(letters, k=rng.randint(1, 10)))

    return [(word(), word(), ";".join(rng.sample(TAGS, rng.randint(1, 4)))) for _ in range(count)]


def write_rows(path, rows):
    return write_lines(path, map("\t".join, rows))


def covered(rows):
    return [(lemma, tags) for lemma, _, tags in rows]


def write_language(folder, language, train, val=(), test=(), inside="."):
    write_rows(folder / inside / f"{language}.trn", train)
    if val:
        write_rows(folder / inside / f"{language}.dev", val)
    if test:
        write_rows(folder / inside / f"{language}.tst", covered(test))
        write_rows(folder / "GOLD-TEST" / f"{language}.tst", test)
    return folder
