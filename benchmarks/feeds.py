"""The ways of feeding a model that `training.py` compares, each set to as many updates an epoch."""

from functools import partial

import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from lit_batching import PairBatch, Seq2SeqDataModule

OURS = {
    "fairseq": {"order": "fairseq"},  # which, as the tests show, is fairseq's grouping
    "tight": {},
    "mixed": {"accumulate_grad_batches": 4},
    "packed": {"pack": True},
    "static": {"max_shapes": 4},
    "packed-static": {"pack": True, "max_shapes": 1},
}


def make_feeds(name, corpus, tokens_per_update, seeds, gpu):
    """A DataModule a seed, with about `real target tokens / tokens_per_update` updates an epoch."""
    data = Seq2SeqDataModule(**corpus)
    updates = round(sum(batch.num_tokens for batch in data.train_dataloader()) / tokens_per_update)
    if name not in OURS:
        return [PeerFeed(corpus, name, updates, seed, gpu) for seed in seeds]
    options, budget = corpus | OURS[name], tokens_per_update
    batches = updates * options.get("accumulate_grad_batches", 1)
    tried = {}
    for _ in range(8):
        count = len(Seq2SeqDataModule(**options, max_tokens=budget).train_dataloader())
        tried[budget], budget = abs(count - batches), round(budget * count / batches)
    feed = FairseqFeed if name == "fairseq" else Seq2SeqDataModule
    # One budget for all seeds, since another would be another shape to compile.
    return [feed(**options, max_tokens=min(tried, key=tried.get), seed=seed) for seed in seeds]


class FairseqFeed(Seq2SeqDataModule):
    """As in fairseq, only the batches' order changes, so their shapes repeat. Made beforehand."""

    def train_dataloader(self):
        batches, order = list(super().train_dataloader()), torch.Generator().manual_seed(self.seed)
        return DataLoader(batches, batch_size=None, shuffle=True, generator=order)


class PeerFeed(Seq2SeqDataModule):
    """Our examples and validation, but training batches from a DataLoader."""

    def __init__(self, corpus, name, updates, seed, gpu):
        super().__init__(**corpus, seed=seed)
        self.peer, self.updates, self.gpu = name, updates, gpu

    def train_dataloader(self):
        singles = Seq2SeqDataModule.train_dataloader(self)
        examples = [
            (source[:s].clone(), inputs[:t].clone(), outputs[:t].clone())
            for b in singles
            for source, inputs, outputs, s, t in zip(
                b.source, b.target_in, b.target_out, b.source_lengths, b.target_lengths, strict=True
            )
        ]
        rows, generator = (
            round(len(examples) / self.updates),
            torch.Generator().manual_seed(self.seed),
        )
        order = {"shuffle": True, "generator": generator}
        if self.peer == "transformers":
            from transformers.trainer_pt_utils import LengthGroupedSampler

            lengths = [len(source) for source, _, _ in examples]
            order = {"sampler": LengthGroupedSampler(rows, lengths=lengths, generator=generator)}
        # Forked, since a spawned worker would need a file descriptor for each tensor.
        workers = (
            {
                "num_workers": 1,
                "pin_memory": True,
                "persistent_workers": True,
                "multiprocessing_context": "fork",
            }
            if self.gpu
            else {}
        )
        return DataLoader(examples, rows, collate_fn=collate, **order, **workers)


def collate(examples):
    sources, inputs, outputs = zip(*examples, strict=True)
    pad = partial(pad_sequence, batch_first=True, padding_value=1)
    lengths = [torch.tensor(list(map(len, side))) for side in (sources, outputs)]
    tokens = int(lengths[1].sum())
    return PairBatch(
        source=pad(sources),
        target_in=pad(inputs),
        target_out=pad(outputs),
        source_lengths=lengths[0],
        target_lengths=lengths[1],
        num_tokens=tokens,
        loss_scale=1 / tokens,
    )
