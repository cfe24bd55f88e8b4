"""Time and private memory from cold text to the first batch, beside tokenizers' encoding alone."""

import json
import sys
import tempfile
import time

from benchmarks.corpora import WORK, generated_pairs
from benchmarks.measure import PeakMemory, print_table, run_json, run_peer
from lit_batching import Seq2SeqDataModule


def first_batch(path, cache):
    with PeakMemory() as memory:
        start = time.perf_counter()
        data = Seq2SeqDataModule(path=path, cache_dir=cache)
        data.prepare_data()
        data.setup("fit")
        next(iter(data.train_dataloader()))
        seconds = time.perf_counter() - start
    return {"seconds": seconds, "megabytes": memory.megabytes}


def measure(pairs):
    path = generated_pairs(pairs)["path"]
    with tempfile.TemporaryDirectory(dir=WORK) as cache:
        cold, warm = (run_json(sys.executable, "cold_start", path, cache) for _ in range(2))
    peer = run_peer("tokenizers", path)["seconds"] if pairs <= 1_000_000 else None
    return {
        "Pairs": f"{pairs:,}",
        "Cold, s": f"{cold['seconds']:.1f}",
        "tokenizers, s": f"{peer:.1f}" if peer else "not run",
        "Ratio": f"{peer / cold['seconds']:.1f}x" if peer else "",
        "Private MB": f"{cold['megabytes']:.0f}",
        "Warm, s": f"{warm['seconds']:.2f}",
    }


if __name__ == "__main__":
    if len(sys.argv) == 3:
        print(json.dumps(first_batch(*sys.argv[1:])))
    else:
        print_table("Cold start", [measure(pairs) for pairs in (1_000_000, 10_000_000)])
