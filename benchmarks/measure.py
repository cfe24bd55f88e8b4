"""Timing, peers' processes and tables, for every benchmark."""

import json
import os
import re
import subprocess
import threading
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


class PeakMemory:
    """The most private memory, in MB, that the block added. Mapped files do not count. Linux."""

    def __enter__(self):
        self._before, self._done, self.megabytes = self._private(), threading.Event(), 0
        self._watcher = threading.Thread(target=self._watch)
        self._watcher.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._watcher.join()

    def _watch(self):
        while not self._done.wait(0.005):
            self.megabytes = max(self.megabytes, self._private() - self._before)

    @staticmethod
    def _private():
        status = Path("/proc/self/status").read_text()
        return int(re.search(r"RssAnon:\s+(\d+)", status)[1]) * 1024 / 1e6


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
