"""Inflection's batches against a per-example Dataset, and the time from cold files to a batch."""

import json
import sys
import tempfile
import time
from collections import defaultdict
from functools import partial
from itertools import count

import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, Dataset

from benchmarks.corpora import REAL
from benchmarks.measure import best_time, print_table, run_json
from lit_batching import InflectionDataModule

PATH = REAL / "sigmorphon2020"
PAD, START, END = 0, 1, 2
BATCHINGS = {
    "4096 tokens": {},
    "400 rows": {"batch_size": 400, "order": "random"},
    "128 rows": {"batch_size": 128, "order": "random"},
    "128 rows, 45 wide": {"batch_size": 128, "max_length": 45, "pad_to_max_length": True},
}


class PlainDataset(Dataset):
    """The usual way: a dict look-up for each character, and tensors for each example."""

    def __init__(self, language):
        lines = (PATH / f"{language}.trn").read_text(encoding="utf-8").splitlines()
        self.rows = [line.split("\t") for line in lines]
        self.ids = defaultdict(count(END + 2).__next__)

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        lemma, form, tags = self.rows[index]
        source = [self.ids[token] for token in (*lemma, *tags.split(";"))]
        target = [self.ids[character] for character in form]
        rows = [START, *source, END], [START, *target], [*target, END]
        return [torch.tensor(row) for row in rows]


def plain_collate(examples, width=None):
    ids = [pad_sequence(column, batch_first=True) for column in zip(*examples, strict=True)]
    if width:
        ids = [torch.nn.functional.pad(tensor, (0, width - tensor.shape[1])) for tensor in ids]
    return *ids, ids[0] == PAD, ids[1] == PAD


def our_epoch(loader):
    for batch in loader:
        _ = batch.source_mask, batch.target_mask


def plain_epoch(loader):
    for _ in loader:
        pass


def throughput(language):
    """Ours includes each epoch's planning. The plain loaders get our batches' rows for free."""
    dataset = PlainDataset(language)
    tensors = [dataset[index] for index in range(len(dataset))]
    for name, options in BATCHINGS.items():
        loader = InflectionDataModule(path=PATH, language=language, **options).train_dataloader()
        batches = [batch.index.tolist() for batch in loader]
        collate = partial(plain_collate, width=options.get("max_length"))
        ours, _ = best_time(partial(our_epoch, loader), 7)
        plain, stored = (
            best_time(
                partial(plain_epoch, DataLoader(rows, batch_sampler=batches, collate_fn=collate)), 2
            )[0]
            for rows in (dataset, tensors)
        )
        yield {
            "Language": language,
            "Batches": name,
            "Examples/s": f"{sum(map(len, batches)) / ours:,.0f}",
            "x plain": f"{plain / ours:.1f}",
            "x plain, tensors made beforehand": f"{stored / ours:.1f}",
        }


def first_batch(language, cache):
    start = time.perf_counter()
    data = InflectionDataModule(path=PATH, language=language, cache_dir=cache)
    data.prepare_data()
    data.setup("fit")
    next(iter(data.train_dataloader()))
    return time.perf_counter() - start


def start_up(language):
    """In fresh processes, after the imports. `prepare_data` reads all the splits."""
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (run_json(sys.executable, "inflection", language, cache) for _ in range(2))
    return {"Language": language, "Empty cache (s)": f"{cold:.2f}", "Cached (s)": f"{warm:.2f}"}


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(first_batch(*sys.argv[1:])))
    else:
        print_table("Inflection: a training epoch", [*throughput("deu"), *throughput("hin")])
        print_table("Inflection: from files to the first batch", [start_up("deu")])
