"""fairseq2's native bucketing and collation, on examples that are already tensors in memory."""

import json
import sys

import numpy as np
import torch
from fairseq2.data.data_pipeline import Collater, create_bucket_sizes, read_sequence

from benchmarks.measure import best_time


def main(path, budget):
    saved = np.load(path)
    fields = {
        name: torch.from_numpy(saved[name]).split(saved[f"{name[:6]}_lengths"].tolist())
        for name in ("source", "target_in", "target_out")
    }
    examples = [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]
    longest = int(max(saved["source_lengths"].max(), saved["target_lengths"].max()))
    limit = next(n for n in range(longest, budget + 1) if budget % n == 0)  # as fairseq2 requires
    buckets = create_bucket_sizes(max_num_elements=budget, max_seq_len=limit, min_seq_len=1)

    def epoch(workers):
        pipeline = read_sequence(examples).shuffle(0, seed=0)
        pipeline = pipeline.bucket_by_length(buckets, selector="source,target_out")
        pipeline = pipeline.map(Collater(pad_value=1), num_parallel_calls=workers)
        batches = (pipeline.prefetch(4) if workers > 1 else pipeline).and_return()
        return [b["source"]["seqs"].numel() + b["target_out"]["seqs"].numel() for b in batches]

    repeats = 10 if len(examples) < 500_000 else 2
    seconds, cells = min(best_time(lambda w=workers: epoch(w), repeats) for workers in (1, 2))
    print(json.dumps({"seconds": seconds, "cells": sum(cells), "batches": len(cells)}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
