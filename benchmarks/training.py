"""
Time through `Trainer.fit` to the validation loss that shuffled batches reach in a few epochs.
A feed is `name` or `name:compile mode`. Each runs in its own process, on one thread.
"""

import argparse
import itertools
import json
import logging
import math
import multiprocessing
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import lightning as L
import numpy as np
import torch

from benchmarks.corpora import PAIRS
from benchmarks.feeds import make_feed
from benchmarks.measure import print_table
from lit_batching.models import Translator

CHECKS = 4  # validations an epoch
EXTRA = 1.5  # times the baseline's epochs, for the other feeds
GRAPHS = "reduce-overhead"
SEEDS = [1, 2, 3]
SETUPS = {
    "cpu": {
        "layers": 2,
        "precision": "32-true",
        "tokens": 2048,
        "epochs": {"multi30k": 2, "akkadian": 2},
        "examples": {"multi30k": 15_000, "akkadian": 5_000},
    },
    "gpu": {
        "layers": 4,
        "precision": "bf16-mixed",
        "tokens": 4096,
        "epochs": {"multi30k": 4, "akkadian": 2},
        "examples": {},
    },
}
FEEDS = {
    "cpu": ["plain", "transformers", "fairseq", "tight", "mixed", "packed"],
    "gpu": ["plain", "transformers:default", f"fairseq:{GRAPHS}", f"packed-static:{GRAPHS}"],
}
CORPORA = {
    "multi30k": {**PAIRS["multi30k"], "min_count": 2},
    "akkadian": {**PAIRS["akkadian"], "max_length": 500, "overlong": "drop"},
}


class Resident(Translator):
    def cpu(self):
        """Stays on its device between fits, so that CUDA graphs outlive the warm-up."""
        return self


class Stopwatch(L.Callback):
    """Training time alone: the clock stops for validation."""

    def __init__(self, epochs):
        self.seconds = self.tokens = 0
        self.curve, self.checks = [], round(epochs * CHECKS)

    def now(self):
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return time.perf_counter()

    def on_train_start(self, *_):
        self.started = self.now()

    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        self.tokens += batch.num_tokens

    def on_validation_start(self, *_):
        self.seconds += self.now() - self.started

    def on_validation_end(self, trainer, module):
        self.curve.append((self.seconds, self.tokens, trainer.callback_metrics["val/loss"].item()))
        trainer.should_stop = len(self.curve) >= self.checks
        self.started = self.now()


def fit(model, data, options, epochs):
    stopwatch, profiler = Stopwatch(epochs), L.pytorch.profilers.SimpleProfiler()
    profiler.describe = lambda: None
    L.Trainer(
        accelerator=options.device,
        devices=1,
        precision=SETUPS[options.device]["precision"],
        max_epochs=math.ceil(epochs),
        accumulate_grad_batches=data.accumulate_grad_batches,
        val_check_interval=1 / CHECKS,
        num_sanity_val_steps=0,
        callbacks=[stopwatch],
        profiler=profiler,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    ).fit(model, data)
    waits = profiler.recorded_durations["[_TrainingEpochLoop].train_dataloader_next"]
    return {"curve": stopwatch.curve, "waiting": sum(waits)}


def run(corpus, feed, seeds, options, everyone_warm, turn):
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    name, _, mode = feed.partition(":")
    setup, gpu = SETUPS[options.device], options.device == "gpu"
    try:
        location = {**CORPORA[corpus], "max_examples": setup["examples"].get(corpus)}
        feeds = [make_feed(name, location, setup["tokens"], seed, gpu) for seed in seeds]
        sizes = {side: len(vocab) for side, vocab in feeds[0].vocabs.items()}
        model = Resident(sizes, layers=setup["layers"], compile=mode or None)
        warm_up = fit(model, feeds[0], options, 2 if mode else 0.25) if mode or gpu else None
    finally:
        everyone_warm.wait()
    runs = []
    for seed, data in zip(seeds, feeds, strict=True):
        torch.manual_seed(seed)
        model.load_state_dict(Translator(sizes, layers=setup["layers"]).state_dict())
        epochs = setup["epochs"][corpus] * (1 if name == "plain" else EXTRA)
        with turn:
            result = fit(model, data, options, epochs)
        steady = 2 * result["curve"][-1][0] / epochs
        runs.append(result | {"compiling": warm_up["curve"][-1][0] - steady if mode else 0})
        record = {"corpus": corpus, "feed": feed, "seed": seed, **runs[-1]}
        print(json.dumps(record), file=sys.stderr)
    return runs


def seconds_to(loss, curve):
    """Interpolated between validations. NaN if the run never got there."""
    seconds, _, losses = np.array(curve).T
    return np.interp(-loss, -np.minimum.accumulate(losses), seconds, right=np.nan)


def summarise(results):
    ends = np.array([run["curve"][-1] for run in results["plain"]])
    tokens, typical, goal = ends[:, 1].mean(), ends[:, 2].mean(), ends[:, 2].max()
    for feed, runs in results.items():
        curves = [np.array(run["curve"]) for run in runs]
        seconds, served, _ = np.mean([curve[-1] for curve in curves], axis=0)
        loss = np.mean([np.interp(tokens, curve[:, 1], curve[:, 2]) for curve in curves])
        times = [seconds_to(goal, curve) for curve in curves]
        yield {
            "Feed": feed,
            "k target tokens/s": f"{served / seconds / 1e3:.1f}",
            "Loss after equal tokens": f"{loss:.3f} ({loss / typical - 1:+.1%})",
            f"Seconds to {goal:.3f}": f"{np.mean(times):.1f} ± {np.ptp(times) / 2:.1f}",
            "Waiting for data": f"{np.mean([run['waiting'] for run in runs]) / seconds:.1%}",
            "Compiling, s": f"{runs[0]['compiling']:.0f}",
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=SETUPS)
    parser.add_argument("--corpora", nargs="+", default=list(CORPORA))
    parser.add_argument("--feeds", nargs="+", help="`plain` must be among them")
    parser.add_argument("--jobs", type=int, default=1, help="timed runs at once")
    options = parser.parse_args()
    feeds = options.feeds or FEEDS[options.device]
    # A GPU's seeds share one compilation. On the CPU they may run side by side.
    groups = [SEEDS] if options.device == "gpu" else [[seed] for seed in SEEDS]
    processes = multiprocessing.get_context("spawn")
    grid = list(itertools.product(options.corpora, feeds, groups))
    with processes.Manager() as shared, ProcessPoolExecutor(len(grid), processes) as pool:
        gates = shared.Barrier(len(grid)), shared.Semaphore(options.jobs)
        futures = [pool.submit(run, *point, options, *gates) for point in grid]
        results = {corpus: {feed: [] for feed in feeds} for corpus in options.corpora}
        for (corpus, feed, _), future in zip(grid, futures, strict=True):
            results[corpus][feed] += future.result()
    for corpus, by_feed in results.items():
        print_table(corpus, list(summarise(by_feed)))


if __name__ == "__main__":
    main()
