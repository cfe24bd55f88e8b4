"""What the two summarisation tasks share: their files, labels, limits, vocabulary and scores."""

import re
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from lit_batching.corpus.corpora import Corpora
from lit_batching.corpus.options import Location
from lit_batching.corpus.task import Columns
from lit_batching.corpus.view import View
from lit_batching.errors import DataError, check_choice
from lit_batching.feed.options import BatchingOptions
from lit_batching.fields.examples import B_co, Limits
from lit_batching.formats import articles, parallel
from lit_batching.formats.articles import (
    UNLABELLED,
    Articles,
    NumberedJson,
    Stories,
    is_numbered,
    is_story,
)
from lit_batching.formats.layout import SPLIT_WORDS, PathLike, find_split, one_candidate
from lit_batching.formats.lines import Lines
from lit_batching.formats.reader import Reader
from lit_batching.formats.summaries import Summaries
from lit_batching.lightning.text_datamodule import TextDataModule
from lit_batching.options import SPLITS, is_several, value_for, with_options
from lit_batching.scoring.outputs import Outputs, Scores
from lit_batching.scoring.rouge import rouge
from lit_batching.tasks.summarisation.articles import ArticleView, Documents, has_summaries
from lit_batching.text.vocab import SPELLINGS, Vocab

FAST_ABS_RL_IDS = {"pad": 0, "unk": 1, "start": 2, "end": 3}
LEADS = (1, 3)


