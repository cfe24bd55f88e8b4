"""The corpora that the benchmarks run on: real ones from a folder, and generated ones."""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

WORK = Path(os.environ.get("LIT_BATCHING_BENCHMARK_DIR", "outputs/benchmarks")).resolve()
REAL = Path(os.environ.get("LIT_BATCHING_CORPORA", "../shared/data")).resolve()

PAIRS = {
    "multi30k": {"path": REAL / "multi30k_de_en/tok", "source": "de", "target": "en"},
    "akkadian": {"path": REAL / "fairseq_akkadian_en/data-bin"},
    "nahuatl": {"path": REAL / "americasnlp_es_nah", "source": "es", "target": "nah"},
}


def pair_lengths(count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Log-normal source lengths with median 23, and targets that follow them loosely."""
    rng = np.random.default_rng(seed)
    source = 23 * np.exp(0.6 * rng.standard_normal(count, np.float32))
    target = source * np.exp(0.2 * rng.standard_normal(count, np.float32))
    return source.clip(1, 1000).astype(np.int32), target.clip(1, 1000).astype(np.int32)


def zipf_lines(lengths: np.ndarray, words: pa.Array, rng: np.random.Generator) -> pa.Array:
    shares = np.cumsum(1 / np.arange(1, len(words) + 1))
    ids = np.searchsorted(shares, rng.random(lengths.sum()) * shares[-1])
    offsets = np.r_[0, np.cumsum(lengths)].astype(np.int32)
    return pc.binary_join(pa.ListArray.from_arrays(offsets, words.take(ids)), " ")


def made_up_words(count: int, rng: np.random.Generator) -> pa.Array:
    letters = np.array(list("abcdefghijklmnopqrstuvwxyzäé"))
    return pa.array(["".join(rng.choice(letters, size)) for size in rng.integers(3, 10, count)])


def generated_pairs(count: int) -> dict[str, object]:
    """Write `count` pairs, Zipf over 40,000 words a side, unless they are there already."""
    folder = WORK / f"pairs-{count}"
    if not (folder / "done").exists():
        folder.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(0)
        for suffix, lengths in zip(("src", "tgt"), pair_lengths(count), strict=True):
            words = made_up_words(40_000, rng)
            with open(folder / f"train.{suffix}", "w", encoding="utf-8") as file:
                for block in np.array_split(lengths, max(1, count // 100_000)):
                    file.write("\n".join(zipf_lines(block, words, rng).to_pylist()) + "\n")
        (folder / "done").touch()
    return {"path": folder}
