"""Token-budget batches of text for PyTorch Lightning."""

import importlib
import pkgutil
from typing import cast

from lit_batching import tasks
from lit_batching.errors import DataError
from lit_batching.loading.batch import Batch
from lit_batching.loading.probe import find_max_tokens
from lit_batching.loading.results import PredictionWriter, gather_by_index, log_mean
from lit_batching.store.cache import Cache
from lit_batching.tasks.pair_batches import PairBatch
from lit_batching.tasks.seq2seq import Seq2SeqDataModule
from lit_batching.text.vocab import Vocab

__all__ = [
    "Batch",
    "Cache",
    "DataError",
    "PairBatch",
    "PredictionWriter",
    "Seq2SeqDataModule",
    "Vocab",
    "find_max_tokens",
    "gather_by_index",
    "log_mean",
]


def __getattr__(name: str) -> type:
    for module in pkgutil.iter_modules(tasks.__path__, "lit_batching.tasks."):
        if name[0].isupper() and hasattr(found := importlib.import_module(module.name), name):
            return cast(type, getattr(found, name))
    raise AttributeError(name)
