"""Morphological inflection: from a lemma and its tags to the form, character by character."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import pyarrow.compute as pc
from rapidfuzz.distance import Levenshtein
from torch import Tensor

from lit_batching.corpus.corpora import Corpora
from lit_batching.corpus.finding import corpora_of
from lit_batching.corpus.locations import is_path, localize
from lit_batching.corpus.options import Location
from lit_batching.corpus.task import FirstReaders
from lit_batching.corpus.tokens import Tokens
from lit_batching.corpus.view import View
from lit_batching.errors import DataError, check_choice
from lit_batching.feed.options import budget_of
from lit_batching.fields.copying import CopyField
from lit_batching.fields.examples import Limits
from lit_batching.fields.field import Field
from lit_batching.fields.pairs import PairBatch
from lit_batching.fields.sequences import SequenceField, TargetField
from lit_batching.formats import sigmorphon
from lit_batching.formats.cells import Column
from lit_batching.formats.files import plain_suffix
from lit_batching.formats.layout import existing, find_split
from lit_batching.formats.parallel import SIDES
from lit_batching.formats.reader import Reader
from lit_batching.formats.sigmorphon import CELLS, COLUMNS, KINDS, Folder, language_of
from lit_batching.formats.tables import Table, are_tables, is_table
from lit_batching.lightning.text_datamodule import TextDataModule
from lit_batching.options import value_for
from lit_batching.scoring.outputs import Outputs, Scores
from lit_batching.store.cache import Cache
from lit_batching.text.lemma_and_tags import LemmaAndTags, has_bare_tags
from lit_batching.text.tokenizers import Tokenizer
from lit_batching.text.vocab import Vocab

SPECIAL_IDS = {"pad": 0, "start": 1, "end": 2, "unk": 3}
PREFERRED = {"test": ("gold", "test"), "predict": ("test", "gold")}


@dataclass(kw_only=True)
class InflectionBatch(PairBatch):
    """`source` is start + the lemma's characters + tags + end."""

    @property
    def memory_mask(self) -> Tensor:
        """`nn.Transformer`'s `memory_key_padding_mask`, which is the source's."""
        return self.source_mask


