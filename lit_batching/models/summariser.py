"""The reference Transformer, scored as a summariser."""

from typing import Any

from lit_batching.loading.results import Answers
from lit_batching.models.base import ReferenceModel
from lit_batching.models.rouge import log_rouge
from lit_batching.models.translator import Translator
from lit_batching.tasks.pairs.batch import PairBatch


class Summariser(Translator):
    """With `unit="sentence"`, a document's summary is its rewritten sentences in order."""

    def on_test_epoch_start(self) -> None:
        self._summaries = Answers()

    def test_step(self, batch: PairBatch, batch_idx: int) -> Any:
        self._summaries.add(batch, summaries := self.predict_step(batch, batch_idx))
        if batch.target_out is not None:
            ReferenceModel.test_step(self, batch, batch_idx)
        return summaries

    def on_test_epoch_end(self) -> None:
        log_rouge(self, self.data.documents("test"), self._summaries)
