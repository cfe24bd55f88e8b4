"""Parsing trees against NLTK, and batching them against PyTorch Geometric."""

import logging
import tempfile
import zipfile
from itertools import islice

import numpy as np
import torch
from nltk import Tree
from torch_geometric.data import Batch, Data

from benchmarks.corpora import REAL, WORK, made_up_words
from benchmarks.measure import best_time, print_table
from lit_batching import TreeDataModule
from lit_batching.formats.brackets import parse
from lit_batching.formats.files import utf8_blocks
from lit_batching.formats.treebank import pieces
from lit_batching.text.tokenizers import Whole

GENERATED = 1_000_000
SAMPLE = 10_000  # trees that a peer is timed on, since its cost a tree does not depend on the rest


def sst():
    with zipfile.ZipFile(REAL / "sst/trainDevTestTrees_PTB.zip") as archive:
        return archive.extract("trees/train.txt", WORK / "sst")


def generated(count):
    """Random trees of about 40 nodes, with 30 labels and 40,000 words in Zipf's proportions."""
    file = WORK / f"trees-{count}.txt"
    if file.exists():
        return file
    WORK.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    words = np.array(made_up_words(40_000, rng).to_pylist(), object)
    shares = np.cumsum(1 / np.arange(1, len(words) + 1))
    with (draft := file.with_suffix(".partial")).open("w", encoding="utf-8") as out:
        for size in np.exp(rng.normal(3, 0.5, count)).astype(int).clip(1, 200):
            labels = iter(rng.integers(30, size=2 * size).tolist())
            leaves = words[shares.searchsorted(rng.random(size) * shares[-1])]
            parts = [f"(T{next(labels)} {word})" for word in leaves]
            for place, width in rng.random((size, 2)).tolist():
                if len(parts) > 1:
                    at = int(place * (len(parts) - 1))
                    span = slice(at, at + 2 + (width < 0.3))
                    parts[span] = [f"(P{next(labels)} {' '.join(parts[span])})"]
            out.write(parts[0] + "\n")
    return draft.rename(file)


def parsing(name, data):
    """Both parsers start from text in memory. Ours also numbers the labels and words."""
    reader, count = data.feed.supply.input("train").readers[0], data.feed.split("train").count
    sample = data.texts("train", "target", range(min(count, SAMPLE)))
    repeats = 1 if count > SAMPLE else 5

    blocks = [block for file in reader.files for block in utf8_blocks(file, "utf-8")]

    def ours():
        for text in pieces(blocks, name):
            forest = parse(text).forest
            Whole()(forest.labels), Whole()(forest.words)

    def nltk():
        for text in sample:  # kept trees would add the garbage collector's time
            Tree.fromstring(text)

    def cold():
        with tempfile.TemporaryDirectory(dir=WORK) as cache:
            TreeDataModule(train=data.train, cache_dir=cache).setup("fit")

    seconds = best_time(ours, repeats)[0]
    peer = best_time(nltk, 3)[0] * count / len(sample)
    setup = best_time(cold, repeats)[0]
    return {
        "corpus": name,
        "files": len(reader.files),
        "trees": f"{count:,}",
        "NLTK, trees/s": f"{count / peer:,.0f}",
        "ours, trees/s": f"{count / seconds:,.0f}",
        "ratio": f"{peer / seconds:.1f}x",
        "cold `setup`, files to cache, s": f"{setup:.2f}",
        "NLTK's parsing / cold `setup`": f"{peer / setup:.1f}x",
    }


def geometric_time(batches, fields):
    """Seconds a tree to concatenate ready graphs, which have these fields and edges one way."""
    groups = [
        [Data(**{name: graph[name].clone() for name in (*fields, "edge_index")}) for graph in group]
        for group in (batch.to_pyg().to_data_list() for batch in batches)
    ]

    def concatenate():
        for graphs in groups:
            Batch.from_data_list(graphs)

    return best_time(concatenate)[0] / sum(map(len, groups))


def batching(name, data):
    """Ours is a whole epoch from the cache, with its shuffle, and each schedule cut into levels."""
    loader, count = data.train_dataloader(), data.feed.split("train").count

    def ours():
        for batch in loader:
            batch.bottom_up()

    seconds = best_time(ours, 2 if count > SAMPLE else 20)[0] / count
    sample = list(islice(loader, 30))
    peer = geometric_time(sample, ("x", "words", "has_word", "positions", "depths"))
    return {
        "corpus": name,
        "trees a batch": f"{count / len(loader):.0f}",
        "`from_data_list`, same node fields, trees/s": f"{1 / peer:,.0f}",
        "ours, trees/s": f"{1 / seconds:,.0f}",
        "ratio": f"{peer / seconds:.1f}x",
        "ratio if the peer has labels only": f"{geometric_time(sample, ['x']) / seconds:.1f}x",
    }


def main():
    torch.set_num_threads(1)
    logging.getLogger("lit_batching").setLevel(logging.ERROR)
    corpora = {"SST": sst(), "GUM": REAL / "gum/const/*.ptb", "generated": generated(GENERATED)}
    modules = {
        name: TreeDataModule(train=at, cache_dir=WORK / "cache") for name, at in corpora.items()
    }
    print_table("Parsing trees", [parsing(*corpus) for corpus in modules.items()])
    print_table("Batching trees, 4,096 nodes", [batching(*corpus) for corpus in modules.items()])


if __name__ == "__main__":
    main()
