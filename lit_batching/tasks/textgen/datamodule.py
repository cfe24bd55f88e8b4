"""Text generation from text, sentences, dialogues, attributes or key-value records."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lit_batching.arrays import Array, Ints
from lit_batching.corpus.alike import equal_hashes, text_hashes
from lit_batching.corpus.corpora import Corpora
from lit_batching.corpus.options import Location
from lit_batching.corpus.task import Columns, FirstReaders
from lit_batching.corpus.view import View
from lit_batching.errors import DataError
from lit_batching.fields.collator import Collator
from lit_batching.fields.copying import CopyField
from lit_batching.fields.examples import Examples, Limits
from lit_batching.fields.field import Field
from lit_batching.fields.nested import NestedField, NestedTargetField
from lit_batching.fields.sequences import SequenceField, TargetField
from lit_batching.fields.text import TextField
from lit_batching.formats.databin import DataBin
from lit_batching.formats.files import ends_in
from lit_batching.formats.layout import PathLike
from lit_batching.formats.parallel import SIDES
from lit_batching.formats.reader import Reader
from lit_batching.formats.structured import Structure, Structured, count_fields, glue
from lit_batching.lightning.text_datamodule import TextDataModule
from lit_batching.options import is_several
from lit_batching.scoring.outputs import Outputs, Scores
from lit_batching.tasks.textgen.batches import TextBatch, TextGenBatch
from lit_batching.tasks.textgen.fields import AttributesField, RecordsField, WordCounts
from lit_batching.tasks.textgen.options import TextGenOptions
from lit_batching.tasks.textgen.rows import Alternatives, Entries, Replies, same_source
from lit_batching.text.tokenizers import Tokenizer, Whitespace, Whole
from lit_batching.text.vocab import Vocab


@dataclass(kw_only=True, eq=False, repr=False)
class TextGenDataModule(TextGenOptions):
    """Serves `TextGenBatch`es or, with `tokenizer="raw"`, `TextBatch`es."""

    BATCH = TextGenBatch
    OF_A_CORPUS = ("quoted",)

    @property
    def text_tokenizer(self) -> Tokenizer:
        """Raw text is measured in words."""
        return Whitespace() if self._is_raw else super().text_tokenizer

    @property
    def vocabs(self) -> dict[str, Vocab]:
        vocabs = {} if self._is_raw else super().vocabs
        return (
            {"source": vocabs["target"], **vocabs} if vocabs and self.task._is_dialogue else vocabs
        )

    @property
    def attribute_vocabs(self) -> list[Vocab]:
        return list(map(self._vocab, self.task.attributes or ()))

    @property
    def key_vocab(self) -> Vocab:
        return self._vocab("keys")

    def table_columns(self) -> Columns:
        return {"source": self.source or "source"} if self._is_dialogue else super().table_columns()

    def in_folder(self, folder: Path, split: str) -> list[Reader]:
        return list(map(self._structured, super().in_folder(folder, split)))

    def at(self, location: Location, split: str) -> list[Reader]:
        return list(map(self._structured, super().at(location, split)))

    def tokenizers(self) -> dict[str, Tokenizer]:
        usual = super().tokenizers()
        own: dict[str | None, dict[str, Tokenizer]] = {
            "attributes": dict.fromkeys(self.attributes or (), Whole()),
            "records": {"source": usual["source"], "keys": Whole()},
            "dialogue": {},
        }
        return own.get(self.source_format, usual) | {"target": usual["target"]}

    def groups(self, corpus: Corpora) -> Array:
        if self.source_format != "attributes":
            return super().groups(corpus)
        rows = same_source(corpus)
        return rows.at(rows.starts)

    def view(self, corpus: Corpora, limits: Limits) -> View:
        if not self._is_dialogue:
            alternatives = self._target_kind == "references" and "target" in corpus.tokens
            return (Alternatives if alternatives else Entries)(
                corpus, self._groups_references(corpus)
            )
        replies = Replies(corpus, glue(self.item_separator), self.context_turns)
        if limits and not self._is_raw:
            turns, width, cells = map(limits.get, ("sentences", "source", "padded source"))
            replies.keep_latest(self.source_start + self.source_end, turns, width, cells, self.pack)
        return replies

    def fields(self, corpus: Corpora) -> Sequence[Field]:
        texts = [TextField(f"{side}_text", side, deferred=not self._is_raw) for side in SIDES]
        if self._target_kind == "references" or self._groups_references(corpus):
            texts.append(TextField("references_text", "references", deferred=not self._is_raw))
        return [*([WordCounts()] if self._is_raw else self._sides(corpus)), *texts]

    def examples(self, corpus: Corpora, limits: Limits) -> Examples[Any]:
        batch = TextBatch if self._is_raw else self.BATCH
        return Collator(self, corpus, limits, self.fields(corpus), batch).examples()

    def scores(self, outputs: Outputs, **options: Any) -> Scores:
        return outputs.bleu(**options, ignoring=self.item_separator)

    def _sides(self, corpus: Corpora) -> list[Field]:
        listed = {name for name, tokens in corpus.tokens.items() if tokens.sentences is not None}
        plain = "source" in corpus.tokens and "source" not in listed
        around: dict[str, Any] = {"start": self.source_start, "end": self.source_end}
        source: Field
        if plain:
            source = SequenceField("source", **around, left=self.left_pad_source)
        elif self.source_format == "attributes":
            source = AttributesField(self.attributes or ())
            self._refuse("Attributes are no text.", "copy", "left_pad_source")
        else:
            kind = RecordsField if self.source_format == "records" else NestedField
            source = kind("source", **around)
            self._refuse("That needs plain text as the source.", "left_pad_source")
        end_first = self.decoder_start == "end"
        if "target" in listed and not self._is_dialogue and self._target_kind != "references":
            self._refuse("That needs plain text as the target.", "copy", "left_pad_target")
            return [source, NestedTargetField("target", end_first=end_first)]
        if corpus.split == "train" and plain and self._target_kind != "references":
            self._refuse("Plain text has no items to separate.", "separator")
        target = TargetField(
            "target", end_first=end_first, left=self.left_pad_target, templated=plain
        )
        if self.copy and isinstance(source, SequenceField | NestedField):
            return [source, target, CopyField(source, target)]
        return [source, target]

    def _inferred(self, readers: FirstReaders) -> dict[str, Any]:
        if self.source_format != "attributes" or self.attributes is not None:
            return {}
        found = (r.structures[0].attributes for r in readers() if isinstance(r, Structured))
        return {"attributes": list(next(found, ())) or None}

    def _served(self, corpus: Corpora) -> Corpora:
        """With `group_references`, only the first row with each source is evaluated."""
        if not self._groups_references(corpus):
            return super()._served(corpus)
        rows = same_source(corpus)
        firsts = rows.at(rows.starts) == np.arange(len(rows))
        return corpus.part(
            corpus.split, firsts if corpus.members is None else firsts & corpus.members
        )

    def _ties(self, corpus: Corpora) -> Ints:
        """Dialogues that open alike have an example's source in common."""
        if not self._is_dialogue:
            return super()._ties(corpus)
        rows = np.arange(len(corpus))
        return equal_hashes(text_hashes(corpus.tokens["target"].item(rows, rows * 0), rows))

    def _raw_column(self, corpus: Corpora, column: str) -> str:
        listed = column == "target" and is_several(self.target)
        return f"{column}_text" if column in SIDES and not listed else column

    def _vocab_file(self, name: str, readers: FirstReaders) -> PathLike | Vocab | None:
        """One for all is of words, and not of keys or attributes."""
        named = name in SIDES or isinstance(self.vocab, Mapping)
        return TextDataModule._vocab_file(self, name, readers) if named else None

    def _is_document(self, file: Path) -> bool:
        return not self.source or self._is_table(file) or ends_in(file, self.source)

    def _groups_references(self, corpus: Corpora) -> bool:
        return self.group_references and corpus.split != "train"

    def _tables(self, files: list[Path], split: str, join_lists: bool = False) -> list[Reader]:
        """Lists stay lists. Attributes have a column each, unless `source` names one for all."""
        columns = self._columns_of(files, split)
        unnamed = self.attributes and self.source is None
        if unnamed and not self.table(files, {"source": "source"}, ["source"])[0].names:
            columns = {name: name for name in self.attributes or ()} | {"target": columns["target"]}
        return self.table(files, columns, () if split in ("train", "val") else ["target"])

    def _structured(self, cells: Reader) -> Reader:
        if isinstance(cells, DataBin):
            raise DataError(f"{cells.files[0]} is a fairseq data-bin. Use Seq2SeqDataModule.")
        separator, fields = self.item_separator, len(set(cells.names) - {"target"})
        sides, names = {}, tuple(self.attributes or ())
        if fields and self.source_format == "attributes" and not names:
            count = count_fields(cells, separator, self.quoted)
            names = tuple(f"attribute{number}" for number in range(count))
        if fields:
            sides["source"] = Structure(self.source_format, separator, self.quoted, names)
        if "target" in cells.names:
            sides["target"] = Structure(self._target_kind, separator, self.quoted)
        columns = tuple(name for side, its in sides.items() for name in its.names(side))
        return Structured(cells.files, columns, cells, tuple(sides.values()), max(fields, 1))
