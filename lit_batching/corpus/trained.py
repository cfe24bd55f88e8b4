"""What a model was trained on, and so which rows may be held out to evaluate it."""

import logging
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from lit_batching.arrays import Array, Bools, Ints
from lit_batching.corpus.alike import all_example_hashes, example_hashes
from lit_batching.corpus.corpora import Corpora
from lit_batching.errors import DataError

log = logging.getLogger("lit_batching")

SAMPLE = 4096  # training rows by which a corpus is known in another file
RELATED = 0.25  # with this share in common, one corpus is a version of the other
ON_MODEL = "_lit_batching_trained_on"
NAME_THE_SPLITS = "name held-out files with `val` and `test`"
IF_UNRELATED = "If this is an unrelated corpus, set on_changed_data=next_epoch."


@dataclass(frozen=True)
class Training:
    """One corpus that a model was trained on. Version 1 checkpoints lack `rows` and `hashes`."""

    content: str | None = None
    sizes: Mapping[str, float] = field(default_factory=dict)
    seed: int = 0
    count: int = 0
    """How many rows were trained on."""
    rows: Mapping[str, str] | None = None
    """By split, the rows held out."""
    hashes: Mapping[str, str] | None = None
    """By split, those rows' hashes. For `train`, a sample's."""

    @staticmethod
    def of(
        corpus: Corpora, held_out: Mapping[str, Ints], sizes: Mapping[str, float], seed: int
    ) -> "Training":
        kept = np.ones(len(corpus), bool)
        for rows in held_out.values():
            kept[rows] = False
        trained = np.flatnonzero(kept)
        taken = min(SAMPLE, len(trained))
        known = {**held_out, "train": trained[np.arange(taken) * len(trained) // max(taken, 1)]}
        hashes = {split: _encoded(example_hashes(corpus, rows)) for split, rows in known.items()}
        places = {split: _encoded(rows) for split, rows in held_out.items()}
        return Training(corpus.rows_content, dict(sizes), seed, len(trained), places, hashes)

    def held_out(self) -> dict[str, Ints]:
        return {split: _decoded(rows).astype(np.int64) for split, rows in (self.rows or {}).items()}

    def barred(self, corpus: Corpora, split: str, trusting: bool) -> Bools:
        """The rows that `split` may not have. `trusting` decides what cannot be known."""
        barred = np.ones(len(corpus), bool)
        if corpus.rows_content == self.content:
            barred[self.held_out().get(split, [])] = False
            return barred
        if self.hashes is None:
            if trusting:
                return ~barred
            raise DataError(
                "The checkpoint does not say which examples it trained on, so carving could hold "
                f"some of them out. Instead, {NAME_THE_SPLITS}. {IF_UNRELATED}"
            )
        hashes, sample = all_example_hashes(corpus), _decoded(self.hashes["train"])
        known = np.isin(hashes, sample)
        found = np.isin(sample, hashes[known]).sum() / max(len(sample), 1)
        if found * max(1, self.count / max(len(corpus), 1)) >= RELATED:
            log.info("The model knows this corpus, so %s is carved from its own %s", split, split)
            return ~np.isin(hashes, _decoded(self.hashes.get(split, "")))
        if found and self.count > len(sample) and not trusting:
            raise DataError(
                f"The model was trained on {corpus.locate(int(known.argmax()))} and perhaps on "
                f"more of this corpus, so carving could hold those out. Instead, "
                f"{NAME_THE_SPLITS}. {IF_UNRELATED}"
            )
        return known


def barred_rows(history: Iterable[Training], corpus: Corpora, split: str, trusting: bool) -> Bools:
    barred = np.zeros(len(corpus), bool)
    for training in history:
        barred |= training.barred(corpus, split, trusting)
    return barred


def leak(split: str) -> DataError:
    return DataError(
        f"The model was trained on the examples that {split}_size would carve: it held out no such "
        f"{split} split from this data. Leave {split}_size out and {NAME_THE_SPLITS}, or train "
        f"a new model with {split}_size."
    )


def joined(*histories: Iterable[Training]) -> list[Training]:
    """Each training once, in the order of their last mentions."""
    trainings = [training for history in histories for training in history]
    return [one for place, one in enumerate(trainings) if one not in trainings[place + 1 :]]


def history_in(state: Mapping[str, Any]) -> list[Training]:
    """Of a DataModule's state. Version 1 has only its carving, or None."""
    return [Training(**one) for one in state.get("trained_on") or [state.get("carving") or {}]]


def history_state(history: Sequence[Training]) -> dict[str, Any]:
    return {"trained_on": [asdict(training) for training in history]}


def _encoded(numbers: Array) -> str:
    return b64encode(numbers.astype("<u8").tobytes()).decode()


def _decoded(text: str) -> Array:
    return np.frombuffer(b64decode(text), "<u8")
