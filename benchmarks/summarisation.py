"""Summarisation batches and labels against plain Python; with `memory`, cold starts by size."""

import json
import logging
import sys
import tempfile
from itertools import islice

import numpy as np
import pyarrow as pa
import torch

from benchmarks.corpora import REAL, WORK, made_up_words, zipf_lines
from benchmarks.measure import PeakMemory, best_time, print_table, run_json
from lit_batching import AbstractiveDataModule, ExtractiveDataModule
from lit_batching.tasks.summarisation.oracle import greedy_labels
from tests.tasks.summaries import plain_labels

BUDGETS = (4096, 32768)
PLAIN_CELLS = 200_000  # plain Python is timed on a sample of about this size


def generated(count):
    """Documents of CNN/DailyMail's size: 30 sentences and 780 words, 4 and 56 in the summary."""
    file = WORK / f"documents-{count}.jsonl"
    if not file.exists():
        WORK.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(0)
        words = made_up_words(200_000, rng)

        def side(sentences, length):
            counts = rng.gamma(5, sentences / 5, 1000).round().clip(min=1).astype(int)
            lengths = rng.gamma(4, length / 4, counts.sum()).round().clip(min=1).astype(int)
            return pa.ListArray.from_arrays(
                np.r_[0, counts.cumsum()], zipf_lines(lengths, words, rng)
            )

        with (draft := file.with_suffix(".draft")).open("w", encoding="utf-8") as out:
            for _ in range(count // 1000):
                records = pa.table({"source": side(30, 26), "target": side(4, 14)}).to_pylist()
                out.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records)
        draft.rename(file)
    return {"train": file, "target_list": "sentences"}


def corpora():
    bbc = REAL / "bbc_news_summary/Train Val Test Split.zip"
    return {
        "SciTLDR": {"path": REAL / "scitldr", "target_list": "references"},
        "BBC": {"path": bbc, "source": "document", "target": "summary"},
        "100,000 generated": generated(100_000),
    }


def pad(rows, filler=0):
    width = max(map(len, rows))
    return torch.tensor([row + [filler] * (width - len(row)) for row in rows])


def plain_copy_batch(pairs, ids, limits):
    """From raw text in memory, an example at a time, as fast_abs_rl does."""
    fields, size = [], len(ids)
    for source, target in pairs:
        source, target = source.split()[: limits["source"]], target.split()[: limits["target"] - 1]
        extras = {}
        extended = [ids.get(w) or extras.setdefault(w, size + len(extras)) for w in source]
        wanted = [ids.get(word) or extras.get(word, 3) for word in target]
        known = ([i if i < size else 3 for i in side] for side in (extended, wanted))
        fields.append((next(known), extended, [0, *next(known)], [*wanted, 2]))
    return [pad(rows, 1) for rows in zip(*fields, strict=True)]


def plain_extractive_batch(documents, ids, limits):
    """The labels are given, and each article is padded alone."""
    width = limits["source"]
    articles = [
        pad([[ids.get(word, 3) for word in text.split()[:width]] for text in article], 1)
        for article, _ in documents
    ]
    labels = [labels for _, labels in documents]
    flags = [
        float(i in row) for a, row in zip(articles, labels, strict=True) for i in range(len(a))
    ]
    return articles, pad([row[:-1] for row in labels]), pad(labels, -1), torch.tensor(flags)


def plain_inputs(batch):
    if hasattr(batch, "flags"):
        rows = (
            batch.source_sentences_text,
            batch.sentences_lengths.tolist(),
            batch.target_out.tolist(),
        )
        return [(a[:n], [i for i in row if i >= 0]) for a, n, row in zip(*rows, strict=True)]
    return list(zip(batch.source_text, batch.target_text, strict=True))


def tokens_in(batch):
    targets = 0 if hasattr(batch, "flags") else batch.num_tokens
    return int(batch.source_lengths.sum()) + targets


def batch_speed(kind, plain, options):
    data = kind(**options, share_vocab=True, vocab_size=30_004)
    loader, vocab = data.train_dataloader(), data.source_vocab
    tokens = sum(map(tokens_in, loader))
    seconds, _ = best_time(lambda: sum(1 for _ in loader), 1 if tokens > 1e7 else 15)

    # Plain Python gets such batches' raw text, from the first documents of a generated corpus.
    fewer = options | generated(2000) if "train" in options else options
    batches = kind(**fewer, vocab=vocab, raw_text=True).train_dataloader()
    sample = list(islice(batches, PLAIN_CELLS // options["max_tokens"]))
    inputs, ids = list(map(plain_inputs, sample)), {w: i for i, w in enumerate(vocab.tokens)}
    slow, _ = best_time(
        lambda: sum(1 for rows in inputs if plain(rows, ids, data.feed.options.max_length))
    )
    return compared("M tokens/s", tokens / seconds / 1e6, sum(map(tokens_in, sample)) / slow / 1e6)


def compared(unit, ours, plain):
    return {unit: f"{ours:,.1f}", "Plain": f"{plain:,.1f}", "Ratio": f"{ours / plain:.0f}x"}


def label_speed(options):
    data = ExtractiveDataModule(**options)
    corpus, sample = data.feed.supply.input("train"), np.arange(100)
    sides = [corpus.tokens[name].select(slice(10_000)) for name in ("source", "target")]
    seconds, blocks = best_time(lambda: list(greedy_labels(*sides)), 2)
    fewer = ExtractiveDataModule(**generated(2000)) if "train" in options else data
    texts = [fewer.texts("train", name, sample) for name in ("source", "target")]
    slow, labels = best_time(lambda: list(map(plain_labels, *texts)), 2)
    assert blocks[0].flat(sample).tolist() == [i for row in labels for i in row]
    return compared("Documents/s", len(sides[0]) / seconds, len(sample) / slow)


def cold_epoch(task, count):
    """Reading, labelling or copy ids, and every batch, with an empty cache."""
    (kind, _, own), options = TASKS[task], generated(int(count))
    with tempfile.TemporaryDirectory(dir=WORK) as cache, PeakMemory() as memory:
        data = kind(**options, **own, cache_dir=cache)
        seconds, _ = best_time(lambda: sum(1 for _ in data.train_dataloader()), 1)
    return {"Seconds": f"{seconds:.1f}", "Private MB": f"{memory.megabytes:.0f}"}


TASKS = {
    "copy, documents": (AbstractiveDataModule, plain_copy_batch, {}),
    "copy, sentences": (AbstractiveDataModule, plain_copy_batch, {"unit": "sentence"}),
    "extractive": (ExtractiveDataModule, plain_extractive_batch, {}),
}


def print_speed():
    rows = [
        {"Corpus": name, "Batches": task, "max_tokens": budget}
        | batch_speed(kind, plain, options | own | {"max_tokens": budget})
        for name, options in corpora().items()
        for task, (kind, plain, own) in TASKS.items()
        for budget in BUDGETS
    ]
    print_table("An epoch of summarisation batches", rows)
    print_table("Labelling", [{"Corpus": n} | label_speed(o) for n, o in corpora().items()])


def print_memory():
    rows = [
        {"Batches": task, "Documents": f"{count:,}"}
        | run_json(sys.executable, "summarisation", task, count)
        for task in ("copy, documents", "extractive")
        for count in (25_000, 100_000)
        if generated(count)  # here, so that writing it adds nothing to the child's memory
    ]
    print_table("From cold text to the end of an epoch", rows)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    match sys.argv[1:]:
        case []:
            print_speed()
        case ["memory"]:
            print_memory()
        case arguments:
            print(json.dumps(cold_epoch(*arguments)))
