"""Two processes give a `TokenBudgetSampler` to Accelerate, Fabric and a Trainer."""

import json
import os
import socket
import sys
from pathlib import Path

import torch
from accelerate import Accelerator
from lightning import Fabric
from torch.utils.data import DataLoader

from lit_batching import DataError, TokenBudgetSampler
from tests.support import Probe, trainer


def loader():
    sampler = TokenBudgetSampler(sizes=[1 + i % 20 for i in range(96)], max_tokens=60, batch_size=9)
    return DataLoader(range(96), batch_sampler=sampler, collate_fn=list)


class Model(Probe):
    def training_step(self, batch, batch_idx):
        self.seen.append((self.current_epoch, batch))
        return self.weight.sum()


def refusal(action):
    try:
        action()
    except (DataError, TypeError) as error:
        return str(error)
    return ""


def run(rank, folder, port):
    place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 2, "LOCAL_WORLD_SIZE": 2}
    place |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    os.environ.update({name: str(value) for name, value in place.items()})
    plain = loader()  # before there is a process group
    accelerator, two = Accelerator(cpu=True), {"devices": 2, "strategy": "ddp"}
    (fabric := Fabric(accelerator="cpu", **two)).launch()
    refused = {
        "accelerate": refusal(lambda: accelerator.prepare(plain)),
        "fabric": refusal(lambda: fabric.setup_dataloaders(loader())),
        "trainer": refusal(lambda: trainer(max_epochs=1, **two).fit(Model(), loader())),
    }
    wrapped = fabric.setup_dataloaders(loader(), use_distributed_sampler=False)
    trainer(max_epochs=2, use_distributed_sampler=False, **two).fit(model := Model(), loader())
    served = {
        "accelerate": [list(plain), list(plain)],
        "fabric": [list(wrapped), list(wrapped)],
        "trainer": [[rows for at, rows in model.seen if at == epoch] for epoch in range(2)],
    }
    Path(folder, f"{rank}.json").write_text(json.dumps({"refused": refused, "served": served}))


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    torch.multiprocessing.start_processes(run, (sys.argv[1], port), 2, start_method="fork")
