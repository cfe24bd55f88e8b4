"""The reference Transformer, scored as a summariser."""

from lit_batching.models.rouge import log_rouge
from lit_batching.models.translator import Translator


class Summariser(Translator):
    """With `unit="sentence"`, a document's summary is its rewritten sentences in order."""

    def on_test_epoch_end(self) -> None:
        log_rouge(self, self.data.documents("test"), self._answers)
