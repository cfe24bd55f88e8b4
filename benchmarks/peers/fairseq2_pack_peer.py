"""fairseq2's native `pack`, on documents that are already tensors in memory."""

import json
import sys

import numpy as np
import torch
from fairseq2.data.data_pipeline import read_sequence
from fairseq2.nn.batch_layout import BatchLayout

from benchmarks.measure import best_time


def main(path, budget):
    saved = np.load(path)
    documents = list(torch.from_numpy(saved["ids"]).split(saved["lengths"].tolist()))

    def packs():
        pipeline = read_sequence(documents).shuffle(0, seed=0)
        return pipeline.pack(budget, budget, 1, truncate=False, drop_remainder=False).and_return()

    def bare():
        return sum(1 for _ in packs())

    def with_layout():  # which holds the positions and the cumulative lengths
        for pack in packs():
            BatchLayout.of(pack["seqs"], pack["seq_lens"], packed=True)

    seconds, count = best_time(bare, 3)
    print(json.dumps({"bare": seconds, "layout": best_time(with_layout, 2)[0], "packs": count}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
