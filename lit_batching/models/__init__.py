"""Small reference models that prove the batches."""

from lit_batching.models.translator import Translator

__all__ = ["Translator"]
