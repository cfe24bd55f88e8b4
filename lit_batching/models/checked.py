"""Refusing data that a model cannot take, before its first step."""

from collections.abc import Mapping
from typing import Any, ClassVar

from lit_batching.errors import DataError
from lit_batching.fields.batch import Batch
from lit_batching.lightning.text_datamodule import TextDataModule
from lit_batching.models.base import ReferenceModel

CHOOSE = "Leave `model` out for the task's own, or choose one that takes this data."


class CheckedModel(ReferenceModel):
    """Checks the data as each stage starts, when a checkpoint's options have arrived."""

    BATCH: ClassVar[type[Batch]]
    """The kind of batch that the model takes."""

    def check_batch(self, batch: Any) -> None:
        """Raise a `DataError` for a `BATCH` that the model cannot take after all."""

    def check_splits(self, *names: str) -> None:
        """The same for the stage's splits, of which any but the first may be absent."""
        split = self.data.feed.split(names[0])
        if not split.count:
            return
        batch = split.examples.collate(split.keep.argmax(keepdims=True))
        if not isinstance(batch, self.BATCH):
            raise DataError(
                f"{type(self).__name__} takes {self.BATCH.__name__}es, and {self.data} serves "
                f"{type(batch).__name__}es. {CHOOSE}"
            )
        self.check_batch(batch)

    def sizes_of(self, vocab_sizes: Mapping[str, int], *names: str) -> list[int]:
        if not vocab_sizes:
            raise DataError(f"{type(self).__name__} needs ids. Choose a tokenizer other than raw.")
        if lacking := [name for name in names if name not in vocab_sizes]:
            raise DataError(
                f"{type(self).__name__} needs a {lacking[0]} vocabulary, and the data has only: "
                f"{', '.join(vocab_sizes)}. {CHOOSE}"
            )
        return [vocab_sizes[name] for name in names]

    @property
    def starts_afresh(self) -> bool:
        """Only then is an idle option refused. A checkpoint keeps what it was trained with."""
        return self.trainer.state.fn == "fit" and not self.trainer.ckpt_path

    def on_fit_start(self) -> None:
        self._check("train", "val", "test")

    def on_validation_start(self) -> None:
        if self.trainer.state.fn == "validate":
            self._check("val")

    def on_test_start(self) -> None:
        self._check("test")

    def on_predict_start(self) -> None:
        self._check("predict")

    def _check(self, *names: str) -> None:
        if isinstance(self.data, TextDataModule) and self.data.feed.has(names[0]):
            self.check_splits(*names)
