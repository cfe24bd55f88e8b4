"""Translation, and any other task with line-aligned sources and targets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lit_batching.corpus.corpora import Corpora
from lit_batching.corpus.task import FirstReaders
from lit_batching.errors import DataError, check_choice
from lit_batching.fields.field import Field
from lit_batching.fields.pairs import PairBatch, PairLayout
from lit_batching.formats import parallel
from lit_batching.formats.databin import DataBin
from lit_batching.formats.layout import PathLike
from lit_batching.formats.lines import Lines
from lit_batching.formats.reader import Reader
from lit_batching.formats.references import References
from lit_batching.formats.tables import Table
from lit_batching.lightning.text_datamodule import TextDataModule
from lit_batching.text.subwords import Subwords
from lit_batching.text.vocab import Vocab


@dataclass(kw_only=True, eq=False, repr=False)
class Seq2SeqDataModule(TextDataModule[PairBatch]):
    """Reads line-aligned text, plain or compressed, tables, and fairseq's data-bin."""

    CHECKPOINTED = ("decoder_start", "source_end", "copy")
    REMEMBERED = ("left_pad_source", "left_pad_target")
    TAKES_REFERENCES = True

    copy: bool = False
    """Whether batches carry extended ids, so that a model can copy unknown source words."""
    left_pad_source: bool = False
    left_pad_target: bool = False
    decoder_start: str = "start"
    """The marker that opens `target_in`: `start`, or `end` as in fairseq."""
    source_end: bool = True
    """Whether sources close with the end marker."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("decoder_start", self.decoder_start, ("start", "end"))
        if self.pack and (self.left_pad_source or self.left_pad_target):
            raise DataError("Left padding needs padded batches. Leave `pack` off.")

    def fields(self, corpus: Corpora) -> Sequence[Field]:
        return PairLayout(
            source_end=self.source_end,
            end_first=self.decoder_start == "end",
            left_pad_source=self.left_pad_source,
            left_pad_target=self.left_pad_target,
            copy=self.copy,
        ).fields()

    def _served(self, corpus: Corpora) -> Corpora:
        trains_afresh = corpus.split == "train" and self._known.vocabs is None
        plain = "source" in corpus.tokens and corpus.tokens["source"].sentences is None
        if trains_afresh and plain and corpus.tokenizers["source"].template("source"):
            self._refuse(
                "This tokenizer adds its model's own markers.", "source_end", "source_start"
            )
        return corpus

    def _tables(self, files: list[Path], split: str, join_lists: bool = True) -> list[Reader]:
        """The model learns from a row's first target, and is scored against all."""
        [table] = super()._tables(files, split, join_lists)
        assert isinstance(table, Table)
        if not isinstance(targets := table.columns[-1], tuple):
            return [table]
        if len(targets) > 1:
            return [References.of(table)]
        return [replace(table, columns=(*table.columns[:-1], *targets))]

    def _vocab_file(self, name: str, readers: FirstReaders) -> PathLike | Vocab | None:
        """fairseq's `dict.<language>.txt`. Beside raw text, options for building one win."""
        if (given := super()._vocab_file(name, readers)) is not None:
            return given
        if not (found := readers()) or not isinstance(found[0], Lines | DataBin):
            return None
        reader = next((reader for reader in found if name in reader.names), found[0])
        pair = parallel.pair_of(found, self.source, None if self.corpora else self._one_target)
        language = None if name in reader.names else pair and pair[1]
        path = parallel.dictionary_of(reader.files[0], language)
        if isinstance(reader, DataBin):
            return path
        subwords = isinstance(self.text_tokenizer, Subwords)
        building = self.vocab_size or self.min_count > 1 or self.share_vocab or subwords
        # In a mixture it would suit its own corpus alone.
        return path if path.is_file() and not (building or self.corpus_names) else None


@dataclass(kw_only=True, eq=False, repr=False)
class MixtureDataModule(Seq2SeqDataModule):
    """Without `corpora`, each folder in `path` is one."""

    FOLDERS_ARE_CORPORA = True
