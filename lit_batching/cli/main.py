"""The entry point of `python train.py` and `lit-batching`."""

import logging
import re
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import hydra
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.plugins.search_path_plugin import SearchPathPlugin
from lightning.fabric.utilities.exceptions import MisconfigurationException
from omegaconf import DictConfig
from torch.multiprocessing.spawn import ProcessRaisedException

from lit_batching.cli.arguments import register_arguments
from lit_batching.cli.job import run_job
from lit_batching.cli.run import with_saved_choices
from lit_batching.cli.signals import stopping_on_signals
from lit_batching.errors import DataError

PACKAGE = Path(__file__).resolve().parents[1]
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"

# A user's mistake as Lightning raises it, or as it comes from a spawned rank: in text.
MISTAKE = re.compile(
    r"^(?:lit_batching\S+|\S+MisconfigurationException|ValueError(?=: +`val_check_)): (.*)",
    re.MULTILINE,
)

# Lightning's remarks that a user cannot act on. Filtered on import, so in spawned ranks too.
NOISE = (
    r"`isinstance\(treespec, LeafSpec\)` is deprecated",
    r"The number of training batches \(\d+\) is smaller than the logging interval",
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
    launched_by_rank_0 = HydraConfig.get().job.name.startswith("train_ddp_process_")
    with _without_traceback(), stopping_on_signals(launched_by_rank_0):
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
    except (ValueError, MisconfigurationException, ProcessRaisedException) as error:
        described = "".join(traceback.format_exception_only(error))
        if isinstance(error, DataError):
            raise SystemExit(f"Error: {error}") from None
        if mistakes := MISTAKE.findall(described):
            raise SystemExit(f"Error: {mistakes[-1].strip()}") from None
        raise
