"""Batch rate and padding of `Seq2SeqDataModule`, beside fairseq2 and fairseq."""

import numpy as np

from benchmarks.corpora import PAIRS, WORK, generated_pairs
from benchmarks.measure import best_time, print_table, run_peer
from lit_batching import Seq2SeqDataModule

BUDGET = 4096


def export(data, path):
    """Give the peers exactly the examples that we serve."""
    columns = {"source": [], "target_in": [], "target_out": []}
    columns |= {"source_lengths": [], "target_lengths": []}
    for batch in data.train_dataloader():
        real = {"source": ~batch.source_mask, "target": ~batch.target_mask}
        for name, parts in columns.items():
            values = getattr(batch, name)
            parts.append((values if "lengths" in name else values[real[name[:6]]]).numpy())
    np.savez(path, **{name: np.concatenate(parts) for name, parts in columns.items()})


def measure(name, options):
    exported = WORK / f"{name}.npz"
    export(Seq2SeqDataModule(**options, order="file"), exported)
    saved = np.load(exported)
    real = int(saved["source_lengths"].sum() + saved["target_lengths"].sum())

    data = Seq2SeqDataModule(**options)
    data.setup("fit")

    def epoch():
        loader = data.train_dataloader()  # a new loader plans from nothing
        loader.set_epoch(1)  # the first epoch would skip redrawing
        return [batch.source.numel() + batch.target_out.numel() for batch in loader]

    seconds, cells = best_time(epoch, 10 if real < 1e7 else 2)
    ours = {"cells": sum(cells), "batches": len(cells)}
    fairseq2, fairseq = (run_peer(peer, exported, BUDGET) for peer in ("fairseq2", "fairseq"))

    def padding(result):
        return f"{1 - real / result['cells']:.1%} ({result['batches']})"

    return {
        "Corpus": name,
        "M tokens/s": f"{real / seconds / 1e6:.0f}",
        "fairseq2": f"{real / fairseq2['seconds'] / 1e6:.1f}",
        "Ratio": f"{fairseq2['seconds'] / seconds:.0f}x",
        "Padding (batches)": padding(ours),
        "fairseq's": padding(fairseq),
        "fairseq2's": padding(fairseq2),
    }


if __name__ == "__main__":
    corpora = {**PAIRS, "generated-1M": generated_pairs(1_000_000)}
    print_table("Batches", [measure(name, options) for name, options in corpora.items()])
