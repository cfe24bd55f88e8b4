"""
Time through `Trainer.fit` to the validation loss that shuffled batches reach in `--epochs`.
A feed is `name` or `name:compile mode`. Each runs in its own process, on one thread.
"""

import argparse
import json
import logging
import multiprocessing
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import lightning as L
import numpy as np
import torch

from benchmarks.corpora import PAIRS
from benchmarks.feeds import make_feed
from benchmarks.measure import print_table
from lit_batching.models import Translator

GRAPHS = "reduce-overhead"
SETUPS = {
    "cpu": {"layers": 2, "precision": "32-true", "tokens": 2048},
    "gpu": {"layers": 4, "precision": "bf16-mixed", "tokens": 4096},
}
FEEDS = {
    "cpu": [
        "plain",
        "transformers",
        "fairseq",
        "tight",
        "mixed",
        "packed",
        "packed-static:default",
    ],
    "gpu": [f"{name}:{GRAPHS}" for name in ("plain", "transformers", "fairseq", "packed-static")],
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

    def __init__(self):
        self.seconds = self.waiting = self.tokens = 0
        self.curve, self.step_ended = [], None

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
        self.started = self.now()


def fit(model, data, options, epochs):
    stopwatch, profiler = Stopwatch(), L.pytorch.profilers.SimpleProfiler()
    profiler.describe = lambda: None
    L.Trainer(
        accelerator=options.device,
        devices=1,
        precision=SETUPS[options.device]["precision"],
        max_epochs=epochs,
        accumulate_grad_batches=data.accumulate_grad_batches,
        val_check_interval=1.0,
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


def run(corpus, feed, options, everyone_warm, turn):
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    name, _, mode = feed.partition(":")
    setup, gpu = SETUPS[options.device], options.device == "gpu"
    location = {**CORPORA[corpus], "max_examples": options.max_examples}
    feeds = [make_feed(name, location, setup["tokens"], seed, gpu) for seed in options.seeds]
    sizes = {side: len(vocab) for side, vocab in feeds[0].vocabs.items()}
    model, runs, warm_up = Resident(sizes, layers=setup["layers"], compile=mode or None), [], 0
    try:
        for data in feeds if mode or gpu else ():  # every shape is met before the clock starts
            warm_up += fit(model, data, options, epochs=2 if data is feeds[0] else 1)["curve"][-1][
                0
            ]
    finally:
        if gpu:
            everyone_warm.wait()
    for seed, data in zip(options.seeds, feeds, strict=True):
        torch.manual_seed(seed)
        model.load_state_dict(Translator(sizes, layers=setup["layers"]).state_dict())
        with turn:
            runs.append(
                fit(model, data, options, options.epochs + options.extra * (name != "plain"))
            )
    epoch = np.mean([run["curve"][-1][0] / len(run["curve"]) for run in runs])
    return {"runs": runs, "compiling": max(0, warm_up - (len(feeds) + 1) * epoch) if mode else 0}


def seconds_to(loss, curve):
    """Interpolated between epochs. NaN if the run never got there."""
    seconds, _, losses = np.array(curve).T
    return np.interp(-loss, -np.minimum.accumulate(losses), seconds, right=np.nan)


def summarise(results, epochs):
    baseline = next(iter(results.values()))["runs"]
    goal = max(run["curve"][epochs - 1][2] for run in baseline)  # which every seed of it reaches
    typical = np.mean([run["curve"][epochs - 1][2] for run in baseline])
    for feed, result in results.items():
        runs = result["runs"]
        seconds, tokens, _ = np.mean([run["curve"][-1] for run in runs], axis=0)
        loss = np.mean([run["curve"][epochs - 1][2] for run in runs])
        times = [seconds_to(goal, run["curve"]) for run in runs]
        yield {
            "Feed": feed,
            "k target tokens/s": f"{tokens / seconds / 1e3:.1f}",
            f"Loss after {epochs} epochs": f"{loss:.3f} ({loss / typical - 1:+.1%})",
            f"Seconds to {goal:.3f}": f"{np.mean(times):.1f} ± {np.ptp(times) / 2:.1f}",
            "Waiting for data": f"{np.mean([run['waiting'] for run in runs]) / seconds:.1%}",
            "Compiling, s": f"{result['compiling']:.0f}",
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=SETUPS)
    parser.add_argument("--corpora", nargs="+", default=list(CORPORA))
    parser.add_argument("--feeds", nargs="+", help="the first is the baseline")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--extra", type=int, default=1, help="epochs more for the other feeds")
    parser.add_argument("--max-examples", type=int)
    parser.add_argument("--jobs", type=int, default=1, help="timed runs at once")
    parser.add_argument("--curves", type=Path, help="a JSON file for every run's curve")
    options = parser.parse_args()
    grid = [(c, feed) for c in options.corpora for feed in options.feeds or FEEDS[options.device]]
    processes = multiprocessing.get_context("spawn")
    with processes.Manager() as shared, ProcessPoolExecutor(len(grid), processes) as pool:
        gates = shared.Barrier(len(grid)), shared.Semaphore(options.jobs)
        futures = {point: pool.submit(run, *point, options, *gates) for point in grid}
        for corpus in options.corpora:
            results = {feed: f.result() for (c, feed), f in futures.items() if c == corpus}
            print_table(corpus, list(summarise(results, options.epochs)))
            if options.curves:
                options.curves.with_stem(f"{options.curves.stem}-{corpus}").write_text(
                    json.dumps(results)
                )


if __name__ == "__main__":
    main()
