"""Bracketed trees, alone or aligned with source text."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from lit_batching.arrays import Array, Bools, Ints
from lit_batching.corpus.corpora import Corpora
from lit_batching.corpus.drawing import equal_rows
from lit_batching.corpus.options import Location
from lit_batching.corpus.task import Columns, FirstReaders
from lit_batching.corpus.view import View
from lit_batching.errors import DataError
from lit_batching.fields.examples import Limits
from lit_batching.fields.field import Field
from lit_batching.fields.sequences import SequenceField
from lit_batching.fields.text import TextField
from lit_batching.formats.brackets import FAULTS
from lit_batching.formats.layout import PathLike, expand, find_split
from lit_batching.formats.lines import Lines
from lit_batching.formats.nmtlab import read_nmtlab
from lit_batching.formats.parallel import Sides
from lit_batching.formats.pruning import Pruning
from lit_batching.formats.reader import Reader
from lit_batching.formats.tables import are_tables
from lit_batching.formats.tree_layout import TreeLayout
from lit_batching.formats.treebank import COLUMNS, Treebank, TreeTable
from lit_batching.lightning.text_datamodule import TextDataModule
from lit_batching.scoring.outputs import Outputs, Scores
from lit_batching.tasks.tree.batch import TreeBatch
from lit_batching.tasks.tree.nodes import TreeField
from lit_batching.text.tokenizers import Tokenizer, Whitespace, Whole
from lit_batching.text.vocab import Vocab


@dataclass(kw_only=True, eq=False, repr=False)
class TreeDataModule(TextDataModule[TreeBatch]):
    """`target` is the suffix or column of the trees, and `source` that of any aligned text."""

    BATCH = TreeBatch
    OF_A_CORPUS = ("repair",)
    CHECKPOINTED = ("words", "strip_root", "max_depth", "max_children", "collapse_tags", "parent_k")

    words: bool = True
    """Whether leaves carry their words."""
    strip_root: bool = False
    """Whether to remove a top `ROOT` that has one child."""
    max_depth: int | None = None
    """Nodes at this depth become leaves. A root has depth 0."""
    max_children: int | None = None
    """A node with more children becomes a leaf."""
    collapse_tags: bool = False
    """Whether a phrase whose children are all tags over words becomes a leaf."""
    parent_k: bool = False
    """tree2code's labels: `NP_1` for an NP, and `parent_labels` such as `S_2`."""
    repair: bool = False
    """Whether to read `(.)` as `(. .)`, and `(TAG word lemma)` as `(TAG word)`."""
    skip_unparsed: bool = False
    """Whether validation and test files may hold trees that do not parse."""
    _has_source: bool | None = field(default=None, init=False, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.share_vocab:
            raise DataError("Words and labels cannot share a vocabulary. Leave `share_vocab` off.")

    @property
    def word_vocab(self) -> Vocab:
        return self._vocab("words")

    @property
    def source_vocab(self) -> Vocab:
        """Of the aligned text or, if there is none, of the words at the leaves."""
        return self._vocab("source" if "source" in self.vocabs else "words")

    def table_columns(self) -> Columns:
        return {"target": self.target or "target", "source": self.source or "source"}

    def in_folder(self, folder: Path, split: str) -> list[Reader]:
        layout = TreeLayout(self.source, self._one_target)
        if tables := find_split(folder, split, layout.is_table):
            return self._tables(tables, split)
        return self._treebank(layout.in_folder(folder, split), split)

    def at(self, location: Location, split: str) -> list[Reader]:
        layout = TreeLayout(self.source, self._one_target)
        files = [] if isinstance(location, Mapping) else expand(location)
        if are_tables(files, layout.is_table):
            return self._tables(files, split)
        return self._treebank(layout.at(location), split)

    def tokenizers(self) -> dict[str, Tokenizer]:
        text = self.text_tokenizer
        words = (
            {"words": Cut(lowercase=text.lowercase, normalize=text.normalize)} if self.words else {}
        )
        return {**({} if self._has_source is False else {"source": text}), **words, "target": Cut()}

    def groups(self, corpus: Corpora) -> Array:
        """By source, else by words. Rows that did not parse have none, but are not all alike."""
        name = next(name for name in ("source", "words", "target") if name in corpus.tokens)
        known = (name == "source") | (corpus.numbers["depths"].lengths > 0)
        return np.where(known, equal_rows(corpus, name), np.arange(len(corpus), dtype=np.uint64))

    def view(self, corpus: Corpora, limits: Limits) -> View:
        return Trees(corpus)

    def fields(self, corpus: Corpora) -> Sequence[Field]:
        texts = [TextField("source_text", "source"), TextField("target_text", "brackets")]
        raw = self.raw_text or corpus.split == "predict"
        return [SequenceField("source"), TreeField(self.parent_k), *texts * raw]

    def scores(self, outputs: Outputs, **options: Any) -> Scores:
        """A text is a root's label."""
        return {"root_accuracy": outputs.accuracy(**options)["accuracy"]}

    def _inferred(self, readers: FirstReaders) -> dict[str, Any]:
        if not (aligned := any("source" in reader.names for reader in readers())):
            self._refuse("A leaf is always one word, and there is no source text.", "tokenizer")
        if not (aligned or self.words):
            self._refuse("These trees have labels alone.", "lowercase", "normalize")
        return {"_has_source": aligned}

    def _served(self, corpus: Corpora) -> Corpora:
        members = True if corpus.members is None else corpus.members
        # A carved split is training data, where such trees are skipped.
        if corpus.split in ("val", "test") and members is True and not self.skip_unparsed:
            firsts = sorted((int(rows.argmax()), why) for why, rows in _unparsed(corpus).items())
            for row, why in firsts:
                raise DataError(
                    f"{corpus.locate(row, 'target')}: {why}. Mend it, or set skip_unparsed to "
                    f"leave such trees out of the {corpus.split} split."
                )
        if (
            self.max_children
            and (capped := corpus.numbers["capped"].flat(slice(None)) * members).any()
        ):
            self._warn(
                f"{corpus.split}: {capped.sum():,} nodes over max_children={self.max_children} "
                f"lost their children (first: {corpus.locate(capped.nonzero()[0][0], 'target')})"
            )
        return corpus

    def _raw_column(self, corpus: Corpora, column: str) -> str:
        return "brackets" if column == "target" else column

    def _treebank(self, sides: Sides, split: str) -> list[Reader]:
        if not sides:
            return []
        aligned = "source" in sides
        trees = Treebank(
            tuple(sides["target"]),
            COLUMNS,
            encoding=self.encoding,
            blank_rows=aligned or (None if split == "predict" else False),
            **self._parsing(),
        )
        source = Lines(tuple(sides["source"]), ("source",), self.encoding) if aligned else None
        return self._together(trees, source)

    def _tables(self, files: list[Path], split: str, join_lists: bool = True) -> list[Reader]:
        columns = self._columns_of(files, split)
        [cells] = self.table(files, {"target": columns["target"]}, join_lists=True)
        optional = () if columns["source"] == self.source else ["source"]
        [source] = self.table(files, {"source": columns["source"]}, optional, join_lists=True)
        trees = TreeTable(cells.files, COLUMNS, table=cells, **self._parsing())
        return self._together(trees, source if source.names else None)

    def _parsing(self) -> dict[str, Any]:
        pruning = Pruning(**{name: getattr(self, name) for name in asdict(Pruning())})
        return {"repair": self.repair, "pruning": pruning, "parent_k": self.parent_k}

    def _together(self, trees: Reader, source: Reader | None) -> list[Reader]:
        if self._has_source not in (None, source is not None):
            raise DataError(
                f"{trees.files[0]} comes {'with' if source else 'without'} source text, "
                "unlike another split. Give source text for every split or for none."
            )
        return [trees, source] if source else [trees]  # messages name the first reader's file

    def _load_vocab(self, file: PathLike | Vocab) -> Vocab:
        nmtlab = None if isinstance(file, Vocab) else read_nmtlab(Path(file).expanduser())
        return super()._load_vocab(Vocab(*nmtlab) if nmtlab else file)


class Cut(Whole):
    """For leaves and labels, which the parser has cut. Their vocabularies take running text."""

    def for_vocab(self) -> Tokenizer:
        return Whitespace(**asdict(self))


class Trees(View):
    def __init__(self, corpus: Corpora) -> None:
        super().__init__(corpus)
        self.unreadable = _unparsed(corpus)

    def references(self, examples: Ints) -> list[list[str]]:
        labels = self.tokens["target"]
        roots = labels.words.take(labels.rows.at(labels.rows.starts[examples]))
        return [[root] for root in roots.to_pylist()]


def _unparsed(corpus: Corpora) -> dict[str, Bools]:
    """The rows whose tree did not parse, by reason."""
    faults = corpus.numbers["faults"].flat(slice(None))
    reasons = dict(enumerate(FAULTS.values(), start=1))
    return {f"not a tree: {reasons[code]}": faults == code for code in np.unique(faults) if code}
