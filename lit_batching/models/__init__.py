"""Small reference models that prove the batches."""

from lit_batching.models.extractor import Extractor
from lit_batching.models.inflector import Inflector
from lit_batching.models.language_model import LanguageModel
from lit_batching.models.pretrained import PretrainedLanguageModel, PretrainedTranslator
from lit_batching.models.summariser import Summariser
from lit_batching.models.text_generator import TextGenerator
from lit_batching.models.translator import Translator
from lit_batching.models.tree_model import TreeModel

__all__ = [
    "Extractor",
    "Inflector",
    "LanguageModel",
    "PretrainedLanguageModel",
    "PretrainedTranslator",
    "Summariser",
    "TextGenerator",
    "Translator",
    "TreeModel",
]
