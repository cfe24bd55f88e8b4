"""Planning an epoch: beside fairseq, on many ranks, and at 100 M examples."""

import json
import sys

import numpy as np

from benchmarks.corpora import WORK, pair_lengths
from benchmarks.measure import PeakMemory, best_time, print_table, run_json, run_peer
from lit_batching.plan.planner import Planner
from lit_batching.plan.recipe import Recipe
from lit_batching.plan.sizes import Sizes

BUDGET = 4096


def saved_lengths(count):
    path = WORK / f"lengths-{count}.npz"
    if not path.exists():
        WORK.mkdir(parents=True, exist_ok=True)
        source, target = (lengths.astype(np.int16) + 1 for lengths in pair_lengths(count))
        np.savez(path, source_lengths=source, target_lengths=target)
    return path


def plan(path, ranks):
    """Everything that a rank does before its first batch. Memory includes the sizes."""
    with PeakMemory() as memory:
        source, target = np.load(path).values()
        sizes, keep = Sizes({"source": source, "target": target}), np.ones(len(source), bool)

        def work():
            batches = Planner(sizes, keep, Recipe(max_tokens=BUDGET, group=ranks)).epoch(1)
            return len(batches.sums(target))

        seconds, _ = best_time(work, 2)
    return {"seconds": seconds, "megabytes": memory.megabytes}


def measure(count, ranks):
    path = saved_lengths(count)
    ours = run_json(sys.executable, "planning", path, ranks)
    peer = run_peer("fairseq", path, BUDGET)["seconds"] if (count, ranks) == (10**7, 1) else None
    return {
        "Pairs": f"{count:,}",
        "Ranks": ranks,
        "Seconds": f"{ours['seconds']:.2f}",
        "Private MB": f"{ours['megabytes']:.0f}",
        "fairseq, s": f"{peer:.2f} ({peer / ours['seconds']:.1f}x)" if peer else "",
    }


if __name__ == "__main__":
    if len(sys.argv) == 3:
        print(json.dumps(plan(sys.argv[1], int(sys.argv[2]))))
    else:
        grid = [(10**7, 1), (10**7, 8), (10**7, 512), (10**8, 1), (10**8, 512)]
        print_table("Planning", [measure(*point) for point in grid])
