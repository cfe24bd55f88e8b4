"""The base of the DataModules that read text files: locations, carving and vocabularies."""

import os
from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from lit_batching.arrays import Array
from lit_batching.errors import DataError, check_choice
from lit_batching.formats.cells import Column
from lit_batching.formats.layout import PathLike, files_in, names_split, one_candidate
from lit_batching.formats.reader import Reader
from lit_batching.formats.tables import Table
from lit_batching.loading.carve import carve, row_hashes
from lit_batching.loading.corpus import Corpus
from lit_batching.loading.datamodule import BudgetDataModule
from lit_batching.loading.examples import B_co
from lit_batching.loading.locations import FileCache, HuggingFaceDataset, localize
from lit_batching.loading.options import SPLITS
from lit_batching.loading.text_options import Location, TextOptions
from lit_batching.store.cache import Cache, digest
from lit_batching.text.tokenizers import Tokenizer
from lit_batching.text.vocab import Vocab, commonest


@dataclass(kw_only=True, eq=False, repr=False)
class TextDataModule(BudgetDataModule[Corpus, B_co], TextOptions):
    """A task implements `in_folder`, `at` and `examples`."""

    CHECKPOINTED: ClassVar[tuple[str, ...]] = ()
    """A task's options that a trained model depends on. A checkpoint's values win."""

    def __post_init__(self) -> None:
        super().__post_init__()
        options = {"lowercase": self.lowercase, "normalize": self.normalize}
        self.text_tokenizer = Tokenizer.from_state({"name": self.tokenizer, **options})
        self._vocabs: dict[str, Vocab] = {}

    @abstractmethod
    def in_folder(self, folder: Path, split: str) -> list[Reader]:
        """The readers of a split in the task's usual layout, or none."""

    @abstractmethod
    def at(self, location: Location, split: str) -> list[Reader]:
        """The readers of a split that the user has named."""

    def tokenizers(self) -> dict[str, Tokenizer]:
        """The columns to tokenise. Each has a vocabulary of the same name."""
        return {"source": self.text_tokenizer, "target": self.text_tokenizer}

    def vocab_beside_data(self, name: str) -> Path | None:
        """A vocabulary file that the format keeps with its data."""
        return None

    def table(
        self,
        files: Sequence[Path],
        columns: Mapping[str, Column],
        optional: Collection[str] = (),
        join_lists: bool = False,
    ) -> list[Reader]:
        """The readers of a table's shards, less the `optional` names whose columns it lacks."""
        if not files:
            return []
        options = self.encoding, self.delimiter, self.quoting, self.skip_rows, join_lists
        table = Table(tuple(files), tuple(columns), tuple(columns.values()), *options)
        kept = {name: c for name, c in columns.items() if name not in optional or table.has(c)}
        return [replace(table, names=tuple(kept), columns=tuple(kept.values()))]

    def groups(self, corpus: Corpus) -> Array:
        """Rows with equal values here are never carved apart. By default, equal sources."""
        rows = next(iter(corpus.tokens.values())).rows
        hashes = corpus.derived("hashes", lambda: ({"hashes": part} for part in row_hashes(rows)))
        return hashes.arrays.get("hashes", np.empty(0, np.uint64))

    @property
    def vocabs(self) -> dict[str, Vocab]:
        """Made on first use, because a checkpoint's arrive only after `setup`."""
        if not self._vocabs:
            self._vocabs = self._make_vocabs()
        return self._vocabs

    @property
    def source_vocab(self) -> Vocab:
        return self.vocabs["source"]

    @property
    def target_vocab(self) -> Vocab:
        return self.vocabs["target"]

    def texts(self, split: str, column: str, index: Any) -> list[Any]:
        """The raw, uncut text of the rows in `index`, such as a batch's."""
        if (corpus := self.input(split)) is None:
            raise self.missing(split)
        if not any(column in reader.names for reader in corpus.readers):
            raise DataError(f"The {split} split has no {column}. Give it one, or only predict.")
        rows = index.tolist() if hasattr(index, "tolist") else index
        return corpus.text(column, np.array(rows, np.int64))

    def local(self, location: Any) -> Path:
        """The file, folder, glob or prefix on this machine that stands for a location."""
        return localize(location, FileCache(self.cache_dir), (self.source, self.target))

    def readers(self, split: str) -> list[Reader]:
        location = getattr(self, split)
        if location is None and isinstance(self.path, Mapping):
            names = [name for name in self.path if names_split(name, split)]
            chosen = one_candidate(split, "`path`", names)
            location = self.path[chosen[0]] if chosen else None
        elif location is None and self.path is not None:
            if (path := self.local(self.path)).is_dir():
                return self.in_folder(path, split)
            location = path if split == "train" else None
        if isinstance(location, Mapping) and not isinstance(location, HuggingFaceDataset):
            return self.at({side: self.local(file) for side, file in location.items()}, split)
        return [] if location is None else self.at(self.local(location), split)

    def read(self, split: str) -> Corpus | None:
        if split == "predict" and self.predict is None:
            test = self.input("test")
            return None if test is None else test.part("predict", test.members)
        if not self.carved or split not in ("train", *self.carved):
            return self._corpus(split)
        if (whole := self._corpus("train")) is None:
            raise self.missing("train")
        members = carve(self.groups(whole), self.carved, self.split_seed)
        self._inputs |= {name: whole.part(name, rows) for name, rows in members.items()}
        return self._inputs[split]

    def load(self, names: Sequence[str]) -> None:
        super().load(names)
        if "train" in names and (train := self.input("train")) is not None:
            for name, tokens in train.tokens.items():
                tokens.encoded(self.vocabs[name])

    def facts(self, names: Sequence[str]) -> dict[str, object]:
        vocabs = {f"the {name} vocabulary": digest(v.state()) for name, v in self._vocabs.items()}
        return super().facts(names) | vocabs

    def missing(self, name: str) -> DataError:
        if self.path is None and all(getattr(self, split) is None for split in SPLITS):
            return DataError(
                "No data was given. Set `path`, or `train`, `val`, `test` or `predict`."
            )
        if not isinstance(self.path, str | os.PathLike):
            return super().missing(name)
        if not (folder := self.local(self.path)).is_dir():
            return DataError(f"There is no {name} split, as {folder} is no folder. Set `{name}`.")
        found = ", ".join(file.name for file in files_in(folder)[:8]) or "no file"
        return DataError(
            f"There is no {name} split in {folder}, which holds {found}. "
            f"Check `source` and `target`, or name the split with `{name}`."
        )

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {
            "tokenizer": self.text_tokenizer.state(),
            "vocabs": {name: vocab.state() for name, vocab in self.vocabs.items()},
            "options": self._checkpointed(),
            "columns": [self.source, self.target],
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        vocabs = {name: Vocab.from_state(v) for name, v in state_dict["vocabs"].items()}
        before = self.text_tokenizer, self._checkpointed(), self._vocabs or vocabs
        self.text_tokenizer = Tokenizer.from_state(state_dict["tokenizer"])
        self._vocabs = vocabs
        for name in self.CHECKPOINTED:
            setattr(self, name, state_dict["options"].get(name, getattr(self, name)))
        if self.source is None and self.target is None:
            self.source, self.target = state_dict["columns"]
        if before != (self.text_tokenizer, self._checkpointed(), vocabs):
            self.forget()

    def _checkpointed(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.CHECKPOINTED}

    def _corpus(self, split: str) -> Corpus | None:
        readers = self.readers(split)
        return Corpus(split, readers, self.tokenizers(), Cache(self.cache_dir)) if readers else None

    def _make_vocabs(self) -> dict[str, Vocab]:
        tokenizers = self.tokenizers()
        given = (
            self.vocab if isinstance(self.vocab, Mapping) else dict.fromkeys(tokenizers, self.vocab)
        )
        for name in given:
            check_choice("a key of vocab", name, tokenizers)
        vocabs: dict[str, Vocab] = {}
        for name, tokenizer in tokenizers.items():
            known = given.get(name) or self.vocab_beside_data(name)
            if known is not None:
                vocabs[name] = self._load_vocab(known, tokenizer)
            elif self.share_vocab and name == "target" and "source" in vocabs:
                vocabs[name] = vocabs["source"]
            else:
                shared = self.share_vocab and name == "source" and "target" in tokenizers
                vocabs[name] = self._build_vocab([name, "target"] if shared else [name], tokenizer)
        if self.share_vocab and vocabs.get("source", vocabs.get("target")) != vocabs.get("target"):
            raise DataError("share_vocab needs one vocabulary, but source's and target's differ.")
        return vocabs

    def _load_vocab(self, known: PathLike | Vocab, tokenizer: Tokenizer) -> Vocab:
        if self.vocab_size is not None or self.min_count > 1:
            raise DataError(
                "vocab_size and min_count shape a vocabulary that is built, but this data comes "
                "with one, whose ids are kept. Remove those options."
            )
        vocab = known if isinstance(known, Vocab) else Vocab.load(known, self.special_ids)
        return Vocab(vocab.tokens, vocab.special_ids, tokenizer)

    def _build_vocab(self, columns: list[str], tokenizer: Tokenizer) -> Vocab:
        if (train := self.input("train")) is None:
            raise DataError(
                "A vocabulary comes from training data, and there is none. "
                "Give `train`, `vocab` or a checkpoint."
            )
        held_out = np.flatnonzero(False if train.members is None else ~train.members)
        tokens = [train.tokens[column] for column in columns]
        words = pa.concat_arrays([column.words for column in tokens])
        counts = np.concatenate([column.counts_without(held_out) for column in tokens])
        ranked = commonest(words, counts, self.vocab_size, self.min_count)
        return Vocab.from_words(ranked, self.special_ids, tokenizer)
