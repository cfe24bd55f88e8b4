import os
import signal
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
os.environ["OMP_NUM_THREADS"] = "1"  # tests and their child processes run side by side
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def cache_dir(tmp_path_factory, monkeypatch):
    """Each test has a cache of its own, in child processes too."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("LIT_BATCHING_CACHE", str(folder))
    return folder


@pytest.fixture
def corpora():
    folder = os.environ.get("LIT_BATCHING_CORPORA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("LIT_BATCHING_CORPORA does not name the folder of real corpora")
    return Path(folder)


def pytest_configure():
    """A shell's background jobs ignore Ctrl-C, and so would the runs that tests interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
