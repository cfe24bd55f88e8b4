"""Bracketed trees, alone or aligned with source text."""

import copy
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lit_batching.arrays import Array
from lit_batching.errors import DataError
from lit_batching.formats.layout import PathLike, expand, find_split
from lit_batching.formats.lines import Lines
from lit_batching.formats.nmtlab import read_nmtlab
from lit_batching.formats.parallel import Sides
from lit_batching.formats.pruning import Pruning
from lit_batching.formats.reader import Reader
from lit_batching.formats.tables import are_tables
from lit_batching.formats.tree_layout import TreeLayout
from lit_batching.formats.treebank import COLUMNS, Treebank, TreeTable
from lit_batching.loading.datamodule import log
from lit_batching.loading.examples import Examples, Limits
from lit_batching.loading.options import SPLITS
from lit_batching.loading.ranks import process_group
from lit_batching.loading.reading.corpus import Corpus
from lit_batching.loading.text_datamodule import TextDataModule
from lit_batching.loading.text_options import Location
from lit_batching.tasks.tree.batch import TreeBatch
from lit_batching.tasks.tree.examples import Trees, unparsed
from lit_batching.text.tokenizers import Tokenizer, Whitespace, Whole
from lit_batching.text.vocab import Vocab


@dataclass(kw_only=True, eq=False, repr=False)
class TreeDataModule(TextDataModule[TreeBatch]):
    """`target` is the suffix or column of the trees, and `source` that of any aligned text."""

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

    def __post_init__(self) -> None:
        super().__post_init__()
        self._aligned: bool | None = None  # known once a split has been found
        if self.share_vocab:
            raise DataError("Words and labels cannot share a vocabulary. Leave `share_vocab` off.")

    @property
    def word_vocab(self) -> Vocab:
        return self.vocabs["words"]

    @property
    def source_vocab(self) -> Vocab:
        """Of the aligned text or, if there is none, of the words at the leaves."""
        return self.vocabs["source" if "source" in self.vocabs else "words"]

    def in_folder(self, folder: Path, split: str) -> list[Reader]:
        layout = TreeLayout(self.source, self.one_target)
        if tables := find_split(folder, split, layout.is_table):
            return self._table(tables)
        return self._readers(layout.in_folder(folder, split), split)

    def at(self, location: Location, split: str) -> list[Reader]:
        layout = TreeLayout(self.source, self.one_target)
        files = [] if isinstance(location, Mapping) else expand(location)
        if are_tables(files, layout.is_table):
            return self._table(files)
        return self._readers(layout.at(location), split)

    def tokenizers(self) -> dict[str, Tokenizer]:
        text = self.text_tokenizer
        if not self._aligned and not isinstance(text, Whitespace):
            raise DataError("`tokenizer` is for source text. A leaf is always one word. Remove it.")
        words = Whole(lowercase=text.lowercase, normalize=text.normalize)
        return {
            **({"source": text} if self._aligned else {}),
            **({"words": words} if self.words else {}),
            "target": Whole(),
        }

    def can_fill(self) -> bool:
        return False  # the levels follow the trees

    def texts(self, split: str, column: str, index: Any) -> list[Any]:
        return super().texts(split, "brackets" if column == "target" else column, index)

    def groups(self, corpus: Corpus) -> Array:
        """By source, else by words. Rows that did not parse have none, but are not all alike."""
        keyed, name = copy.copy(corpus), next(iter(corpus.tokenizers))
        keyed.tokens = {name: corpus.tokens[name]}
        known = (name == "source") | (corpus.numbers["depths"].lengths > 0)
        return np.where(known, super().groups(keyed), np.arange(len(corpus), dtype=np.uint64))

    def examples(self, corpus: Corpus, limits: Limits) -> Examples[TreeBatch]:
        # A carved split is training data, where such trees are skipped.
        if corpus.split in ("val", "test") and corpus.members is None and not self.skip_unparsed:
            _refuse_unparsed(corpus)
        if self.max_children and not limits:
            self._report_capped(corpus)
        return Trees(self, corpus, limits, self.parent_k).examples()

    def _readers(self, sides: Sides, split: str) -> list[Reader]:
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

    def _table(self, files: list[Path]) -> list[Reader]:
        [cells] = self.table(files, {"target": self.target or "target"}, join_lists=True)
        optional = () if self.source else ["source"]
        [source] = self.table(files, {"source": self.source or "source"}, optional, join_lists=True)
        trees = TreeTable(cells.files, COLUMNS, table=cells, **self._parsing())
        return self._together(trees, source if source.names else None)

    def _parsing(self) -> dict[str, Any]:
        pruning = Pruning(**{name: getattr(self, name) for name in asdict(Pruning())})
        return {"repair": self.repair, "pruning": pruning, "parent_k": self.parent_k}

    def _together(self, trees: Reader, source: Reader | None) -> list[Reader]:
        if self._aligned not in (None, source is not None):
            raise DataError(
                f"{trees.files[0]} comes {'with' if source else 'without'} source text, "
                "unlike another split. Give source text for every split or for none."
            )
        self._aligned = source is not None
        return [trees, source] if source else [trees]  # messages name the first reader's file

    def _make_vocabs(self) -> dict[str, Vocab]:
        any(map(self.readers, SPLITS))  # the first split found tells if there is source text
        vocabs = super()._make_vocabs()
        for name, vocab in vocabs.items():
            if isinstance(vocab.tokenizer, Whole):  # `encode` takes text that is not yet cut
                spaced = Whitespace(**asdict(vocab.tokenizer))
                vocabs[name] = Vocab(vocab.tokens, vocab.special_ids, spaced)
        return vocabs

    def _load_vocab(self, known: PathLike | Vocab, tokenizer: Tokenizer) -> Vocab:
        nmtlab = None if isinstance(known, Vocab) else read_nmtlab(Path(known).expanduser())
        return super()._load_vocab(Vocab(*nmtlab) if nmtlab else known, tokenizer)

    def _report_capped(self, corpus: Corpus) -> None:
        capped = corpus.numbers["capped"].flat(slice(None))
        rows = np.flatnonzero(capped if corpus.members is None else capped * corpus.members)
        if len(rows) and not process_group()[0]:
            where = corpus.locate(int(rows[0]), "target")
            loss = f"{capped[rows].sum():,} nodes over max_children={self.max_children}"
            log.warning("%s: %s lost their children (first: %s)", corpus.split, loss, where)


def _refuse_unparsed(corpus: Corpus) -> None:
    firsts = {int(rows.argmax()): reason for reason, rows in unparsed(corpus).items()}
    if firsts:
        row = min(firsts)
        raise DataError(
            f"{corpus.locate(row, 'target')}: {firsts[row]}. Mend it, or set skip_unparsed to "
            f"leave such trees out of the {corpus.split} split."
        )
