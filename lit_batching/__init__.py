"""Token-budget batches of text for PyTorch Lightning."""

from lit_batching.errors import DataError
from lit_batching.formats.lines import Lines
from lit_batching.formats.parsed import ParsedLines
from lit_batching.formats.reader import Block, Reader
from lit_batching.loading.batch import Batch
from lit_batching.loading.by_corpus import log_by_corpus
from lit_batching.loading.collating.packing import Packing
from lit_batching.loading.collating.sentences import Sentences
from lit_batching.loading.examples import Examples
from lit_batching.loading.probe import find_max_tokens
from lit_batching.loading.reporting.report import Report
from lit_batching.loading.results import PredictionWriter, gather_by_index, log_mean
from lit_batching.loading.text_datamodule import TextDataModule
from lit_batching.plan.sizes import Sizes
from lit_batching.store.cache import Cache
from lit_batching.tasks.inflection.datamodule import InflectionDataModule
from lit_batching.tasks.inflection.pairs import InflectionBatch
from lit_batching.tasks.lm import LanguageModelBatch, LanguageModelDataModule
from lit_batching.tasks.mixture.datamodules import LanguageModelMixtureDataModule, MixtureDataModule
from lit_batching.tasks.own_dataset.datamodule import DataBatch, TokenBudgetDataModule
from lit_batching.tasks.own_dataset.sampler import TokenBudgetSampler
from lit_batching.tasks.pairs.batch import PairBatch
from lit_batching.tasks.pairs.examples import PairLayout, Pairs
from lit_batching.tasks.seq2seq import Seq2SeqDataModule
from lit_batching.tasks.summarisation.abstractive import AbstractiveBatch, AbstractiveDataModule
from lit_batching.tasks.summarisation.extractive import ExtractiveBatch, ExtractiveDataModule
from lit_batching.tasks.textgen.batches import TextBatch, TextGenBatch
from lit_batching.tasks.textgen.datamodule import TextGenDataModule
from lit_batching.tasks.tree.batch import TreeBatch
from lit_batching.tasks.tree.datamodule import TreeDataModule
from lit_batching.text.tokenizers import Whole
from lit_batching.text.vocab import Vocab

__all__ = [
    "AbstractiveBatch",
    "AbstractiveDataModule",
    "Batch",
    "Block",
    "Cache",
    "DataBatch",
    "DataError",
    "Examples",
    "ExtractiveBatch",
    "ExtractiveDataModule",
    "InflectionBatch",
    "InflectionDataModule",
    "LanguageModelBatch",
    "LanguageModelDataModule",
    "LanguageModelMixtureDataModule",
    "Lines",
    "MixtureDataModule",
    "Packing",
    "PairBatch",
    "PairLayout",
    "Pairs",
    "ParsedLines",
    "PredictionWriter",
    "Reader",
    "Report",
    "Sentences",
    "Seq2SeqDataModule",
    "Sizes",
    "TextBatch",
    "TextDataModule",
    "TextGenBatch",
    "TextGenDataModule",
    "TokenBudgetDataModule",
    "TokenBudgetSampler",
    "TreeBatch",
    "TreeDataModule",
    "Vocab",
    "Whole",
    "find_max_tokens",
    "gather_by_index",
    "log_by_corpus",
    "log_mean",
]
