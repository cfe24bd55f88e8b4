"""Each kind of generation batch against a per-example Dataset, and packing against fairseq2."""

import re
from collections import defaultdict
from functools import partial
from itertools import count, islice

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset

from benchmarks.corpora import REAL, WORK, generated_pairs, made_up_words, pair_lengths, zipf_lines
from benchmarks.measure import PEERS, best_time, print_table, run_json
from lit_batching import LanguageModelDataModule, TextGenDataModule

BUDGET = 4096
LARGE = 200_000  # rows
SAMPLE = 40  # batches that the plain loaders are timed on
START, END = 1, 2
IDS = defaultdict(count(END + 1).__next__)

# The usual way: a dict look-up for each word, and tensors for each example.


def words(text):
    return [*(IDS[word] for word in text.split()), END]


def sentences(text, separator):
    return ([words(sentence) for sentence in text.split(separator)],)


def records(text):
    keys, values = zip(*re.findall(r"(\w[\w ]*)\[(.*?)\]", text), strict=True)
    return list(map(words, values)), [IDS[key] for key in keys]


def encode(parse, source, target):
    targets = words(target)
    return *parse(source), [START, *targets[:-1]], targets


def padded(rows):
    if isinstance(rows[0], str):
        return list(rows)
    if isinstance(rows[0][0], int):
        return pad_sequence([torch.tensor(row) for row in rows], True), list(map(len, rows))
    most, width = max(map(len, rows)), max(len(ids) for row in rows for ids in row)
    grid = [
        [ids + [0] * (width - len(ids)) for ids in row + [[]] * (most - len(row))] for row in rows
    ]
    lengths = [[len(ids) for ids in row] + [0] * (most - len(row)) for row in rows]
    return torch.tensor(grid), torch.tensor(lengths)


def collate(examples):
    return [padded(column) for column in zip(*examples, strict=True)]


class PlainDataset(Dataset):
    def __init__(self, pairs, parse):
        self.pairs, self.parse = pairs, parse

    def __len__(self):
        return len(self.pairs)

    def __getitem__(self, index):
        source, target = self.pairs[index]
        if self.parse is None:  # raw text, whose words must be counted for the budget
            max(len(source.split()), len(target.split()))
            return source, target
        return *encode(self.parse, source, target), source, target


def generated(kind, rows):
    """Zipf text in each layout, unless it is there already."""
    folder = WORK / f"generation-{kind}-{rows}"
    if not (folder / "train.tgt").exists():
        folder.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(0)
        vocabulary, (_, lengths) = made_up_words(20_000, rng), pair_lengths(rows)
        counts = np.full(rows, 3) if kind == "attributes" else rng.integers(2, 9, rows)
        sizes = rng.integers(1, {"attributes": 2, "records": 4}.get(kind, 20), counts.sum())
        items = iter(zipf_lines(sizes, vocabulary, rng).to_pylist())
        form, between = ("key{}[{}]", ", ") if kind == "records" else ("{1}", "\t")
        sources = [between.join(form.format(i, next(items)) for i in range(n)) for n in counts]
        targets = zipf_lines(lengths, vocabulary, rng).to_pylist()
        for suffix, lines in (("src", sources), ("tgt", targets)):
            (folder / f"train.{suffix}").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return {"path": folder, "source_format": kind}


def documents():
    large = generated_pairs(LARGE)["path"] / "train.tgt"
    real = {"COCO": "textbox_coco/train.txt", "WikiText-2": "wikitext2/valid.txt"}
    return {name: REAL / file for name, file in real.items()} | {"large": large}


