"""fairseq 0.12's sort and compiled batcher, loaded by file path since it needs no torch."""

import importlib.util
import json
import sys
import sysconfig
from pathlib import Path

import numpy as np

from benchmarks.measure import best_time


def main(path, budget):
    site = Path(sysconfig.get_paths()["platlib"])
    library = next(site.glob("fairseq/data/data_utils_fast*.so"))
    spec = importlib.util.spec_from_file_location("data_utils_fast", library)
    compiled = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(compiled)
    saved = np.load(path)
    # fairseq's index holds sizes as int32.
    source, target = (saved[f"{side}_lengths"].astype(np.int32) for side in ("source", "target"))

    def plan():
        order = np.random.default_rng(1).permutation(len(source))
        order = order[np.argsort(target[order], kind="mergesort")]
        order = order[np.argsort(source[order], kind="mergesort")]
        costs = np.maximum(source[order], target[order]).astype(np.int64)
        return compiled.batch_by_size_vec(order, costs, budget, -1, 1)

    seconds, batches = best_time(plan, 2)
    cells = sum(len(rows) * int(source[rows].max() + target[rows].max()) for rows in batches)
    print(json.dumps({"seconds": seconds, "cells": cells, "batches": len(batches)}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
