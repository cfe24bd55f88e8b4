"""How long 8 ranks wait for the heaviest, how much an update mixes lengths, and pickled size."""

import pickle

import numpy as np

from benchmarks.corpora import PAIRS, generated_pairs
from benchmarks.measure import print_table
from lit_batching import Seq2SeqDataModule

RANKS = 8


def measure(name, options):
    modules = [Seq2SeqDataModule(**options, num_replicas=RANKS, rank=r) for r in range(RANKS)]
    cells, lengths = np.array(
        [
            [(b.source.numel() + b.target_out.numel(), np.log(b.source.shape[1])) for b in loader]
            for loader in (data.train_dataloader() for data in modules)
        ]
    ).T
    beyond_vocabs = len(pickle.dumps(modules[0])) - len(pickle.dumps(modules[0].vocabs))
    return {
        "Corpus": name,
        "Waiting": f"{1 - cells.mean() / cells.max(axis=1).mean():.1%}",
        "Length spread in an update": f"{lengths.std(axis=1, ddof=1).mean() / lengths.std():.0%}",
        "Pickled bytes beyond vocabularies": beyond_vocabs,
    }


if __name__ == "__main__":
    corpora = {**PAIRS, "generated-1M": generated_pairs(1_000_000)}
    print_table("Sharding", [measure(name, options) for name, options in corpora.items()])
