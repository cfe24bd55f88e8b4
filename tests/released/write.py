"""
Writes a release's checkpoints, loader states and vocabularies, with their data and results. Copy
this folder into a checkout of that release, and run there: python -m tests.released.write FOLDER
"""

import json
import os
import random
import shutil
import sys
from itertools import islice
from pathlib import Path

from lit_batching import Seq2SeqDataModule, TokenBudgetSampler
from lit_batching.cli.toys import abstractive, inflection, textgen, tree
from lit_batching.cli.toys.splits import SIZES
from tests.released.runs import RUNS, STEPS, examples_in, watched
from tests.support import flat, indices, train_py, write_pairs
from tests.text.subword_support import hugging_face_tokenizer, pairs

LOADERS = {
    "padded": {},
    "packed": {"pack": True},
    "pooled": {"order": "pool", "pool_size": 20},
    "rows": {"max_tokens": None, "batch_size": 7},
    "carved": {"val_size": 8, "path": "data/pairs/train"},
}
VOCABS = {
    "words": {"lowercase": True},
    "characters": {"tokenizer": "characters"},
    "subwords": {"tokenizer": "unigram", "vocab_size": 36},
    "hugging_face": {"tokenizer": "data/tokenizer.json"},
}
TEXT = "The red dog </s> walks über Zebras"


def write_data(folder):
    for seed, (split, count) in enumerate({"train": 60, "valid": 8, "test": 8}.items()):
        rows = [*pairs(count - 1, seed), ("The </s> dog", "a <pad> house")]
        write_pairs(folder / "pairs", split, rows)
    large = pairs(60, 5)
    write_pairs(folder / "mixed/large", "train", large)
    write_pairs(folder / "mixed/small", "train", [pair[::-1] for pair in large[:15]])
    hugging_face_tokenizer("t5").backend_tokenizer.save(str(folder / "tokenizer.json"), False)
    for sizes in (SIZES, tree.SIZES, inflection.SIZES):
        sizes.update(zip(list(sizes), (40, 6, 6), strict=True))
    for name, toy in {"trees": tree, "forms": inflection, "records": textgen}.items():
        (folder / name).mkdir()
        toy.write(folder / name)
    rng = random.Random(0)
    (folder / "articles").mkdir()
    for split, count in SIZES.items():
        documents = (abstractive._document(rng).values() for _ in range(count))
        rows = (dict(zip(("source", "target"), map(" ".join, d), strict=True)) for d in documents)
        (folder / f"articles/{split}.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in rows))


def write_run(name, options):
    scratch, checkpoint = Path("scratch", name), f"{name}.ckpt"
    train_py(scratch / "whole", *options, "trainer.max_epochs=1", watched(scratch / "whole.txt"))
    train_py(scratch / "cut", *options, f"trainer.max_steps={STEPS}", watched(scratch / "cut.txt"))
    shutil.copy(scratch / "cut/checkpoints/last.ckpt", checkpoint)
    _, metrics = train_py(scratch / "test", "stage=test", f"ckpt_path={checkpoint}")
    unseen, predictions = examples_in(scratch / "whole.txt"), scratch / "test/predictions.txt"
    for index in examples_in(scratch / "cut.txt"):
        unseen.remove(index)
    lines = predictions.read_text().splitlines() if predictions.exists() else None
    return {"metrics": metrics, "predictions": lines, "unseen": unseen}


def stopped(loader, examples):
    whole = flat(examples(loader))
    loader.set_epoch(0)
    seen = flat(examples(islice(loader, STEPS)))
    return {"state": loader.state_dict(), "unseen": sorted(set(whole) - set(seen))}


def main(folder):
    folder.mkdir(parents=True)
    os.chdir(folder)
    write_data(Path("data"))
    results = {"runs": {}, "loaders": {}, "vocabs": {}}
    for name, options in LOADERS.items():
        options = {"path": "data/pairs", "max_tokens": 64} | options
        loader = Seq2SeqDataModule(**options).train_dataloader()
        results["loaders"][name] = {"options": options, **stopped(loader, indices)}
    options = {"sizes": [1 + i * 7 % 11 for i in range(50)], "max_tokens": 32}
    results["sampler"] = {"options": options, **stopped(TokenBudgetSampler(**options), list)}
    for name, options in VOCABS.items():
        vocab = Seq2SeqDataModule(path="data/pairs", **options).source_vocab
        vocab.save(f"{name}.json")
        ids = vocab.encode(TEXT)
        results["vocabs"][name] = {"text": TEXT, "ids": ids, "decoded": vocab.decode(ids)}
    for name, options in RUNS.items():
        results["runs"][name] = write_run(name, options.split())
    shutil.rmtree("scratch")
    Path("results.json").write_text(json.dumps(results) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
