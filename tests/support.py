"""Small corpora, Trainers and processes for the tests."""

import json
import multiprocessing
import os
import random
import runpy
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import lightning as L
import pytest
import torch

ROOT = Path(__file__).resolve().parents[1]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
QUIET = {
    "accelerator": "cpu",
    "default_root_dir": tempfile.gettempdir(),  # not the repository
    "logger": False,
    "enable_checkpointing": False,
    "enable_progress_bar": False,
    "enable_model_summary": False,
    "num_sanity_val_steps": 0,
}


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())
    return path


def write_pairs(folder, split, pairs, suffixes=("src", "tgt")):
    for side, suffix in enumerate(suffixes):
        write_lines(folder / f"{split}.{suffix}", [pair[side] for pair in pairs])
    return folder


def sentence(rng, longest=12, words=30):
    return " ".join(f"w{rng.randrange(words)}" for _ in range(rng.randint(1, longest)))


def random_pairs(count, seed=0, **options):
    rng = random.Random(seed)
    return [(sentence(rng, **options), sentence(rng, **options)) for _ in range(count)]


def write_corpus(folder, train=120, valid=23, test=17):
    for seed, (split, count) in enumerate({"train": train, "valid": valid, "test": test}.items()):
        write_pairs(folder, split, random_pairs(count, seed))
    return folder


def indices(batches):
    return [batch.index.tolist() for batch in batches]


def flat(lists):
    return [item for items in lists for item in items]


def trainer(**options):
    return L.Trainer(**{**QUIET, **options})


class Probe(L.LightningModule):
    """A user's model for any batch: it records what it sees and draws no random numbers."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(3, dtype=torch.float64))
        self.seen, self.validations = [], []

    def summed_loss(self, batch):
        wanted = (batch.index[:, None] * torch.tensor([1, 2, 3], device=self.device)).double().sin()
        return (self.weight - wanted).square().sum()

    def training_step(self, batch, batch_idx):
        self.seen.append((self.current_epoch, batch.index.tolist()))
        return self.summed_loss(batch) * batch.loss_scale

    def validation_step(self, batch, batch_idx):
        pass

    def on_validation_end(self):
        self.validations.append(len(self.seen))

    def configure_optimizers(self):
        assert (
            self.trainer.estimated_stepping_batches
        )  # reading it makes Lightning skip loader state
        return torch.optim.SGD(self.parameters(), lr=0.1, momentum=0.9)


class SaveEverywhere(L.Callback):
    """Saves a checkpoint from every hook that users save from. Each notes the steps before it."""

    def __init__(self, folder, hooks=("batch", "validation", "epoch")):
        self.folder, self.hooks, self.saved = folder, hooks, []

    def save(self, trainer, module, hook):
        if hook in self.hooks:
            path = self.folder / f"{hook}-{len(module.seen)}.ckpt"
            trainer.save_checkpoint(path, weights_only=False)
            self.saved.append((path, len(module.seen)))

    def on_train_batch_end(self, trainer, module, *_):
        self.save(trainer, module, "batch")

    def on_validation_end(self, trainer, module):
        self.save(trainer, module, "validation")

    def on_train_epoch_end(self, trainer, module):
        self.save(trainer, module, "epoch")


@contextmanager
def web_server(folder, listing=True):
    """Serves `folder` on loopback. Gives its URL, and a function that stops it early."""

    class Handler(SimpleHTTPRequestHandler):
        def list_directory(self, path):
            return super().list_directory(path) if listing else self.send_error(404)

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def stop():
        server.shutdown()
        server.server_close()

    try:
        yield f"http://127.0.0.1:{server.server_port}", stop
    finally:
        stop()


def python(*arguments, cwd=ROOT, check=True, timeout=200):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=timeout)
    assert not check or done.returncode == 0, done.stdout[-3000:] + done.stderr[-5000:]
    return done


def train_py(folder, *overrides, check=True):
    """Runs `train.py` with its results in `folder`. Returns the process and the metrics."""
    done = run_train_py(f"hydra.run.dir={folder}", *overrides, check=check)
    file = folder / "metrics.json"
    return done, json.loads(file.read_text()) if file.exists() else None


def run_train_py(*arguments, check=True):
    quiet = ["trainer.accelerator=cpu", "trainer.enable_progress_bar=false"]
    arguments = [ROOT / "train.py", *arguments[:1], *quiet, *arguments[1:]]
    # These start more Pythons, which a CUDA build of torch refuses to do from a fork.
    if any(way in str(a) for a in arguments for way in ("ddp_cpu", "ddp_fork", "joblib")):
        return python(*arguments, check=check)
    return forked(*arguments, check=check)


def forked(*arguments, check=True, timeout=200):
    """As `python`, but forked from a process that has already paid for the imports."""
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload(["lit_batching.cli.main", "tests.support"])
    with tempfile.TemporaryDirectory() as scratch:
        outputs = Path(scratch, "out"), Path(scratch, "err")
        child = processes.Process(target=_run_script, args=(arguments, dict(os.environ), outputs))
        child.start()
        child.join(timeout)
        child.kill()
        done = subprocess.CompletedProcess(arguments, child.exitcode, *map(Path.read_text, outputs))
    assert not check or done.returncode == 0, done.stdout[-3000:] + done.stderr[-5000:]
    return done


def _run_script(arguments, environment, outputs):
    for descriptor, path in enumerate(outputs, start=1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = list(map(str, arguments))
    runpy.run_path(sys.argv[0], run_name="__main__")


def rows_by_index(loader, side="source"):
    """Each example's ids on one side, markers included and padding left out."""
    found = {}
    for batch in loader:
        ids, mask = getattr(batch, side), getattr(batch, f"{side.split('_')[0]}_mask")
        found |= {
            int(i): row[~pad].tolist() for i, row, pad in zip(batch.index, ids, mask, strict=True)
        }
    return dict(sorted(found.items()))


def decoded_pairs(data, split="train"):
    loader = getattr(data, f"{split}_dataloader")()
    sources, targets = rows_by_index(loader), rows_by_index(loader, "target_out")
    return [
        (data.source_vocab.decode(sources[i]), data.target_vocab.decode(targets[i]))
        for i in sources
    ]