def cases():
    """The kind, the corpus, our options, and what the plain Dataset makes of a source."""
    samsum = {"train": REAL / "textbox_samsum/valid", "quoted": True}
    e2e = {"train": REAL / "e2e/devset.csv", "source": "mr", "target": "ref"}
    talk = {"source_format": "dialogue", "context_turns": 5}
    tabbed = partial(sentences, separator="\t")
    for name, options in (("E2E", e2e), ("SAMSum", samsum), ("large", generated_pairs(LARGE))):
        yield "text", name, options, lambda text: (words(text),)
        yield "raw", name, options | {"tokenizer": "raw"}, None
    turns = {"source_format": "sentences", "separator": "[SEP]"}
    yield "sentences", "SAMSum", samsum | turns, partial(sentences, separator="[SEP]")
    yield "sentences", "large", (large := generated("sentences", LARGE)), tabbed
    daily = {"train": REAL / "dailydialog_en/en_dev_human.txt"}
    yield "dialogue", "DailyDialog", daily | talk, partial(sentences, separator="__eou__")
    yield (
        "dialogue",
        "large",
        {"train": large["path"] / "train.src", "separator": "\t"} | talk,
        tabbed,
    )
    for name, rows in (("small", 5000), ("large", LARGE)):
        options = generated("attributes", rows)
        yield "attributes", name, options, lambda text: ([IDS[v] for v in text.split("\t")],)
    yield "records", "E2E", e2e | {"source_format": "records"}, records
    yield "records", "large", generated("records", LARGE), records
    for name, file in documents().items():
        yield "language model", name, {"train": file}, lambda _: ()


def texts(batch):
    return getattr(batch, "source_text", batch.target_text), batch.target_text


def examples_a_second(loader, repeats, size=lambda batch: len(batch.index)):
    seconds, examples = best_time(lambda: sum(map(size, loader)), repeats)
    return examples / seconds


def against_plain(kind, corpus, options, parse):
    """Ours includes drawing each epoch. The plain loaders get our batches' rows for free."""
    module = LanguageModelDataModule if kind == "language model" else TextGenDataModule
    pairs, batches = [], []
    for batch in islice(module(**options, raw_text=True).train_dataloader(), SAMPLE):
        batches.append(range(len(pairs), len(pairs) + len(batch.index)))
        pairs += zip(*texts(batch), strict=True)
    dataset = PlainDataset(pairs, parse)
    plain, encoded = (
        examples_a_second(
            DataLoader(rows, batch_sampler=batches, collate_fn=collate), 3, lambda b: len(b[-1])
        )
        for rows in (dataset, [dataset[index] for index in range(len(dataset))])
    )
    repeats = 2 if corpus == "large" else 9
    ours = examples_a_second(module(**options).train_dataloader(), repeats)
    with_text = module(**options, raw_text=module is LanguageModelDataModule).train_dataloader()
    reading = examples_a_second(with_text, repeats, lambda batch: len(texts(batch)[0]))
    return {
        "Kind": kind,
        "Corpus": corpus,
        "Examples/s": f"{ours:,.0f}",
        "x plain": f"{ours / plain:.1f}",
        "x plain, if the raw text is read": f"{reading / plain:.1f}",
        "x plain, ids looked up beforehand": f"{ours / encoded:.1f}",
    }


def against_fairseq2(name, file):
    """fairseq2's `pack` gives one tensor of ids. Its `BatchLayout` adds positions and offsets."""
    loader = LanguageModelDataModule(train=file, pack=True, max_tokens=BUDGET).train_dataloader()
    packs = [(batch.target_out.numpy(), batch.target_lengths.numpy()) for batch in loader]
    ids, lengths = map(np.concatenate, zip(*packs, strict=True))
    np.savez(exported := WORK / f"documents-{name}.npz", ids=ids, lengths=lengths)
    seconds, _ = best_time(lambda: sum(1 for _ in loader), 15)
    peer = run_json(PEERS / "fairseq2/bin/python", "peers.fairseq2_pack_peer", exported, BUDGET)
    return {
        "Corpus": name,
        "M tokens/s": f"{len(ids) / seconds / 1e6:.0f}",
        "x pack and BatchLayout": f"{peer['layout'] / seconds:.1f}",
        "x pack alone": f"{peer['bare'] / seconds:.1f}",
        "Unused": f"{1 - np.mean([len(pack) for pack, _ in packs[:-1]]) / BUDGET:.2%}",
        "Packs": len(packs),
        "fairseq2's packs": peer["packs"],
    }


if __name__ == "__main__":
    rows = sorted((against_plain(*case) for case in cases()), key=lambda row: row["Kind"])
    print_table("Generation: a training epoch", rows)
    print_table("Packing", [against_fairseq2(name, file) for name, file in documents().items()])
