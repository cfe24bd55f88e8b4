"""What a split's examples hold."""

from dataclasses import fields
from typing import TYPE_CHECKING, Any

import numpy as np

from lit_batching.arrays import Ints
from lit_batching.loading.batch import Batch
from lit_batching.loading.reading.corpus import Corpus
from lit_batching.loading.reporting import words
from lit_batching.loading.reporting.accounts import cited
from lit_batching.loading.reporting.epoch import Epoch
from lit_batching.loading.reporting.overlap import overlap
from lit_batching.loading.split import Split

if TYPE_CHECKING:
    from lit_batching.loading.datamodule import BudgetDataModule


def content(
    data: "BudgetDataModule[Any, Any]", split: Split[Any], epoch: Epoch, samples: int
) -> dict[str, Any]:
    """Of a user's dataset there are only samples, as its collate function returns them."""
    corpus, rows = split.input, _kept_rows(split)
    if not isinstance(corpus, Corpus):
        first = np.flatnonzero(split.keep)[:samples]
        located = zip(map(corpus.locate, split.index(first).tolist()), first[:, None], strict=True)
        return {"samples": [{"location": at, "text": _collated(split, x)} for at, x in located]}
    vocabs = getattr(data, "vocabs", {})
    found: dict[str, Any] = {
        "unknown": words.unknown(corpus, rows, vocabs),
        "samples": [
            {"location": corpus.locate(row), "text": words.decoded(corpus, row, vocabs)}
            for row in rows[:samples].tolist()
        ],
    }
    if corpus.split != "train" and data.input("train") is not None:
        train = data.split("train")
        assert isinstance(train.input, Corpus)
        same = overlap(corpus, rows, train.input, _kept_rows(train))
        found["in_training"] = {kind: cited(corpus, its) for kind, its in same.items()}
    if names := getattr(data, "corpus_names", None):
        owners = corpus.corpus_of(split.index(epoch.examples))  # type: ignore[attr-defined]
        counts = np.bincount(owners, minlength=len(names)).tolist()
        found["corpora"] = dict(zip(names, counts, strict=True))
    return found


def _kept_rows(split: Split[Any]) -> Ints:
    """The input rows that make an example, each once."""
    return np.flatnonzero(np.bincount(split.index(np.flatnonzero(split.keep))))


def _collated(split: Split[Any], example: Ints) -> dict[str, str]:
    batch, shared = split.examples.collate(example), {field.name for field in fields(Batch)}
    return {name: repr(value) for name, value in vars(batch).items() if name not in shared}
