"""Token-budget batches of text for PyTorch Lightning."""

from lit_batching.errors import DataError
from lit_batching.feed.sampler import TokenBudgetSampler
from lit_batching.fields.batch import Batch
from lit_batching.fields.copying import CopyField
from lit_batching.fields.examples import Examples
from lit_batching.fields.field import ROWS, Axes, Field
from lit_batching.fields.nested import NestedField, NestedTargetField
from lit_batching.fields.packing import Packing
from lit_batching.fields.pairs import PairBatch, PairLayout, Pairs, SourceBatch
from lit_batching.fields.sentences import Sentences
from lit_batching.fields.sequences import SequenceField, TargetField
from lit_batching.fields.text import TextField
from lit_batching.fields.values import LabelField, NumberField
from lit_batching.formats.lines import Lines
from lit_batching.formats.parsed import ParsedLines
from lit_batching.formats.reader import Block, Reader
from lit_batching.lightning.budgeting import find_max_tokens
from lit_batching.lightning.results import gather_by_index, log_mean
from lit_batching.lightning.scoring import log_by_corpus, score
from lit_batching.lightning.text_datamodule import TextDataModule
from lit_batching.lightning.writer import PredictionWriter
from lit_batching.plan.sizes import Sizes
from lit_batching.report.report import Report
from lit_batching.store.cache import Cache
from lit_batching.tasks.inflection import InflectionBatch, InflectionDataModule
from lit_batching.tasks.lm import (
    LanguageModelBatch,
    LanguageModelDataModule,
    LanguageModelMixtureDataModule,
)
from lit_batching.tasks.own_dataset.datamodule import DataBatch, TokenBudgetDataModule
from lit_batching.tasks.seq2seq import MixtureDataModule, Seq2SeqDataModule
from lit_batching.tasks.summarisation.abstractive import AbstractiveBatch, AbstractiveDataModule
from lit_batching.tasks.summarisation.extractive import ExtractiveBatch, ExtractiveDataModule
from lit_batching.tasks.textgen.batches import TextBatch, TextGenBatch
from lit_batching.tasks.textgen.datamodule import TextGenDataModule
from lit_batching.tasks.tree.batch import TreeBatch
from lit_batching.tasks.tree.datamodule import TreeDataModule
from lit_batching.text.tokenizers import Labels, Whole
from lit_batching.text.vocab import Vocab

__all__ = [
    "ROWS",
    "AbstractiveBatch",
    "AbstractiveDataModule",
    "Axes",
    "Batch",
    "Block",
    "Cache",
    "CopyField",
    "DataBatch",
    "DataError",
    "Examples",
    "ExtractiveBatch",
    "ExtractiveDataModule",
    "Field",
    "InflectionBatch",
    "InflectionDataModule",
    "LabelField",
    "Labels",
    "LanguageModelBatch",
    "LanguageModelDataModule",
    "LanguageModelMixtureDataModule",
    "Lines",
    "MixtureDataModule",
    "NestedField",
    "NestedTargetField",
    "NumberField",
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
    "SequenceField",
    "Sizes",
    "SourceBatch",
    "TargetField",
    "TextBatch",
    "TextDataModule",
    "TextField",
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
    "score",
]
