"""Every task through the Python API and `train.py`: cold and warm, small and large."""

import argparse
import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from statistics import median

from benchmarks.corpora import WORK
from benchmarks.measure import PeakMemory, best_time, print_table, run_json
from benchmarks.task_corpora import TASKS

SMALL = 100  # times fewer examples than the large corpus
VOCAB_SIZE = 8000
STEPS = 1
IMPORT = "import time, lightning; t = time.time(); import lit_batching; print(time.time() - t)"
BARE_LIGHTNING = f"""
import lightning, lightning.pytorch.demos.boring_classes as demo
trainer = lightning.Trainer(max_epochs=1, limit_train_batches={STEPS}, limit_val_batches={STEPS})
trainer.fit(demo.BoringModel())
"""


def plain_start(folder):
    """The least that a Python loader does before its first batch: count words, and number them."""
    files = [file for file in folder.rglob("*.*") if file.stem == "train" or file.suffix == ".trn"]
    counts = Counter()
    for file in files:
        for line in file.open(encoding="utf-8"):
            counts.update(line.split())
    ids = {word: i for i, (word, _) in enumerate(counts.most_common(VOCAB_SIZE))}
    for file in files:
        for line in file.open(encoding="utf-8"):
            [ids.get(word, 0) for word in line.split()]


def through_api(name, count):
    logging.disable(logging.WARNING)
    task, folder = TASKS[name], TASKS[name].corpus(count)

    def start():
        data = task.module(path=folder, vocab_size=VOCAB_SIZE, cache_dir=cache, **task.options)
        data.prepare_data()
        data.setup("fit")
        next(iter(data.train_dataloader()))
        return data

    def rate(hook):
        seconds, rows = best_time(lambda: sum(len(batch.index) for batch in hook()), 2)
        return f"{rows / seconds / 1e3:,.0f}"

    with tempfile.TemporaryDirectory(dir=WORK) as cache:
        with PeakMemory() as memory:
            cold = best_time(start, 1)[0]
        warm, data = best_time(start, 2)
        return {
            "Cold, s": f"{cold:.2f}",
            "x plain": f"{best_time(lambda: plain_start(folder), 1)[0] / cold:.1f}",
            "Private MB": f"{memory.megabytes:.0f}",
            "Warm, s": f"{warm:.2f}",
            "Train, k rows/s": rate(data.train_dataloader),
            "Validate": rate(data.val_dataloader),
            "Predict": rate(data.predict_dataloader),
        }


def seconds_of(*arguments, cwd=None, **environment):
    start = time.perf_counter()
    command, environment = [sys.executable, *arguments], os.environ | environment
    subprocess.run(command, check=True, capture_output=True, cwd=cwd, env=environment)
    return time.perf_counter() - start


def through_train_py(name, count):
    """One step of each loop, so that what counts is everything around them."""
    task = TASKS[name]
    options = {"path": task.corpus(count), "vocab_size": VOCAB_SIZE, **task.options}
    fit = [f"data={name}", "trainer.max_epochs=1", *(f"data.{k}={v}" for k, v in options.items())]
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        checkpoint = f"ckpt_path={folder}/0/checkpoints/best.ckpt"
        stages = {"Fit, cold": fit, "Fit, warm": fit}
        stages |= {stage.title(): [f"stage={stage}", checkpoint] for stage in ("test", "predict")}
        common = [f"trainer.limit_{s}_batches={STEPS}" for s in ("train", "val", "test", "predict")]
        common += ["trainer.accelerator=cpu", "trainer.num_sanity_val_steps=0"]
        bare = seconds_of("-c", BARE_LIGHTNING, cwd=folder)
        row = {"Bare Lightning, s": f"{bare:.1f}"}
        for number, (title, stage) in enumerate(stages.items()):
            own = [*stage, f"hydra.run.dir={folder}/{number}"]  # in one folder, a fit would resume
            seconds = seconds_of("train.py", *own, *common, LIT_BATCHING_CACHE=f"{folder}/cache")
            row[title] = f"{seconds:.1f} ({seconds / bare:.1f}x)"
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("interface", choices=["import", "api", "cli", "one"])
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    options = parser.parse_args()
    if options.interface == "import":
        times = [float(subprocess.check_output([sys.executable, "-c", IMPORT])) for _ in range(7)]
        print(f"import lit_batching adds {median(times):.2f} s to import lightning")
    elif options.interface == "one":  # in a process of its own, so that it starts cold
        print(json.dumps(through_api(options.tasks[0], int(options.tasks[1]))))
    else:
        rows = []
        for name in options.tasks:
            for count in (TASKS[name].large // SMALL, TASKS[name].large):
                TASKS[name].corpus(count)
                row = {"Task": name, "Examples": f"{count:,}"}
                if options.interface == "api":
                    rows.append(row | run_json(sys.executable, "interfaces", "one", name, count))
                else:
                    rows.append(row | through_train_py(name, count))
                print(rows[-1], file=sys.stderr)
        print_table(options.interface, rows)


if __name__ == "__main__":
    main()
