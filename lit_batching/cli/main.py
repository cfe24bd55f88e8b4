"""The entry point of `python train.py` and `lit-batching`."""

from pathlib import Path

import hydra
from omegaconf import DictConfig

from lit_batching.cli.arguments import register_arguments
from lit_batching.cli.job import run_job
from lit_batching.errors import DataError

PACKAGE = Path(__file__).resolve().parents[1]
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"

register_arguments()


@hydra.main(config_path=str(CONF), config_name="config", version_base="1.3")
def train(config: DictConfig) -> float | None:
    """Returns the monitored metric, which a sweeper optimises."""
    try:
        return run_job(config)
    except DataError as error:
        raise SystemExit(f"Error: {error}") from None


def main() -> None:
    train()
