"""Reading and writing the command's checkpoints, each of which carries its run's record."""

import io
import pickle
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import LightningModule
from lightning.pytorch.plugins.io import TorchCheckpointIO

from lit_batching.atomic import replacing
from lit_batching.errors import DataError, check_version

FORMAT_VERSION = 1
KEY = "lit_batching_run"

Checkpoint = dict[str, Any]


class Unreadable(DataError):
    pass


def read_checkpoint(path: str | Path) -> Checkpoint:
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, KeyError, IndexError, pickle.UnpicklingError) as error:
        reason = getattr(error, "strerror", None) or "it is not a whole checkpoint of plain data"
        raise Unreadable(f"Cannot load {path}: {reason}.") from error
    if not isinstance(checkpoint, dict) or KEY not in checkpoint:
        raise DataError(f"{path} was not saved by this command. Load it from Python instead.")
    check_version("checkpoint", checkpoint[KEY]["version"], FORMAT_VERSION)
    return checkpoint


def write_checkpoint(checkpoint: Checkpoint, path: str | Path) -> None:
    torch.save(checkpoint, content := io.BytesIO())  # whose own writer obscures a full disk
    with replacing(path) as file:
        file.write(content.getbuffer())


def load_weights(model: LightningModule, checkpoint: Checkpoint) -> None:
    model.on_load_checkpoint(checkpoint)
    model.load_state_dict(checkpoint["state_dict"])


def with_record(checkpoint: Checkpoint, **changes: Any) -> Checkpoint:
    return checkpoint | {KEY: checkpoint[KEY] | changes}


class AtomicCheckpoints(TorchCheckpointIO):
    """Lightning drafts a checkpoint in `TMPDIR`, from where moving it may be a slow copy."""

    def save_checkpoint(
        self, checkpoint: Checkpoint, path: Any, storage_options: Any = None
    ) -> None:
        if "://" in str(path):
            super().save_checkpoint(checkpoint, path, storage_options)
        else:
            write_checkpoint(checkpoint, path)
