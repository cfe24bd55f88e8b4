"""Small summarisation corpora, and plain implementations to check the fast ones against."""

import json
import random

from tests.support import sentence, write_lines

ORIGINAL_IDS = {"pad": 0, "unk": 1, "start": 2, "end": 3}
WORKED_EXAMPLE = [
    {
        "article": ["rain fell .", "the cat saw rex .", "the dog ran ."],
        "abstract": ["the dog ran", "rex saw tom"],
    },
    {"article": ["tom fed the cat .", "it slept ."], "abstract": ["tom fed rex"]},
]


def write_documents(folder, documents, split="train"):
    for number, document in enumerate(documents):
        write_lines(folder / split / f"{number}.json", [json.dumps(document, indent=1)])
    return folder


def write_records(file, records):
    return write_lines(file, map(json.dumps, records))


def worked_example(folder):
    """The options that read it, in file order."""
    vocab = write_lines(folder / "vocab.txt", ["the", ".", "cat", "dog", "saw", "ran"])
    path = write_documents(folder, WORKED_EXAMPLE)
    return {"path": path, "vocab": vocab, "special_ids": ORIGINAL_IDS, "order": "file"}


def random_documents(count, seed=0, abstract=(1, 3), article=(2, 4), **options):
    rng = random.Random(seed)
    sizes = {"article": article, "abstract": abstract}
    return [
        {
            key: [sentence(rng, **{"longest": 6, **options}) for _ in range(rng.randint(*size))]
            for key, size in sizes.items()
        }
        for _ in range(count)
    ]


def only_batch(data, split="train"):
    [batch] = getattr(data, f"{split}_dataloader")()
    return batch


def plain_lcs(a, b):
    above = [0] * (len(b) + 1)
    for word in a:
        row = [0]
        for j, other in enumerate(b):
            row.append(above[j] + 1 if word == other else max(row[j], above[j + 1]))
        above = row
    return above[-1]


def plain_labels(article, abstract):
    sentences, labels = [text.split() for text in article], []
    for text in abstract[: len(article)]:
        free, words = (i for i in range(len(article)) if i not in labels), text.split()
        labels.append(max(free, key=lambda i: plain_lcs(words, sentences[i])))
    return labels


def plain_copy(source, target, vocab):
    """Both lists of words in extended ids, and the extra words."""
    markers = vocab.pad_id, vocab.start_id, vocab.end_id
    known = {word: i for i, word in enumerate(vocab.tokens) if i not in markers}
    extras = list(dict.fromkeys(word for word in source if word not in known))
    known |= {word: len(vocab) + k for k, word in enumerate(extras)}
    return [known[w] for w in source], [known.get(w, vocab.unk_id) for w in target], extras
