"""The reference Transformer, with a summary's usual length."""

from typing import ClassVar

from lit_batching.models.translator import Translator
from lit_batching.tasks.summarisation.abstractive import AbstractiveBatch


class Summariser(Translator):
    """With `unit="sentence"`, a document's summary is its rewritten sentences in order."""

    BATCH = AbstractiveBatch
    USUAL_LENGTH: ClassVar[dict[str, float]] = {"length_ratio": 0, "length_margin": 100}
