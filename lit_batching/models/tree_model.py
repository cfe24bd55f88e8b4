"""The reference LightningModule for trees."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor
from torch.nn.functional import cross_entropy

from lit_batching.errors import DataError
from lit_batching.fields.for_transformers import IGNORED
from lit_batching.lightning.results import log_mean
from lit_batching.lightning.scoring import log_by_corpus
from lit_batching.models.checked import CheckedModel
from lit_batching.models.tree_networks import NodeClassifier, TreeAutoencoder
from lit_batching.tasks.tree.batch import TreeBatch

CODE_BITS = 8


class TreeModel(CheckedModel):
    """Classifies nodes from their words. Given source text, or no words, it is an autoencoder."""

    BATCH = TreeBatch

    def __init__(
        self,
        vocab_sizes: Mapping[str, int],
        width: int = 128,
        slots: int = 4,
        dropout: float = 0.1,
        code_bits: int = CODE_BITS,
        learning_rate: float = 5e-3,
        warmup_steps: int = 100,
    ) -> None:
        super().__init__(learning_rate, warmup_steps)
        self.save_hyperparameters()
        self.sizes_of(vocab_sizes, "target")
        self.network = (
            NodeClassifier(vocab_sizes, width, slots, dropout)
            if "words" in vocab_sizes and "source" not in vocab_sizes
            else TreeAutoencoder(vocab_sizes, width, slots, dropout, code_bits)
        )

    def check_batch(self, batch: TreeBatch) -> None:
        idle = isinstance(self.network, NodeClassifier) and self.hparams["code_bits"] != CODE_BITS
        if idle and self.starts_afresh:
            raise DataError(
                "model.code_bits is for the autoencoder, and trees with words and no source text "
                "are classified. Remove it."
            )

    def summed_loss(self, batch: TreeBatch) -> Tensor:
        labels = batch.labels.masked_fill(batch.filler_mask, IGNORED)
        return cross_entropy(self.network(batch), labels, reduction="sum")

    def validation_step(self, batch: TreeBatch, batch_idx: int) -> Any:
        self._evaluate(batch, "val")

    def test_step(self, batch: TreeBatch, batch_idx: int) -> Any:
        self._evaluate(batch, "test")
        return self.predict_step(batch, batch_idx)

    def predict_step(self, batch: TreeBatch, batch_idx: int) -> list[str]:
        """Each root's label or, from the autoencoder, each tree's code."""
        if isinstance(self.network, TreeAutoencoder):
            codes = self.network.code(batch, self.network.read(batch)).long().tolist()
            return [str(int("".join(map(str, bits)), 2)) for bits in codes]
        labels = self.network(batch)[batch.roots].argmax(-1).tolist()
        return [self.data.target_vocab.tokens[label] for label in labels]

    def _evaluate(self, batch: TreeBatch, stage: str) -> None:
        scores = self.network(batch)
        loss = cross_entropy(scores, batch.labels, reduction="sum")
        log_mean(self, f"{stage}/loss", loss, batch.num_tokens, prog_bar=True)
        log_by_corpus(self, f"{stage}/loss", loss, batch)
        known = batch.labels != self.data.target_vocab.unk_id  # an unseen label is never matched
        right = (scores.argmax(-1) == batch.labels) & known
        for name, nodes in {"accuracy": right, "root_accuracy": right[batch.roots]}.items():
            log_mean(self, f"{stage}/{name}", nodes.sum(), len(nodes), prog_bar=True)
            log_by_corpus(self, f"{stage}/{name}", nodes.sum(), batch, len(nodes))
