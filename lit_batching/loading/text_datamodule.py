"""The base of the DataModules that read text files: their splits, carving and checkpoints."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from lit_batching.arrays import Array, Bools
from lit_batching.errors import DataError
from lit_batching.formats.databin import DataBin
from lit_batching.formats.layout import files_in
from lit_batching.loading.datamodule import BudgetDataModule
from lit_batching.loading.examples import B_co
from lit_batching.loading.options import SPLITS
from lit_batching.loading.reading.carve import carve, row_hashes
from lit_batching.loading.reading.corpus import Corpus
from lit_batching.loading.reading.locations import is_path
from lit_batching.loading.vocabularies import Vocabularies
from lit_batching.store.cache import Cache, digest
from lit_batching.text.sentence_piece import Untrained
from lit_batching.text.subwords import Subwords
from lit_batching.text.tokenizers import Tokenizer
from lit_batching.text.vocab import Vocab


@dataclass(kw_only=True, eq=False, repr=False)
class TextDataModule(BudgetDataModule[Corpus, B_co], Vocabularies):
    """A task implements `in_folder`, `at` and `examples`."""

    CHECKPOINTED: ClassVar[tuple[str, ...]] = ()
    """A task's options that a trained model depends on. A checkpoint's values win."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._carving: dict[str, Any] | None = None

    def groups(self, corpus: Corpus) -> Array:
        """Rows with equal values here are never carved apart. By default, equal sources."""
        rows = next(iter(corpus.tokens.values())).rows
        hashes = corpus.derived("hashes", lambda: ({"hashes": part} for part in row_hashes(rows)))
        return hashes.arrays.get("hashes", np.empty(0, np.uint64))

    def texts(self, split: str, column: str, index: Any) -> list[Any]:
        """The raw, uncut text of the rows in `index`, such as a batch's."""
        corpus = self.required(split)
        if not any(column in reader.names for reader in corpus.readers):
            raise DataError(f"The {split} split has no {column}. Give it one, or only predict.")
        rows = index.tolist() if hasattr(index, "tolist") else index
        return corpus.text(column, np.array(rows, np.int64))

    def read(self, split: str) -> Corpus | None:
        if split == "predict" and self.predict is None:
            test = self.input("test")
            return None if test is None else test.part("predict", test.members)
        if not self.carved or split not in ("train", *self.carved):
            return self._corpus(split)
        if (whole := self._corpus("train")) is None:
            raise self.missing("train")
        members = self._members(whole)
        self._inputs |= {name: whole.part(name, rows) for name, rows in members.items()}
        return self._inputs[split] if split in members else self._corpus(split)

    def load(self, names: Sequence[str]) -> None:
        super().load(names)
        if "train" in names and (train := self.input("train")) is not None:
            for name in self.vocabs.keys() & train.tokens.keys():
                train.tokens[name].encoded(self.vocabs[name])
            self.split("train").examples.prepare()

    def facts(self, names: Sequence[str]) -> dict[str, object]:
        vocabs = {f"the {name} vocabulary": digest(v.state()) for name, v in self._vocabs.items()}
        return super().facts(names) | {"tokenizer": repr(self.text_tokenizer), **vocabs}

    def missing(self, name: str) -> DataError:
        if self.path is None and all(getattr(self, split) is None for split in SPLITS):
            return DataError(
                "No data was given. Set `path`, or `train`, `val`, `test` or `predict`."
            )
        if not is_path(self.path):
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
            "carving": self._carving or self._own_carving(),
        }

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        vocabs = {name: Vocab.from_state(v) for name, v in state_dict["vocabs"].items()}
        before = self._tokenizer, self._checkpointed(), self._vocabs or vocabs
        self._tokenizer = Tokenizer.from_state(state_dict["tokenizer"])
        self._vocabs = vocabs
        for name in self.CHECKPOINTED:
            setattr(self, name, state_dict["options"].get(name, getattr(self, name)))
        if self.source is None and self.target is None:
            self.source, self.target = state_dict["columns"]
        moved = self.carved and state_dict.get("carving") not in (None, self._own_carving())
        self._carving = state_dict.get("carving")
        if moved or before != (self.text_tokenizer, self._checkpointed(), vocabs):
            self.forget()

    def _own_carving(self) -> dict[str, Any] | None:
        """Kept in checkpoints, so that a model is never tested on what it was trained on."""
        train = self._inputs.get("train")
        if train is None or not self.carved:
            return None
        return {"content": train.content, "sizes": self.carved, "seed": self.split_seed}

    def _checkpointed(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.CHECKPOINTED}

    def _corpus(self, split: str) -> Corpus | None:
        readers = self.readers(split)
        return Corpus(split, readers, self.tokenizers(), Cache(self.cache_dir)) if readers else None

    def _training_corpus(self, afresh: bool = False) -> Corpus | None:
        if not afresh:
            return self.input("train")
        if (whole := self._corpus("train")) is None or not self.carved:
            return whole
        return whole.part("train", self._members(whole)["train"])

    def _members(self, whole: Corpus) -> dict[str, Bools]:
        """Carved by words, so that the splits never depend on a subword model."""
        if self._carving and self._carving["content"] == whole.content:
            sizes, seed = self._carving["sizes"], self._carving["seed"]
            self.val_size, self.test_size = sizes.get("val"), sizes.get("test")
            self.split_seed = seed
        elif self._carving and self.on_changed_data == "error":
            raise DataError(
                "The checkpoint's splits were carved from other data, so carving now could hold "
                "out examples that it trained on. Restore that data, or name the splits with "
                "`val` and `test`. If this is another corpus, set on_changed_data=next_epoch."
            )
        else:
            self._carving = None
        if self.uses_subwords and not isinstance(whole.readers[0], DataBin):
            text = self.text_tokenizer
            words = Untrained(lowercase=text.lowercase, normalize=text.normalize)
            tokenizers = {
                name: replace(words, prefix=kind.prefix) if isinstance(kind, Subwords) else kind
                for name, kind in whole.tokenizers.items()
            }
            whole = Corpus("train", whole.readers, tokenizers, Cache(self.cache_dir))
        return carve(self.groups(whole), self.carved, self.split_seed)
