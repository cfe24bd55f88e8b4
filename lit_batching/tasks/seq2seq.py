"""Translation, and any other task with line-aligned sources and targets."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lit_batching.errors import DataError, IdleOption, check_choice
from lit_batching.formats import parallel
from lit_batching.formats.cells import is_number
from lit_batching.formats.databin import DataBin
from lit_batching.formats.files import plain_name, plain_suffix
from lit_batching.formats.layout import expand, find_split, one_candidate, split_files
from lit_batching.formats.reader import Reader
from lit_batching.formats.references import References
from lit_batching.formats.tables import Table, are_tables, is_table
from lit_batching.loading.examples import Examples, Limits
from lit_batching.loading.options import SPLITS
from lit_batching.loading.reading.corpus import Corpus
from lit_batching.loading.text_datamodule import TextDataModule
from lit_batching.loading.text_options import Location
from lit_batching.tasks.pairs.batch import PairBatch
from lit_batching.tasks.pairs.examples import PairLayout, Pairs
from lit_batching.text.tokenizers import Tokenizer


@dataclass(kw_only=True, eq=False, repr=False)
class Seq2SeqDataModule(TextDataModule[PairBatch]):
    """Reads line-aligned text, plain or compressed, tables, and fairseq's data-bin."""

    CHECKPOINTED = ("decoder_start", "source_end", "source_prefix", "copy", "position_offset")
    TAKES_REFERENCES = True

    copy: bool = False
    """Whether batches carry extended ids, so that a model can copy unknown source words."""
    pack: bool = False
    """Whether to concatenate examples, with no padding."""
    position_offset: int = 0
    """The position of a packed example's first token."""
    left_pad_source: bool = False
    left_pad_target: bool = False
    decoder_start: str = "start"
    """The marker that opens `target_in`: `start`, or `end` as in fairseq."""
    source_end: bool = True
    """Whether sources close with the end marker."""
    source_prefix: str = ""
    """Text before each source, such as T5's `translate English to German: `."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("decoder_start", self.decoder_start, ("start", "end"))
        if self.pack and (self.copy or self.left_pad_source or self.left_pad_target):
            raise DataError("`copy` and left padding need padded batches. Leave `pack` off.")

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.pack &= not self.copy  # a checkpoint's `copy` wins, and needs padded batches

    def tokenizers(self) -> dict[str, Tokenizer]:
        tokenizers = super().tokenizers()
        if self.source_prefix:
            tokenizers["source"] = replace(tokenizers["source"], prefix=self.source_prefix)
        return tokenizers

    def in_folder(self, folder: Path, split: str) -> list[Reader]:
        if not (tables := find_split(folder, split, self._is_table)):
            return self._readers(parallel.in_folder(folder, split, self._languages), split)
        if lines := [f for f in split_files(folder, split) if self._is_source_text(f)]:
            one_candidate(split, folder, [tables[0].name, lines[0].name])
        return self._table(tables, split)

    def at(self, location: Location, split: str) -> list[Reader]:
        files = [] if isinstance(location, Mapping) else expand(location)
        if are_tables(files, self._is_table) and not self._are_sources(files, split):
            return self._table(files, split)
        return self._readers(parallel.at(location, self._languages), split)

    def texts(self, split: str, column: str, index: Any) -> list[Any]:
        """A split with several of `target`'s columns has a list of references for each row."""
        several = any("references" in reader.names for reader in self.required(split).readers)
        return super().texts(
            split, "references" if several and column == "target" else column, index
        )

    def vocab_beside_data(self, name: str) -> Path | None:
        """fairseq's `dict.<language>.txt`. Beside raw text, options for building one win."""
        corpus = next((found for split in SPLITS if (found := self.input(split)) is not None), None)
        if corpus is None or isinstance(corpus.readers[0], Table | References):
            return None
        reader = next((r for r in corpus.readers if name in r.names), corpus.readers[0])
        language = getattr(self, name)
        path = parallel.dictionary_of(reader.files[0], None if name in reader.names else language)
        building = self.vocab_size or self.min_count > 1 or self.share_vocab or self.uses_subwords
        return path if isinstance(reader, DataBin) or (path.is_file() and not building) else None

    def examples(self, corpus: Corpus, limits: Limits) -> Examples[PairBatch]:
        return Pairs(self, corpus, limits, self.layout).examples()

    @property
    def layout(self) -> PairLayout:
        return PairLayout(
            source_end=self.source_end,
            end_first=self.decoder_start == "end",
            left_pad_source=self.left_pad_source,
            left_pad_target=self.left_pad_target,
            copy=self.copy,
            pack=self.pack,
            position_offset=self.position_offset,
        )

    def _check_options(self) -> None:
        super()._check_options()
        if not self.source_end and self.text_tokenizer.template("source"):
            raise IdleOption("source_end", "This tokenizer adds its model's own markers.")

    def _is_table(self, file: Path) -> bool:
        """Column numbers make any file a table, and a language suffix makes it plain text."""
        if plain_suffix(file)[1:] in (self.source, self.target):
            return False
        return is_table(file) or is_number(self.source)

    def _are_sources(self, files: list[Path], split: str) -> bool:
        """A model trained on numbered columns still predicts from plain lines, blanks included."""
        if split != "predict" or is_table(files[0]):
            return False
        return not self.table(files, {"second": 1}, optional=["second"])[0].names

    def _is_source_text(self, file: Path) -> bool:
        return plain_name(file).endswith(f".{self.source}")

    def _table(self, files: list[Path], split: str) -> list[Reader]:
        columns = {"source": self.source or "source", "target": self.target or "target"}
        optional = () if split in ("train", "val") else ("target",)
        return list(map(self._with_references, self.table(files, columns, optional, True)))

    def _with_references(self, table: Reader) -> Reader:
        """The model learns from a row's first target, and is scored against all."""
        assert isinstance(table, Table)
        if not isinstance(targets := table.columns[-1], tuple):
            return table
        if len(targets) > 1:
            return References.of(table)
        return replace(table, columns=(*table.columns[:-1], *targets))

    def _languages(self, files: list[Path]) -> parallel.Pair:
        pair = parallel.language_pair(files, self.source, self.one_target)
        self.source, self.target = pair
        return pair

    def _readers(self, sides: parallel.Sides, split: str) -> list[Reader]:
        if "target" in sides and self.several_targets:
            raise self.no_table()
        if sides and "target" not in sides and split in ("train", "val"):
            raise DataError(
                f"{sides['source'][0]} has no target file, which the {split} split needs. Check "
                "`source` and `target`, and give a prefix or {source: FILE, target: FILE}."
            )
        if sides and "target" not in sides and split == "test":
            self.warn_unscored(f"{sides['source'][0]} has no target file")
        readers = [parallel.reader(side, files, self.encoding) for side, files in sides.items()]
        for_text = {
            "source_prefix": self.source_prefix,
            "tokenizer": self.tokenizer == "characters",
            "lowercase": self.lowercase,
            "normalize": self.normalize,
        }
        for option, value in for_text.items():
            if value and readers and isinstance(readers[0], DataBin):
                raise IdleOption(option, f"{readers[0].files[0]} is tokenised already.")
        return readers
