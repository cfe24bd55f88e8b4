"""What a split's examples hold."""

from dataclasses import fields
from typing import Any

import numpy as np

from lit_batching.arrays import Ints
from lit_batching.corpus.corpora import Corpora
from lit_batching.feed.feed import Feed
from lit_batching.feed.split import Split
from lit_batching.fields.batch import Batch
from lit_batching.report import words
from lit_batching.report.accounts import cited
from lit_batching.report.epoch import Epoch
from lit_batching.report.overlap import overlap


def content(feed: Feed[Any], split: Split[Any], epoch: Epoch, samples: int) -> dict[str, Any]:
    """Of a user's dataset there are only samples, as its collate function returns them."""
    corpus, rows, found = split.input, _kept_rows(split), dict[str, Any]()
    if mixture := corpus.mixture:
        owners = mixture.corpus_of(split.index(epoch.examples))
        counts = np.bincount(owners, minlength=len(mixture.names)).tolist()
        found["corpora"] = dict(zip(mixture.names, counts, strict=True))
    if not isinstance(corpus, Corpora):
        first = np.flatnonzero(split.keep)[:samples]
        located = zip(map(corpus.locate, split.index(first).tolist()), first[:, None], strict=True)
        return found | {
            "samples": [{"location": at, "text": _collated(split, x)} for at, x in located]
        }
    vocabs = getattr(feed.options, "vocabs", {})
    found |= {
        "unknown": words.unknown(corpus, rows, vocabs),
        "samples": [
            {"location": corpus.locate(row), "text": words.decoded(corpus, row, vocabs)}
            for row in rows[:samples].tolist()
        ],
    }
    if corpus.split != "train" and feed.has("train"):
        train = feed.split("train")
        assert isinstance(train.input, Corpora)
        same = overlap(corpus, rows, train.input, _kept_rows(train))
        found["in_training"] = {kind: cited(corpus, its) for kind, its in same.items()}
    return found


def _kept_rows(split: Split[Any]) -> Ints:
    """The input rows that make an example, each once."""
    return np.flatnonzero(np.bincount(split.index(np.flatnonzero(split.keep))))


def _collated(split: Split[Any], example: Ints) -> dict[str, str]:
    batch, shared = split.examples.collate(example), {field.name for field in fields(Batch)}
    return {name: repr(value) for name, value in vars(batch).items() if name not in shared}