@dataclass(kw_only=True, eq=False, repr=False)
class SummarisationDataModule(TextDataModule[B_co]):
    """Reads numbered JSON documents, `.story` files, tables and line-aligned text."""

    REMEMBERED: ClassVar[tuple[str, ...]] = ("language",)
    OF_A_CORPUS = ("target_list", "labels")
    TAKES_REFERENCES = True
    SCORES_BLEU = False

    target_list: str | None = None
    """What a target list holds: the `sentences` of one summary, or alternative `references`."""
    labels: str | None = None
    """The column that supplies the sentences to extract. Otherwise they are computed."""
    label_format: str = "indices"
    """`indices` of sentences from 0, or `flags`: a 0 or 1 for each sentence."""
    language: str = "en"
    """The code of the language whose rules split strings into sentences."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("target_list", self.target_list, (None, "sentences", "references"))
        if is_several(self.target) and self.target_list == "sentences":
            raise DataError("Several `target` columns are references. Remove target_list.")
        check_choice("label_format", self.label_format, ("indices", "flags"))
        if not re.fullmatch(r"[a-z]{2,3}([_-]\w+)?", self.language):
            raise DataError(f"language must be a code such as de, not {self.language!r}.")
        self.labels = None if self.labels is None else str(self.labels)

    def documents(self, split: str) -> Documents:
        """A split's labels, raw sentences and references."""
        return ArticleView(self.feed.input(split), self.task).documents

    def table_columns(self) -> Columns:
        return {**super().table_columns(), **({"labels": self.labels} if self.labels else {})}

    def in_folder(self, folder: Path, split: str) -> list[Reader]:
        named = re.compile(SPLIT_WORDS[split], re.IGNORECASE).fullmatch
        folders = sorted(p.name for p in folder.iterdir() if named(p.name) and p.is_dir())
        tables = [table.name for table in find_split(folder, split, self._is_table)[:1]]
        one_candidate(split, folder, folders + tables)
        if folders:
            return self.at(folder / folders[0], split)
        files = articles.in_folder(folder) if split == "train" and not tables else []
        readers = self._articles(files, split) or super().in_folder(folder, split)
        return self._summaries(readers, split)

    def at(self, location: Location, split: str) -> list[Reader]:
        files = [] if isinstance(location, Mapping) else articles.at(location)
        return self._summaries(self._articles(files, split) or super().at(location, split), split)

    def view(self, corpus: Corpora, limits: Limits) -> View:
        return ArticleView(corpus, self)

    def scores(self, outputs: Outputs, **options: Any) -> Scores:
        """ROUGE of each document's texts in order, and in a test that of two kinds of baseline."""
        view, join = outputs.view, outputs.joiner("source")
        assert isinstance(view, ArticleView)
        rows, firsts = np.unique(view.index(outputs.examples), return_index=True)
        systems: dict[str, Any] = {"": np.split(np.array(outputs.texts, object), firsts[1:])}
        if view.corpus.split == "test":
            sources = [list(map(join, texts)) for texts in view.documents.sentences("source", rows)]
            systems |= {f"lead{n}_": [source[:n] for source in sources] for n in LEADS}
            systems["oracle_"] = [list(map(join, texts)) for texts in view.documents.oracle(rows)]
        references = [outputs.references[first] for first in firsts.tolist()]
        return {
            f"{system}{kind}": score
            for system, texts in systems.items()
            for kind, score in rouge(list(map("\n".join, texts)), references, self.language).items()
        }

    @abstractmethod
    def _default_limits(self) -> dict[str, int]:
        """Those that `max_length` does not name."""

    @property
    def _by_sentence(self) -> bool:
        """Whether examples are made of sentences, and so need labels."""
        return True

    def _with_limits(self) -> BatchingOptions:
        defaults, asked = self._default_limits(), self.max_length
        if not isinstance(asked, Mapping):
            asked = {name: asked for name in defaults if asked and name != "sentences"}
        overlong = {split: value_for(split, self.overlong) or "truncate" for split in SPLITS}
        return with_options(self, max_length={**defaults, **asked}, overlong=overlong)

    def _served(self, corpus: Corpora) -> Corpora:
        if corpus.split == "test" and not has_summaries(corpus):
            self._unscored(f"{corpus.readers[0].inputs[0]} comes with no summaries")
        labels = corpus.numbers.get("labels")
        if corpus.split == "train" and (
            labels is None or (labels.flat(slice(None)) == UNLABELLED).all()
        ):
            self._refuse("This data comes with no `labels`.", "label_format")
        return corpus

    def _needed(self, split: str) -> list[str]:
        return list(self.table_columns()) if split in ("train", "val") else ["source"]

    def _articles(self, files: list[Path], split: str) -> list[Reader]:
        """The reader of these files, if each is one document."""
        if not files:
            return []
        folder, names = (files[0].parent,), ("source", "target", "labels")
        if all(map(is_story, files)):
            return [Stories(folder, names[:2], tuple(files), self.encoding)]
        if all(map(is_numbered, files)):
            keys = (
                self.source or "article",
                self._one_target or "abstract",
                self.labels or "extracted",
            )
            required = tuple(keys[names.index(name)] for name in self._needed(split))
            return [NumberedJson(folder, names, tuple(files), self.encoding, keys, required)]
        if any(map(is_story, files)):
            other = next(file for file in files if not is_story(file))
            raise DataError(f"{other} is among .story files. Name files of one kind.")
        return []

    def _aligned(self, sides: parallel.Sides, split: str) -> list[Reader]:
        if "target" in sides and is_several(self.target):
            raise self._no_table()
        return [Lines(tuple(files), (side,), self.encoding) for side, files in sides.items()]

    def _tables(self, files: list[Path], split: str, join_lists: bool = False) -> list[Reader]:
        columns = self._columns_of(files, split)
        return self.table(files, columns, optional=set(columns) - set(self._needed(split)))

    def _summaries(self, readers: list[Reader], split: str) -> list[Reader]:
        given = {name for reader in readers for name in reader.names}
        if readers and (absent := set(self._needed(split)) - given):
            raise DataError(
                f"{readers[0].inputs[0]} comes with no {min(absent)}, which the {split} split "
                "needs. Check `source`, `target` and `labels`."
            )
        listed = "references" if is_several(self.target) else self.target_list
        return [
            Summaries(
                reader.files,
                reader.names + ("target",) * ("target" not in given),
                reader,
                listed or ("sentences" if isinstance(reader, Articles) else None),
                self.language if self._by_sentence else None,
                join=not self._by_sentence,
            )
            for reader in readers
        ]

    def _load_vocab(self, file: PathLike | Vocab) -> Vocab:
        """`vocab_cnt.pkl` holds counts, so it takes a size, and gives fast_abs_rl's ids."""
        if isinstance(file, Vocab) or Path(file).suffix != ".pkl":
            return super()._load_vocab(file)
        counts = articles.read_counts(Path(file).expanduser())
        counts.pop(SPELLINGS["unk"], None)
        size = self.vocab_size and self.vocab_size - len(SPELLINGS)
        words = [word for word, count in counts.most_common(size) if count >= self.min_count]
        return Vocab.from_words(words, self.special_ids or FAST_ABS_RL_IDS)