@dataclass(kw_only=True, eq=False, repr=False)
class InflectionDataModule(TextDataModule[InflectionBatch]):
    """Reads SIGMORPHON's rows of lemma, form and tags, or a table with those columns."""

    BATCH = InflectionBatch
    CHECKPOINTED = ("copy", "language_tag", "_bare_tags")
    OF_A_CORPUS = ("language", "columns")
    SCORES_BLEU = False
    FINDS_PREDICT = True  # the `.tst` file, though scoring reads the gold one

    language: str | Sequence[str] | None = None
    """A code such as `deu`, several, or `all`. By default the only one in `path`."""
    language_tag: bool | None = None
    """Whether a source names its language in a tag. By default, if there are several."""
    columns: Mapping[str, Column] | None = None
    """A table's own names or numbers for `lemma`, `form` and `tags`."""
    copy: bool = False
    """Whether batches carry extended ids, so that a model can copy unseen characters."""
    pad_to_max_length: bool = False
    """Whether every batch is as wide as `max_length`."""
    tokenizer: str = "characters"
    _bare_tags: bool = field(default=False, init=False, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.special_ids = self.special_ids or SPECIAL_IDS
        check_choice("tokenizer", self.tokenizer, ["characters"])
        check_choice("language_tag", self.language_tag, (True, False, None))
        if not isinstance(self.language, Sequence | None):
            raise DataError(f"language must be a code or a list of codes, not {self.language!r}.")
        if self.source is not None or self.target is not None:
            raise DataError(
                "Inflection has no `source` and `target`. Set `language`, or a table's `columns`."
            )
        self._refuse("A source is a lemma and its tags, so add a tag instead.", "source_prefix")
        if not isinstance(self.columns, Mapping | None) or set(self.columns or ()) - set(CELLS):
            raise DataError(f"columns maps lemma, form and tags to a table's, not {self.columns}.")
        if self.pad_to_max_length and (self.pack or not any(map(self._width, SIDES))):
            raise DataError(
                "pad_to_max_length needs `max_length`, such as {source: 30, target: 25}, and "
                "`pack` off."
            )
        if (budget := budget_of(self)) and max(map(self._width, SIDES)) > budget:
            raise DataError(
                f"One row of max_length={self.max_length} is over max_tokens={budget}. "
                "Raise max_tokens, or leave pad_to_max_length off."
            )

    def in_folder(self, folder: Path, split: str) -> list[Reader]:
        found = Folder(folder)
        if not found.languages:
            tables = find_split(folder, split, is_table)
            return [self._reader(tables, split)] if tables else []
        languages = self._languages()
        for language in languages:
            check_choice("language", language, found.languages)
        files = {name: found.file(name, *PREFERRED.get(split, [split])) for name in languages}
        present = {name: file for name, file in files.items() if file}
        if present and (absent := [name for name in files if name not in present]):
            self._warn(f"{split}: {folder} has no file for {', '.join(absent)}")
        return [self._reader(list(present.values()), split)] if present else []

    def at(self, location: Location, split: str) -> list[Reader]:
        if isinstance(location, Mapping):
            raise DataError(f"Give the {split} split as a table, a file or a glob.")
        return [self._reader(existing(location), split, keeps_blank_lines=split == "predict")]

    def tokenizers(self) -> dict[str, Tokenizer]:
        forms = self.text_tokenizer
        sources = LemmaAndTags(
            lowercase=forms.lowercase, normalize=forms.normalize, bare_tags=self._bare_tags
        )
        return {"source": sources, "target": sources if self.share_vocab else forms}

    def view(self, corpus: Corpora, limits: Limits) -> View:
        view = View(corpus)
        view.unusable = {"empty": corpus.numbers["lemma_length"].flat(slice(None)) == 0}
        return view

    def fields(self, corpus: Corpora) -> Sequence[Field]:
        source = SequenceField("source", start=True, end=True, width=self._width("source"))
        target = TargetField("target", width=self._width("target"))
        return [source, target, *[CopyField(source, target, _characters)] * self.copy]

    def scores(self, outputs: Outputs, **options: Any) -> Scores:
        """As the shared task has them. A text is a form, or a row of lemma, form and tags."""
        forms = [text.split("\t")[text.count("\t") == 2] for text in outputs.texts]
        golds = [
            gold.lower() if self.text_tokenizer.lowercase else gold for [gold] in outputs.references
        ]
        distances = list(map(Levenshtein.distance, forms, golds))
        return {"accuracy": distances.count(0) / len(distances), "levenshtein": fmean(distances)}

    def _inferred(self, readers: FirstReaders) -> dict[str, Any]:
        tasks: list[Any] = [corpus.task for corpus in corpora_of(self).values()]
        several = len({language for task in tasks for language in task._languages()}) > 1
        inferred = {"language_tag": several} if self.language_tag is None else {}
        if (given := value_for("source", self.vocab)) is not None:
            vocab = given if isinstance(given, Vocab) else Vocab.load(given, self.special_ids)
            inferred["_bare_tags"] = has_bare_tags(vocab.tokens)
        return inferred

    def _corpora_in_path(self) -> Mapping[str, Any]:
        return {name: {"language": name} for name in self._languages()} if self.language else {}

    def _layout_hint(self, split: str) -> str:
        suffix = next((suffix for suffix, kind in KINDS.items() if kind == split), ".tst")
        return f"There is no <language>{suffix} there or in *-LANGUAGES/<family>. Check `language`"

    def _width(self, side: str) -> int:
        return (self.pad_to_max_length and value_for(side, self.max_length)) or 0

    def _languages(self) -> list[str]:
        if self.language and self.language != "all":
            named = [self.language] if isinstance(self.language, str) else self.language
            return list(dict.fromkeys(named))
        folder = localize(self.path, Cache(self.cache_dir)) if is_path(self.path) else None
        found = Folder(folder).languages if folder and folder.is_dir() else []
        if len(found) > 1 and not self.language:
            raise DataError(
                f"{folder} has several languages: {', '.join(found)}. "
                "Set `language` to one, to a list, or to all."
            )
        return found

    def _reader(self, files: list[Path], split: str, keeps_blank_lines: bool = False) -> Reader:
        needs_forms, tags = split in ("train", "val"), self._language_tags(files)
        options = tuple(files), COLUMNS, self.encoding, needs_forms, keeps_blank_lines, tags
        reader = sigmorphon.Inflections(*options)
        table = None
        if are_tables(files, self._is_table):
            columns = {name: name for name in CELLS} | dict(self.columns or {})
            [table] = self.table(files, columns, optional=() if needs_forms else ["form"])
            reader = sigmorphon.InflectionTable(*options, table=table)
        if needs_forms or not (bare := [f for f in files if not reader.has_forms(f)]):
            return reader
        if split == "test":
            lacking = table.lacking if isinstance(table, Table) else {}
            reason = lacking.get("form", f"{bare[0]} has no forms")
            self._unscored(reason)
        return replace(reader, names=COLUMNS[:-1])

    def _is_table(self, file: Path) -> bool:
        """Later shared tasks call their files `.tsv`, so only a header makes one a table."""
        if self.columns or plain_suffix(file).lower() != ".tsv":
            return bool(self.columns) or is_table(file)
        return all(self.table([file], {n: n}, optional=[n])[0].names for n in ("tags", "lemma"))

    def _language_tags(self, files: list[Path]) -> tuple[str, ...]:
        if not self.language_tag:
            return ()
        if len(languages := self._languages()) == 1:
            return tuple(languages * len(files))
        for file in files:
            if language_of(file) not in languages:
                raise DataError(
                    f"Sources carry a language tag, and {file} is named after none in "
                    f"language={self.language}. Set `language` to this file's, or rename it."
                )
        return tuple(map(language_of, files))


def _characters(source: Tokens) -> Tokens:
    """Tags are never copied."""
    characters = pc.if_else(pc.equal(pc.utf8_length(source.words), 1), source.words, None)
    return Tokens(source.rows, characters, source.counts)
