"""Timing, peers' processes and tables, for every benchmark."""

import json
import os
import subprocess
import time
from pathlib import Path

PEERS = Path(os.environ.get("LIT_BATCHING_PEERS", "../peers")).resolve()


def best_time(work, repeats=5):
    """The shortest of several runs, in seconds, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def run_json(python, script, *arguments):
    """Run a script of this folder in a fresh process. Its last line of output is JSON."""
    command = [python, "-m", f"benchmarks.{script}", *map(str, arguments)]
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
    return json.loads(done.stdout.splitlines()[-1])


def run_peer(name, *arguments):
    """Run `peers/<name>_peer.py` in that peer's own environment."""
    return run_json(PEERS / name / "bin/python", f"peers.{name}_peer", *arguments)


def print_table(title, rows):
    """Print dicts with the same keys as a Markdown table."""
    lines = [rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    print(f"\n{title}\n", *(f"| {' | '.join(map(str, line))} |" for line in lines), sep="\n")
