"""Text generation from text, sentences, dialogues, attributes or key-value records."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lit_batching.arrays import Array
from lit_batching.errors import DataError
from lit_batching.formats import parallel
from lit_batching.formats.cells import Column
from lit_batching.formats.databin import DataBin
from lit_batching.formats.documents import document_files, without_blanks
from lit_batching.formats.layout import existing
from lit_batching.formats.lines import Lines
from lit_batching.formats.reader import Reader
from lit_batching.formats.structured import Structure, Structured, count_fields, glue
from lit_batching.loading.examples import Examples, Limits
from lit_batching.loading.options import SPLITS
from lit_batching.loading.reading.corpus import Corpus
from lit_batching.loading.text_options import Location
from lit_batching.tasks.textgen.examples import examples_of
from lit_batching.tasks.textgen.options import TextGenOptions
from lit_batching.tasks.textgen.rows import Alternatives, Replies, Rows, same_source
from lit_batching.text.tokenizers import Tokenizer, Whitespace, Whole
from lit_batching.text.vocab import Vocab


@dataclass(kw_only=True, eq=False, repr=False)
class TextGenDataModule(TextGenOptions):
    """Serves `TextGenBatch`es or, with `tokenizer="raw"`, `TextBatch`es."""

    @property
    def text_tokenizer(self) -> Tokenizer:
        """Raw text is measured in words."""
        return Whitespace() if self.is_raw else super().text_tokenizer

    @property
    def vocabs(self) -> dict[str, Vocab]:
        vocabs = {} if self.is_raw else super().vocabs
        return {"source": vocabs["target"], **vocabs} if vocabs and self.is_dialogue else vocabs

    @property
    def source_vocab(self) -> Vocab:
        return self._vocab("source")

    @property
    def target_vocab(self) -> Vocab:
        return self._vocab("target")

    @property
    def attribute_vocabs(self) -> list[Vocab]:
        return [self._vocab(name) for name in self._attribute_names()]

    @property
    def key_vocab(self) -> Vocab:
        return self._vocab("keys")

    def references(self, split: str) -> list[list[str]]:
        """Every acceptable output of each example that a split serves, uncut and in input order."""
        served, corpus = np.flatnonzero(self.split(split).keep), self.required(split)
        if "target" not in (rows := self._rows(corpus)).tokens:
            raise DataError(f"The {split} split has no target, and so no references.")
        return rows.references(served) or [[text] for text in rows.targets(served)]

    def texts(self, split: str, column: str, index: Any) -> list[Any]:
        listed = column == "target" and self.several_targets
        raw = f"{column}_text" if column in parallel.SIDES and not listed else column
        return super().texts(split, raw, index)

    def tokenizers(self) -> dict[str, Tokenizer]:
        usual = super().tokenizers()
        own: dict[str | None, dict[str, Tokenizer]] = {
            "attributes": dict.fromkeys(self._attribute_names(), Whole()),
            "records": {"source": usual["source"], "keys": Whole()},
            "dialogue": {},
        }
        return own.get(self.source_format, usual) | {"target": usual["target"]}

    def in_folder(self, folder: Path, split: str) -> list[Reader]:
        if self.is_dialogue:
            return self._dialogues(document_files(folder, split, lambda _: True), split)
        return [self._structured(reader, split) for reader in super().in_folder(folder, split)]

    def at(self, location: Location, split: str) -> list[Reader]:
        if not self.is_dialogue:
            return [self._structured(reader, split) for reader in super().at(location, split)]
        if isinstance(location, Mapping):
            raise DataError(f"A dialogue holds both sides. Give `{split}` as a file or a glob.")
        return self._dialogues(existing(location), split)

    def table(
        self,
        files: Sequence[Path],
        columns: Mapping[str, Column | Sequence[Column]],
        optional: Collection[str] = (),
        join_lists: bool = False,
    ) -> list[Reader]:
        """Lists stay lists. Attributes have a column each, unless `source` names one for all."""
        if self.attributes and self.source is None:
            tables = super().table(files, {"source": "source"}, optional=["source"])
            if not any(table.names for table in tables):
                columns = {name: name for name in self.attributes} | {"target": columns["target"]}
        return super().table(files, columns, optional)

    def vocab_beside_data(self, name: str) -> Path | None:
        return None

    def can_fill(self) -> bool:
        return not self.is_raw and self.source_format != "attributes"

    def groups(self, corpus: Corpus) -> Array:
        if self.source_format != "attributes":
            return super().groups(corpus)
        rows = same_source(corpus)
        return rows.at(rows.starts)

    def input(self, name: str) -> Corpus | None:
        """With `group_references`, only the first row with each source is evaluated."""
        corpus = super().input(name)
        if corpus is None or not self._groups_references(corpus):
            return corpus
        rows = same_source(corpus)
        firsts = rows.at(rows.starts) == np.arange(len(rows))
        return corpus.part(name, firsts if corpus.members is None else firsts & corpus.members)

    def examples(self, corpus: Corpus, limits: Limits) -> Examples[Any]:
        return examples_of(self, self._rows(corpus), limits)

    def _rows(self, corpus: Corpus) -> Rows:
        if self.is_dialogue:
            return Replies(corpus, glue(self.item_separator), self.context_turns)
        alternatives = self.target_kind == "references" and "target" in corpus.tokens
        return (Alternatives if alternatives else Rows)(corpus, self._groups_references(corpus))

    def _with_references(self, table: Reader) -> Reader:
        return table  # each is an example in training

    def _groups_references(self, corpus: Corpus) -> bool:
        return self.group_references and corpus.split != "train"

    def _dialogues(self, files: list[Path], split: str) -> list[Reader]:
        if all(map(self._is_table, files)):
            readers = self.table(files, {"source": self.source or "source"})
        else:
            readers = [Lines(tuple(files), ("source",), self.encoding)]
        return [self._structured(without_blanks(reader, split), split) for reader in readers]

    def _structured(self, cells: Reader, split: str) -> Reader:
        if isinstance(cells, DataBin):
            raise DataError(f"{cells.files[0]} is a fairseq data-bin. Use Seq2SeqDataModule.")
        separator, fields = self.item_separator, len(set(cells.names) - {"target"})
        uncounted = self.source_format == "attributes" and fields and self.attributes is None
        if uncounted and (split == "train" or not self.readers("train")):  # which counts them
            count = count_fields(cells, separator, self.quoted)
            self.attributes = [f"attribute{number}" for number in range(count)]
        sides = {}
        if fields:
            names = tuple(self.attributes or ())
            sides["source"] = Structure(self.source_format, separator, self.quoted, names)
        if "target" in cells.names:
            sides["target"] = Structure(self.target_kind, separator, self.quoted)
        columns = tuple(name for side, its in sides.items() for name in its.names(side))
        return Structured(cells.files, columns, cells, tuple(sides.values()), max(fields, 1))

    def _attribute_names(self) -> Sequence[str]:
        """Unless they were given, they are counted in the training split, or else another."""
        if self.source_format == "attributes" and self.attributes is None:
            any(map(self.readers, SPLITS))
        return self.attributes or ()

    def _vocab(self, name: str) -> Vocab:
        if name not in (vocabs := self.vocabs):
            raise DataError(
                f"There is no {name} vocabulary with tokenizer={self.tokenizer} and "
                f"source_format={self.source_format}, which give: {', '.join(vocabs) or 'none'}."
            )
        return vocabs[name]
