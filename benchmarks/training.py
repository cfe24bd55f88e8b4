"""
Time through `Trainer.fit` to the validation loss that shuffled batches reach in two epochs.
A feed is `name[@accumulation][:compile mode]`. Each run has one thread, and is recorded as it ends.
"""

import argparse
import json
import logging
import math
import multiprocessing
import os
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, wait
from functools import cache, partial
from pathlib import Path

import lightning as L
import numpy as np
import torch
from torch._dynamo.utils import counters

from benchmarks.corpora import PAIRS, WORK
from benchmarks.feeds import make_feeds
from benchmarks.measure import print_table
from lit_batching.models import Translator

EPOCHS = 2  # of the baseline, which set the goal
PATIENCE = 2  # times as many epochs, after which a feed has missed the goal
CHECKS = 4  # validations an epoch
GRAPHS = "reduce-overhead"
SEEDS = [1, 2, 3]
SETUPS = {
    "cpu": {
        "layers": 2,
        "precision": "32-true",
        "tokens": 2048,
        "examples": {"multi30k": 15_000, "akkadian": 3_000},
    },
    "gpu": {
        "layers": 4,
        "precision": "bf16-mixed",
        "tokens": 4096,
        "examples": {"akkadian": 15_000},
    },
}
FEEDS = {  # the slowest first, since none can stop before `plain` has set the goal
    "cpu": [
        *("transformers", "transformers@4", "plain@4", "fairseq@4:default", "rebalance@4"),
        *("fairseq:default", "packed-static:default", "fairseq", "fairseq@4"),
        *("tight", "tight@4", "packed"),
    ],
    "gpu": [
        *("plain:default", "transformers:default", f"fairseq:{GRAPHS}", f"fairseq@4:{GRAPHS}"),
        *("packed", f"packed-static:{GRAPHS}"),
    ],
}
CORPORA = {
    "multi30k": {**PAIRS["multi30k"], "min_count": 2},
    "akkadian": {**PAIRS["akkadian"], "max_length": 500, "overlong": "drop"},
}
SPAWN = multiprocessing.get_context("spawn")


class Resident(Translator):
    def cpu(self):
        """Stays on its device between fits, so that CUDA graphs outlive the warm-up."""
        return self


class Stopwatch(L.Callback):
    """Times training alone, without validation. Stops after `EPOCHS`, once `goal()` is reached."""

    def __init__(self, goal):
        self.seconds = self.tokens = 0
        self.curve, self.goal = [], goal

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
        reached = min(loss for *_, loss in self.curve) <= self.goal()
        trainer.should_stop = reached and len(self.curve) >= EPOCHS * CHECKS
        self.started = self.now()


