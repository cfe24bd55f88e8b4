"""
Time through `Trainer.fit` to the validation loss that shuffled batches reach in a few epochs.
A feed is `name` or `name:compile mode`. Each runs in its own process, on one thread.
"""

import argparse
import json
import logging
import math
import multiprocessing
import os
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import lightning as L
import numpy as np
import torch
from torch._dynamo.utils import counters

from benchmarks.corpora import PAIRS
from benchmarks.feeds import make_feeds
from benchmarks.measure import print_table
from lit_batching.models import Translator

CHECKS = 4  # validations an epoch
PATIENCE = 2  # times the baseline's epochs, after which a feed has missed the goal
GRAPHS = "reduce-overhead"
SEEDS = [1, 2, 3]
SETUPS = {
    "cpu": {
        "layers": 2,
        "precision": "32-true",
        "tokens": 2048,
        "epochs": {"multi30k": 2, "akkadian": 2},
        "examples": {"multi30k": 15_000, "akkadian": 3_000},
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
    "cpu": [
        *("transformers", "fairseq", "fairseq:default"),
        *("tight", "mixed", "packed", "packed-static:default"),
    ],
    "gpu": ["transformers:default", f"fairseq:{GRAPHS}", "packed", f"packed-static:{GRAPHS}"],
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
    """Times training alone, without validation. Stops after `epochs`, once `goal` is reached."""

    def __init__(self, epochs, goal):
        self.seconds = self.tokens = 0
        self.curve, self.checks, self.goal = [], round(epochs * CHECKS), goal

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
        reached = min(loss for *_, loss in self.curve) <= self.goal
        trainer.should_stop = reached and len(self.curve) >= self.checks
        self.started = self.now()


def fit(model, data, device, epochs, goal=math.inf):
    stopwatch, profiler = Stopwatch(epochs, goal), L.pytorch.profilers.SimpleProfiler()
    profiler.describe = lambda: None
    L.Trainer(
        accelerator=device,
        devices=1,
        precision=SETUPS[device]["precision"],
        max_epochs=math.ceil(epochs * PATIENCE),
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


def run(corpus, feed, device, goal, core, everyone_warm, turn):
    """Every seed of one feed."""
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    name, _, mode = feed.partition(":")
    setup, gpu, compiling = SETUPS[device], device == "gpu", 0
    try:
        with core:
            location = {**CORPORA[corpus], "max_examples": setup["examples"].get(corpus)}
            feeds = make_feeds(name, location, setup["tokens"], SEEDS, gpu)
            sizes = {side: len(vocab) for side, vocab in feeds[0].vocabs.items()}
            model = Resident(sizes, layers=setup["layers"], compile=mode or None)
            if mode or gpu:
                # A pack's number of rows, and so its shape, follows the seed. CUDA graphs are
                # recorded on a shape's second run.
                epochs = 2 if gpu else 1 / CHECKS
                cold, *_, warm = (fit(model, data, device, epochs) for data in [*feeds, feeds[0]])
                compiling = cold["curve"][-1][0] - warm["curve"][-1][0]
    finally:
        everyone_warm.wait()
    runs = []
    for seed, data in zip(SEEDS, feeds, strict=True):
        torch.manual_seed(seed)
        model.load_state_dict(Translator(sizes, layers=setup["layers"]).state_dict())
        graphs = counters["stats"]["unique_graphs"]
        with turn:
            result = fit(model, data, device, setup["epochs"][corpus], goal)
        late = counters["stats"]["unique_graphs"] - graphs
        runs.append(result | {"compiling": compiling, "late graphs": late})
        record = {"corpus": corpus, "feed": feed, "seed": seed, **runs[-1]}
        print(json.dumps(record), file=sys.stderr)
    return runs


def run_all(goals, feeds, options):
    """Each corpus's runs by feed. Timing starts when every process has compiled."""
    grid = [(corpus, feed) for corpus in goals for feed in feeds]
    processes = multiprocessing.get_context("spawn")
    with processes.Manager() as shared, ProcessPoolExecutor(len(grid), processes) as pool:
        core, turn = shared.Semaphore(os.cpu_count()), shared.Semaphore(options.jobs)
        gates = core, shared.Barrier(len(grid)), turn
        runs = {(c, f): pool.submit(run, c, f, options.device, goals[c], *gates) for c, f in grid}
        return {corpus: {feed: runs[corpus, feed].result() for feed in feeds} for corpus in goals}


def goal_of(plain):
    """The loss that every seed of the baseline reached."""
    return max(run["curve"][-1][2] for run in plain)


def seconds_to(loss, curve):
    """Interpolated between validations. NaN if the run never got there."""
    seconds, _, losses = np.array(curve).T
    return np.interp(-loss, -np.minimum.accumulate(losses), seconds, right=np.nan)


def summarise(results):
    _, tokens, typical = np.mean([run["curve"][-1] for run in results["plain"]], axis=0)
    goal = goal_of(results["plain"])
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
            "Graphs compiled while timed": sum(run["late graphs"] for run in runs),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=SETUPS)
    parser.add_argument("--corpora", nargs="+", default=list(CORPORA))
    parser.add_argument("--feeds", nargs="+", help="to compare with `plain`")
    parser.add_argument("--jobs", type=int, default=1, help="timed runs at once")
    options = parser.parse_args()
    plain = run_all(dict.fromkeys(options.corpora, math.inf), ["plain"], options)
    goals = {corpus: goal_of(runs["plain"]) for corpus, runs in plain.items()}
    others = run_all(goals, options.feeds or FEEDS[options.device], options)
    for corpus in goals:
        print_table(corpus, list(summarise(plain[corpus] | others[corpus])))


if __name__ == "__main__":
    main()
