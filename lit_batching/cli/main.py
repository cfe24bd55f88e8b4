"""The entry point of `python train.py` and `lit-batching`."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import hydra
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.plugins import Plugins
from hydra.plugins.search_path_plugin import SearchPathPlugin
from omegaconf import DictConfig

from lit_batching.cli.arguments import register_arguments
from lit_batching.cli.checkpoints import with_saved_choices
from lit_batching.cli.job import run_job
from lit_batching.errors import DataError

PACKAGE = Path(__file__).resolve().parents[1]
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"

# Lightning's remarks that a user cannot act on. Filtered on import, so in spawned ranks too.
NOISE = (
    r"`isinstance\(treespec, LeafSpec\)` is deprecated",
    r"The number of training batches \(\d+\) is smaller than the logging interval",
    r"Checkpoint directory .* exists and is not empty",
    r"Experiment logs directory .* exists and is not empty",
    r"The dirpath has changed from",
    r"Be aware that when using `ckpt_path`, callbacks used to create the checkpoint",
)
for noise in NOISE:
    warnings.filterwarnings("ignore", noise)
logging.getLogger("lightning.pytorch.utilities.rank_zero").addFilter(
    lambda record: "Tip: " not in record.getMessage()  # advertisements
)


class OurConfigs(SearchPathPlugin):
    """Lets any Hydra application that imports this module use and extend our configs."""

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        search_path.append("lit_batching", f"file://{CONF}")


Plugins.instance().register(OurConfigs)
register_arguments()


def run(config: DictConfig) -> float | None:
    """Returns the monitored metric, which a sweeper optimises."""
    with _without_traceback():
        return run_job(config)


train = hydra.main(str(CONF), "config", version_base="1.3")(run)


def main() -> None:
    with _without_traceback():
        sys.argv[1:] = with_saved_choices(sys.argv[1:])
    train()


@contextmanager
def _without_traceback() -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise SystemExit(f"Error: {error}") from None
