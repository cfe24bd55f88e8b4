"""The ways of feeding a model that `training.py` compares, each set to as many updates an epoch."""

from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import BatchSampler, DataLoader, IterableDataset, RandomSampler

from lit_batching import PairBatch, Seq2SeqDataModule

OURS = {"tight": {}, "packed": {"pack": True}, "packed-static": {"pack": True, "max_shapes": 1}}
VALIDATION_PACKS = 5


def make_feeds(name, accumulation, corpus, tokens_per_update, seeds, gpu):
    """A DataModule a seed, with about `real target tokens / tokens_per_update` updates an epoch."""
    batches = list(Seq2SeqDataModule(**corpus).train_dataloader())
    updates = round(sum(batch.num_tokens for batch in batches) / tokens_per_update)
    packs = Seq2SeqDataModule(**corpus, pack=True, order="random").val_dataloader()
    validation = list(islice(packs, VALIDATION_PACKS))
    options = corpus | {"accumulate_grad_batches": accumulation}
    # One budget for all seeds, since another would be another shape to compile.
    budgeted = partial(with_budget, batches=updates * accumulation, tokens=tokens_per_update)
    if name in OURS:
        options = budgeted(options | OURS[name])
        return {seed: Feed(validation, **options, seed=seed) for seed in seeds}
    if name == "fairseq":
        # The tests show this order to be fairseq's grouping. It is not told of the accumulation,
        # for which it would split batches to fill the last update.
        grouped = Seq2SeqDataModule(**budgeted(corpus | {"order": "fairseq"})).train_dataloader()
        peer = partial(fairseq_loader, [batch.pin_memory() if gpu else batch for batch in grouped])
    else:
        peer = partial(example_loader, examples_of(batches), SAMPLERS[name], updates, gpu)
    return {seed: Feed(validation, peer, **options, seed=seed) for seed in seeds}


def with_budget(options, batches, tokens):
    """The options with the `max_tokens` that comes closest to so many batches, from `tokens` on."""
    tried = {}
    for _ in range(8):
        count = len(Seq2SeqDataModule(**options, max_tokens=tokens).train_dataloader())
        tried[tokens], tokens = abs(count - batches), round(tokens * count / batches)
    return options | {"max_tokens": min(tried, key=tried.get)}


class Feed(Seq2SeqDataModule):
    """Trains on our batches or on a `peer`'s. All feeds validate on the same batches."""

    def __init__(self, validation, peer=None, **options):
        super().__init__(**options)
        self.validation, self.peer = validation, peer

    def train_dataloader(self):
        if self.peer:
            return self.peer(self.accumulate_grad_batches, torch.Generator().manual_seed(self.seed))
        return super().train_dataloader()

    def val_dataloader(self):
        return DataLoader(self.validation, batch_size=None)


class ExactMeans:
    """Serves the `count` batches of `updates`, scaled to the mean over each update's tokens."""

    def __init__(self, updates, accumulation, count):
        self.updates, self.accumulation, self.count = updates, accumulation, count

    def __len__(self):
        return self.count

    def __iter__(self):
        # Lightning divides each loss by the accumulation, in a short last update too.
        return (
            replace(batch, loss_scale=self.accumulation / sum(b.num_tokens for b in update))
            for update in self.updates
            for batch in update
        )


def fairseq_loader(batches, accumulation, generator):
    """As in fairseq, only the batches' order changes, and an update is the next few of them."""
    updates = DataLoader(batches, accumulation, shuffle=True, generator=generator, collate_fn=list)
    return ExactMeans(updates, accumulation, len(batches))


# Each of these draws an epoch: for each update, the examples of each of its batches.


def shuffled(lengths, rows, accumulation, generator):
    return cut(RandomSampler(lengths, generator=generator), rows, accumulation)


def length_grouped(lengths, rows, accumulation, generator):
    """As in transformers' Trainer, the sampler is given the rows of a whole update."""
    from transformers.trainer_pt_utils import LengthGroupedSampler

    return cut(LengthGroupedSampler(rows, lengths=lengths, generator=generator), rows, accumulation)


def rebalanced(lengths, rows, accumulation, generator):
    """transformers' `batch_rebalance`: shuffled updates, each split by length."""
    from transformers.trainer_pt_utils import BatchRebalanceSampler

    seed = int(torch.randint(2**31, (), generator=generator))
    batches = BatchRebalanceSampler(lengths, rows, 1, accumulation, seed=seed, drop_last=False)
    return BatchSampler(batches, accumulation, drop_last=False)


def cut(order, rows, accumulation):
    for update in BatchSampler(order, rows, drop_last=False):
        yield np.array_split(update, min(accumulation, len(update)))


SAMPLERS = {"plain": shuffled, "transformers": length_grouped, "rebalance": rebalanced}


class Updates(IterableDataset):
    def __init__(self, examples, draw):
        self.examples, self.draw = examples, draw

    def __iter__(self):
        for update in self.draw():
            yield [collate([self.examples[i] for i in batch]) for batch in update]


def example_loader(examples, sampler, updates, gpu, accumulation, generator):
    """A DataLoader with a fixed number of rows an update."""
    lengths = [len(source) for source, _, _ in examples]
    draw = partial(sampler, lengths, round(len(examples) / updates), accumulation)
    # Forked, since a spawned worker would need a file descriptor for each tensor.
    workers = {
        "num_workers": 1,
        "pin_memory": True,
        "persistent_workers": True,
        "multiprocessing_context": "fork",
    }
    epochs = Updates(examples, partial(draw, generator))
    loader = DataLoader(epochs, batch_size=None, **(workers if gpu else {}))
    return ExactMeans(loader, accumulation, sum(map(len, draw(torch.Generator()))))


def examples_of(batches):
    return [
        (source[:s].clone(), inputs[:t].clone(), outputs[:t].clone())
        for b in batches
        for source, inputs, outputs, s, t in zip(
            b.source, b.target_in, b.target_out, b.source_lengths, b.target_lengths, strict=True
        )
    ]


def collate(examples):
    sources, inputs, outputs = zip(*examples, strict=True)
    pad = partial(pad_sequence, batch_first=True, padding_value=1)
    lengths = [torch.tensor(list(map(len, side))) for side in (sources, outputs)]
    return PairBatch(
        source=pad(sources),
        target_in=pad(inputs),
        target_out=pad(outputs),
        source_lengths=lengths[0],
        target_lengths=lengths[1],
        num_tokens=int(lengths[1].sum()),
    )