def fit(model, data, device, epochs, goal=lambda: -math.inf):
    stopwatch, profiler = Stopwatch(goal), L.pytorch.profilers.SimpleProfiler()
    profiler.describe = lambda: None
    accumulation = data.accumulate_grad_batches
    L.Trainer(
        accelerator=device,
        devices=1,
        precision=SETUPS[device]["precision"],
        max_epochs=epochs,
        accumulate_grad_batches=accumulation,
        val_check_interval=len(data.train_dataloader()) // accumulation // CHECKS * accumulation,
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


@cache
def prepare(device, corpus, feed):
    """A DataModule for each seed, a model that is warm for them, and the seconds of warming up."""
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    batching, _, mode = feed.partition(":")
    name, _, accumulation = batching.partition("@")
    setup, gpu = SETUPS[device], device == "gpu"
    location = {**CORPORA[corpus], "max_examples": setup["examples"].get(corpus)}
    feeds = make_feeds(name, int(accumulation or 1), location, setup["tokens"], SEEDS, gpu)
    first = feeds[SEEDS[0]]
    sizes = {side: len(vocab) for side, vocab in first.vocabs.items()}
    model = Resident(sizes, layers=setup["layers"], compile=mode or None)
    started = time.perf_counter()
    if mode or gpu:
        # A fixed pack's shape follows the seed. CUDA graphs are recorded on a shape's second run.
        for data in feeds.values() if first.max_shapes else [first]:
            fit(model, data, device, 2 if mode == GRAPHS else 1)
    return feeds, model, time.perf_counter() - started


def warm_up(device, corpus, feed):
    prepare(device, corpus, feed)  # whose result stays in this process


def run(device, records, task):
    corpus, feed, seed = task
    feeds, model, warming = prepare(device, corpus, feed)
    torch.manual_seed(seed)
    model.load_state_dict(Translator(**model.hparams).state_dict())
    graphs = counters["stats"]["unique_graphs"]
    epochs = EPOCHS if feed == "plain" else EPOCHS * PATIENCE
    result = fit(model, feeds[seed], device, epochs, lambda: goal_of(read(records, corpus)))
    late = counters["stats"]["unique_graphs"] - graphs
    facts = {"corpus": corpus, "feed": feed, "seed": seed, "warm-up": warming, "late graphs": late}
    return facts | result


def side_by_side(run, corpora, feeds, jobs):
    """Repeats, which are thrown away, keep the machine as busy for the last runs as the first."""
    tasks = [(corpus, feed, seed) for feed in feeds for corpus in corpora for seed in SEEDS]
    with SPAWN.Pool(jobs) as pool:
        repeats = tasks[::-1][: jobs - 1]
        for record in pool.imap_unordered(run, tasks + repeats):
            if (task := (record["corpus"], record["feed"], record["seed"])) in tasks:
                tasks.remove(task)
                yield record
            if not tasks:
                return


def in_turn(run, corpora, feeds):
    """Each feed warms up in a process of its own. Then one run at a time has the GPU."""
    grid = [(corpus, feed) for corpus in corpora for feed in feeds]
    processes = {key: ProcessPoolExecutor(1, SPAWN) for key in grid}
    wait([process.submit(warm_up, "gpu", *key) for key, process in processes.items()])
    tasks = [(*key, seed) for seed in SEEDS for key in grid]
    for task in sorted(tasks, key=lambda task: task[1] != "plain"):
        yield processes[task[:2]].submit(run, task).result()


def read(records, corpus):
    """The corpus's runs so far, by feed."""
    runs = {}
    for record in map(json.loads, records.read_text().split("\n")[:-1]):
        if record["corpus"] == corpus:
            runs.setdefault(record["feed"], []).append(record)
    return runs


def goal_of(results):
    """The loss that every seed of the baseline reached. Out of reach until they have all ended."""
    plain = results.get("plain", [])
    return max(run["curve"][-1][2] for run in plain) if len(plain) == len(SEEDS) else -math.inf


def seconds_to(loss, curve):
    """Interpolated between validations. NaN if the run never got there."""
    seconds, _, losses = np.array(curve).T
    return np.interp(-loss, -np.minimum.accumulate(losses), seconds, right=np.nan)


def summarise(results):
    _, tokens, typical = np.mean([run["curve"][-1] for run in results["plain"]], axis=0)
    goal = goal_of(results)
    for feed, runs in sorted(results.items()):
        curves = [np.array(run["curve"]) for run in runs]
        seconds, served, _ = np.mean([curve[-1] for curve in curves], axis=0)
        loss = np.mean([np.interp(tokens, curve[:, 1], curve[:, 2]) for curve in curves])
        times = [seconds_to(goal, curve) for curve in curves]
        yield {
            "Feed": feed,
            "Seeds": len(runs),
            "k target tokens/s": f"{served / seconds / 1e3:.1f}",
            "Loss after equal tokens": f"{loss:.3f} ({loss / typical - 1:+.1%})",
            f"Seconds to {goal:.3f}": f"{np.mean(times):.1f} ± {np.ptp(times) / 2:.1f}",
            "Waiting for data": f"{np.mean([run['waiting'] for run in runs]) / seconds:.1%}",
            "Warm-up, s": f"{runs[0]['warm-up']:.0f}",
            "Graphs compiled while timed": sum(run["late graphs"] for run in runs),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=SETUPS)
    parser.add_argument("--corpora", nargs="+", default=list(CORPORA))
    parser.add_argument("--feeds", nargs="+", help="to compare with `plain`")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="CPU runs at once")
    parser.add_argument("--records", type=Path, default=WORK / "training.jsonl")
    options = parser.parse_args()
    feeds = ["plain", *(options.feeds or FEEDS[options.device])]
    schedule = in_turn if options.device == "gpu" else partial(side_by_side, jobs=options.jobs)
    options.records.parent.mkdir(parents=True, exist_ok=True)
    with options.records.open("w") as file:
        for record in schedule(
            partial(run, options.device, options.records), options.corpora, feeds
        ):
            print(json.dumps(record), file=file, flush=True)
    for corpus in options.corpora:
        print_table(corpus, list(summarise(read(options.records, corpus))))


if __name__ == "__main__":
    main()
