"""The reference Transformer, scored as a summariser."""

from typing import ClassVar

from lit_batching.models.rouge import log_rouge
from lit_batching.models.translator import Translator
from lit_batching.tasks.summarisation.abstractive import AbstractiveBatch


class Summariser(Translator):
    """With `unit="sentence"`, a document's summary is its rewritten sentences in order."""

    BATCH = AbstractiveBatch
    SCORES_BLEU = False
    USUAL_LENGTH: ClassVar[dict[str, float]] = {"length_ratio": 0, "length_margin": 100}

    def on_test_epoch_end(self) -> None:
        log_rouge(self, self.data, self._answers)
