"""The base of the DataModules that read text files: their splits and checkpoints."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from lit_batching.errors import DataError
from lit_batching.formats.layout import files_in
from lit_batching.loading.carving import Carving
from lit_batching.loading.examples import B_co
from lit_batching.loading.options import SPLITS
from lit_batching.loading.ranks import process_group
from lit_batching.loading.reading.carve import parts
from lit_batching.loading.reading.corpus import Corpus
from lit_batching.loading.reading.locations import is_path
from lit_batching.loading.reading.tokenizing import log_special_tokens
from lit_batching.loading.split import Split
from lit_batching.store.cache import Cache, digest
from lit_batching.text.vocab import Vocab


@dataclass(kw_only=True, eq=False, repr=False)
class TextDataModule(Carving[B_co]):
    """A task implements `in_folder`, `at` and `examples`."""

    CHECKPOINTED: ClassVar[tuple[str, ...]] = ()
    """A task's options that a trained model depends on. A checkpoint's values win."""

    def texts(self, split: str, column: str, index: Any) -> list[Any]:
        """The raw, uncut text of the rows in `index`, such as a batch's."""
        corpus = self.required(split)
        if not any(column in reader.names for reader in corpus.readers):
            raise DataError(f"The {split} split has no {column}. Give it one, or only predict.")
        rows = np.array(index.tolist() if hasattr(index, "tolist") else index, np.int64)
        rows = rows.clip(min=0)  # filler gets some text, as it has some ids
        return self.as_text(corpus, column, corpus.text(column, rows))

    def read(self, split: str) -> Corpus | None:
        if split == "predict" and self.predict is None:
            test = self.input("test")
            return None if test is None else test.part("predict", test.members)
        asked = ("train", *self.carved) if self.carved else ()
        if split not in asked:
            own = self._corpus(split)
            if own is not None or not (asked and self._ever_held_out(split)):
                return own
        if (whole := self._corpus("train")) is None:
            raise self.missing("train")
        carved = parts(whole, self._carve(whole))
        self._inputs |= {name: carved[name] for name in asked}
        return carved.get(split)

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
        own = {
            "tokenizer": self.text_tokenizer.state(),
            "vocabs": {name: vocab.state() for name, vocab in self.vocabs.items()},
            "serves_ids": self._serves_ids,
            "options": self._checkpointed(),
            "columns": [self.source, self.target],
        }
        return super().state_dict() | own  # by now the vocabularies have read the training data

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        vocabs = {name: Vocab.from_state(v) for name, v in state_dict["vocabs"].items()}
        before = self._tokenizer, self._checkpointed(), self._vocabs or vocabs
        self._vocabs = vocabs
        for name in self.CHECKPOINTED:
            setattr(self, name, state_dict["options"].get(name, getattr(self, name)))
        if self.source is None and self.target is None:
            self.source, self.target = state_dict["columns"]
        self._restore_tokenizers(state_dict)
        now = self.text_tokenizer, self._checkpointed(), self._vocabs
        if before != now or not self._serves_ids:
            self.forget()

    def _checkpointed(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.CHECKPOINTED}

    def _corpus(self, split: str) -> Corpus | None:
        readers = self.readers(split)
        if not readers:
            return None
        return Corpus(split, readers, self.tokenizers_of(readers), Cache(self.cache_dir))

    def _select(self, name: str) -> Split[B_co]:
        if not process_group()[0]:
            log_special_tokens(self.required(name))
        return super()._select(name)

    def _training_corpus(self, afresh: bool = False) -> Corpus | None:
        if not afresh:
            return self.input("train")
        if (whole := self._corpus("train")) is None or not self.carved:
            return whole
        return parts(whole, self._carve(whole))["train"]
