"""What the two summarisation tasks share: their files, labels, default limits and vocabulary."""

import re
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from lit_batching.errors import DataError, check_choice
from lit_batching.formats import articles, parallel
from lit_batching.formats.articles import Articles, NumberedJson, Stories, is_numbered, is_story
from lit_batching.formats.cells import is_number
from lit_batching.formats.layout import SPLIT_WORDS, PathLike, find_split, one_candidate
from lit_batching.formats.lines import Lines
from lit_batching.formats.reader import Reader
from lit_batching.formats.summaries import Summaries
from lit_batching.formats.tables import are_tables, is_table
from lit_batching.loading.examples import B_co
from lit_batching.loading.options import SPLITS
from lit_batching.loading.reading.corpus import Corpus
from lit_batching.loading.text_datamodule import TextDataModule
from lit_batching.loading.text_options import Location
from lit_batching.tasks.summarisation.documents import Documents
from lit_batching.text.tokenizers import Tokenizer
from lit_batching.text.vocab import SPELLINGS, Vocab

FAST_ABS_RL_IDS = {"pad": 0, "unk": 1, "start": 2, "end": 3}


def has_summaries(corpus: Corpus) -> bool:
    """Only test and prediction may go without."""
    return corpus.split in ("train", "val") or bool(corpus.tokens["target"].rows.lengths.any())


@dataclass(kw_only=True, eq=False, repr=False)
class SummarisationDataModule(TextDataModule[B_co]):
    """Reads numbered JSON documents, `.story` files, tables and line-aligned text."""

    DEFAULT_OVERLONG = dict.fromkeys(SPLITS, "truncate")
    TAKES_REFERENCES = True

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
        if self.several_targets and self.target_list == "sentences":
            raise DataError("Several `target` columns are references. Remove target_list.")
        check_choice("label_format", self.label_format, ("indices", "flags"))
        self.labels = None if self.labels is None else str(self.labels)
        defaults, asked = self.default_limits(), self.max_length
        if not isinstance(asked, Mapping):
            asked = {name: asked for name in defaults if asked and name != "sentences"}
        self.max_length = {**defaults, **asked}

    @abstractmethod
    def default_limits(self) -> dict[str, int]:
        """The limits that `max_length` does not name."""

    @property
    def by_sentence(self) -> bool:
        """Whether examples are made of sentences, and so need labels."""
        return True

    def read(self, split: str) -> Corpus | None:
        corpus = super().read(split)
        if split == "test" and corpus is not None and not has_summaries(corpus):
            self.warn_unscored(f"{corpus.readers[0].inputs[0]} comes with no summaries")
        return corpus

    def documents(self, split: str) -> Documents:
        """A split's labels, raw sentences and references."""
        return self.documents_of(self.required(split))

    def documents_of(self, corpus: Corpus) -> Documents:
        options = self.language, self.label_format, self._target_list == "references"
        return Documents(corpus, corpus.cache, self.text_tokenizer, *options)

    def in_folder(self, folder: Path, split: str) -> list[Reader]:
        tables = find_split(folder, split, is_table)
        named = re.compile(SPLIT_WORDS[split], re.IGNORECASE).fullmatch
        folders = sorted(
            path.name for path in folder.iterdir() if named(path.name) and path.is_dir()
        )
        one_candidate(split, folder, folders + [table.name for table in tables[:1]])
        if folders:
            return self.at(folder / folders[0], split)
        if files := tables or (articles.in_folder(folder) if split == "train" else []):
            return self._summaries(self._files(files, split), split)
        return self._summaries(self._lines(parallel.in_folder(folder, split, self._pair)), split)

    def at(self, location: Location, split: str) -> list[Reader]:
        files = [] if isinstance(location, Mapping) else articles.at(location)
        if files and (is_number(self.source) or is_story(files[0]) or are_tables(files)):
            return self._summaries(self._files(files, split), split)
        return self._summaries(self._lines(parallel.at(location, self._pair)), split)

    @property
    def _target_list(self) -> str | None:
        return "references" if self.several_targets else self.target_list

    def _files(self, files: list[Path], split: str) -> list[Reader]:
        folder, names = (files[0].parent,), ("source", "target", "labels")
        if all(map(is_story, files)):
            return [Stories(folder, names[:2], tuple(files), self.encoding)]
        needed = self._needed(split)
        if all(map(is_numbered, files)):
            abstract = self.one_target or "abstract"
            keys = self.source or "article", abstract, self.labels or "extracted"
            required = tuple(keys[names.index(name)] for name in needed)
            return [NumberedJson(folder, names, tuple(files), self.encoding, keys, required)]
        if any(map(is_story, files)):
            other = next(file for file in files if not is_story(file))
            raise DataError(f"{other} is among .story files. Name files of one kind.")
        columns = {"source": self.source or "source", "target": self.target or "target"}
        columns |= {"labels": self.labels} if self.labels else {}
        return self.table(files, columns, optional=set(columns) - set(needed))

    def _pair(self, files: list[Path]) -> parallel.Pair:
        return parallel.language_pair(files, self.source, self.one_target)

    def _lines(self, sides: parallel.Sides) -> list[Reader]:
        if "target" in sides and self.several_targets:
            raise self.no_table()
        return [Lines(tuple(files), (side,), self.encoding) for side, files in sides.items()]

    def _needed(self, split: str) -> list[str]:
        learnt = ["target", "labels"] if self.labels else ["target"]
        return ["source", *learnt] if split in ("train", "val") else ["source"]

    def _summaries(self, readers: list[Reader], split: str) -> list[Reader]:
        given = {name for reader in readers for name in reader.names}
        if readers and (absent := set(self._needed(split)) - given):
            raise DataError(
                f"{readers[0].inputs[0]} comes with no {min(absent)}, which the {split} split "
                "needs. Check `source`, `target` and `labels`."
            )
        return [
            Summaries(
                reader.files,
                reader.names + ("target",) * ("target" not in given),
                reader,
                self._target_list or ("sentences" if isinstance(reader, Articles) else None),
                self.language if self.by_sentence else None,
                join=not self.by_sentence,
            )
            for reader in readers
        ]

    def _load_vocab(self, known: PathLike | Vocab, tokenizer: Tokenizer) -> Vocab:
        """`vocab_cnt.pkl` holds counts, so it takes a size, and gives fast_abs_rl's ids."""
        if isinstance(known, Vocab) or Path(known).suffix != ".pkl":
            return super()._load_vocab(known, tokenizer)
        counts = articles.read_counts(Path(known).expanduser())
        counts.pop(SPELLINGS["unk"], None)
        size = self.vocab_size and self.vocab_size - len(SPELLINGS)
        words = [word for word, count in counts.most_common(size) if count >= self.min_count]
        return Vocab.from_words(words, self.special_ids or FAST_ABS_RL_IDS, tokenizer)
