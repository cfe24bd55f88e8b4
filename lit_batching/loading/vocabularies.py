"""A DataModule's tokenizer and vocabularies: loaded, trained, or built from counts."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lit_batching.errors import DataError, check_choice
from lit_batching.formats.layout import PathLike
from lit_batching.formats.reader import Reader
from lit_batching.loading.collating.encoded import Encoded
from lit_batching.loading.locating import Locating
from lit_batching.loading.options import SPLITS, all_values, value_for
from lit_batching.loading.reading.corpus import Corpus
from lit_batching.loading.reading.id_columns import (
    SIDES,
    check_ids,
    holds_ids,
    id_columns,
    vocab_of_ids,
)
from lit_batching.loading.reading.tokenizing import load_tokenizer, train_subwords
from lit_batching.loading.reading.tokens import Tokens
from lit_batching.store.cache import Cache
from lit_batching.text.ids import Ids
from lit_batching.text.languages import check_languages, check_tagged, in_languages, is_multilingual
from lit_batching.text.pretrained import Pretrained
from lit_batching.text.sentence_piece import DEFAULT_PIECES, KINDS, Untrained
from lit_batching.text.subwords import Subwords
from lit_batching.text.tokenizers import Tokenizer
from lit_batching.text.vocab import FAIRSEQ_IDS, Vocab, checked_ids, commonest


@dataclass(kw_only=True, eq=False, repr=False)
class Vocabularies(Locating):
    """The part of `TextDataModule` that makes its tokenizer and vocabularies, on first use."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._tokenizer: Tokenizer | None = None
        self._vocabs: dict[str, Vocab] = {}
        self._serves_ids = True
        """False under a checkpoint that was trained on their digits."""
        check_languages({} if self.languages is None else self.languages)

    @abstractmethod
    def input(self, name: str) -> Corpus | None: ...

    @abstractmethod
    def _training_corpus(self, afresh: bool = False) -> Corpus | None:
        """`afresh` reads it with the present tokenizer, and keeps nothing."""

    def tokenizers(self) -> dict[str, Tokenizer]:
        """The columns to tokenise. Each has a vocabulary of the same name."""
        return {side: self.text_tokenizer.for_side(side) for side in SIDES}

    def tokenizers_of(self, readers: Sequence[Reader]) -> dict[str, Tokenizer]:
        """As `tokenizers`, but for the columns that hold ids in these files."""
        tokenizers = self.tokenizers()
        tables = id_columns(readers, Cache(self.cache_dir)) if self._serves_ids else {}
        return tokenizers | {name: Ids() for name, table in tables.items() if table.join_lists}

    def encoded(self, corpus: Corpus, side: str, tokens: Tokens) -> Encoded:
        """A side, or a view of it, in its vocabulary's ids. Call it once batches are needed."""
        vocab = self.source_vocab if side == "source" else self.target_vocab
        if holds_ids(corpus, side):
            check_ids(corpus, side, len(vocab))
            if self.tokenizers()[side].prefix:
                raise DataError(f"The {side} holds ids, so source_prefix cannot apply. Remove it.")
        elif isinstance(vocab.tokenizer, Ids) and tokens.rows.lengths.any():
            raise DataError(
                f"{corpus.locate(0, side)}: the {side} is text, but the vocabulary was made from "
                "ids. Give ids here too, or train with the tokenizer that made them."
            )
        elif "source" in corpus.tokenizers:  # a language model's documents have no template
            check_tagged(vocab.tokenizer, side)
        return tokens.encoded(vocab)

    def as_text(self, corpus: Corpus, column: str, cells: list[Any]) -> list[Any]:
        """A column's raw cells. Ids are decoded, so that they can be compared with outputs."""
        if not holds_ids(corpus, column):
            return cells
        return [self.vocabs[column].decode(list(map(int, cell.split()))) for cell in cells]

    @property
    def text_tokenizer(self) -> Tokenizer:
        """Loaded or trained on first use, unless a checkpoint has brought one."""
        if self._tokenizer is None:
            self._tokenizer = self._with_options(self._make_tokenizer())
        return self._tokenizer

    @property
    def uses_subwords(self) -> bool:
        return isinstance(self.text_tokenizer, Subwords)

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

    def vocab_beside_data(self, name: str) -> Path | None:
        """A vocabulary file that the format keeps with its data."""
        return None

    def names_of(self, side: str) -> list[str | None]:
        """The suffix or column of `source` or `target`, in each corpus."""
        return [getattr(self, side)]

    def _with_options(self, tokenizer: Tokenizer) -> Tokenizer:
        if self.special_tokens == "text" and isinstance(tokenizer, Pretrained):
            tokenizer = replace(tokenizer, special_tokens="text")
        return self._in_languages(tokenizer)

    def _check_options(self) -> None:
        """Not as the tokenizer loads, since a checkpoint may yet bring one that they suit."""
        if self.languages and not is_multilingual(self.text_tokenizer):
            raise DataError(
                "`languages` is for a tokenizer that tags each text with its language, as NLLB's "
                "does. Give such a `tokenizer`, or remove `languages`."
            )
        if self.special_tokens == "text" and not isinstance(self.text_tokenizer, Pretrained):
            raise DataError("special_tokens is for a Hugging Face `tokenizer`. Remove it.")

    def _in_languages(self, tokenizer: Tokenizer) -> Tokenizer:
        if not is_multilingual(tokenizer):
            return tokenizer
        any(map(self.readers, SPLITS))  # which may infer `source` and `target`
        names = {side: self.names_of(side) for side in SIDES}
        return in_languages(tokenizer, self.languages or {}, names)

    def _restore_tokenizers(self, state: Mapping[str, Any]) -> None:
        """A checkpoint's, in the languages of this data, since one model serves many pairs."""
        self._serves_ids = state.get("serves_ids", False)
        self._tokenizer = self._in_languages(Tokenizer.from_state(state["tokenizer"]))
        self._vocabs = {
            name: Vocab(vocab.tokens, vocab.special_ids, self._in_languages(vocab.tokenizer))
            for name, vocab in self._vocabs.items()
        }

    def _make_tokenizer(self) -> Tokenizer:
        options: dict[str, Any] = {"lowercase": self.lowercase, "normalize": self.normalize}
        if self.tokenizer in ("whitespace", *KINDS) and (saved := self._saved_subwords()):
            return saved
        if self.tokenizer not in KINDS:
            return load_tokenizer(self.tokenizer, self.local, **options)
        self._tokenizer = untrained = Untrained(**options)
        try:
            corpus = self._training_corpus(afresh=True)
        finally:
            self._tokenizer = None
        if corpus is None:
            return untrained  # a checkpoint may yet bring the model
        size = self.vocab_size or DEFAULT_PIECES
        ids = checked_ids(self.special_ids or FAIRSEQ_IDS, size)
        return train_subwords(corpus, self.tokenizer, size, ids, **options)

    def _saved_subwords(self) -> Tokenizer | None:
        """The subword model that a given vocabulary carries, which its ids depend on."""
        for given in all_values(self.vocab):
            if not isinstance(given, Vocab) and Path(given).suffix == ".json":
                given = Vocab.load(given)
            if isinstance(given, Vocab) and isinstance(given.tokenizer, Subwords):
                return given.tokenizer
        return None

    def _make_vocabs(self) -> dict[str, Vocab]:
        self._check_options()
        tokenizers = self.tokenizers()
        for name in self.vocab if isinstance(self.vocab, Mapping) else ():
            check_choice("a key of vocab", name, tokenizers)
        vocabs: dict[str, Vocab] = {}
        of_ids = self._id_columns()
        for name, tokenizer in tokenizers.items():
            tokenizer = replace(tokenizer, prefix="") if tokenizer.prefix else tokenizer
            known = value_for(name, self.vocab) or self.vocab_beside_data(name)
            if known is not None:
                vocabs[name] = self._load_vocab(known, tokenizer)
                self._check_fit(vocabs[name])
            elif self.share_vocab and name == "target" and "source" in vocabs:
                vocabs[name] = self._shared(vocabs["source"], tokenizer)
            elif name in of_ids and (self.tokenizer in KINDS or not self.uses_subwords):
                vocabs[name] = self._id_vocab(of_ids if self.share_vocab else [name])
            elif isinstance(tokenizer, Subwords):
                vocabs[name] = self._subword_vocab(tokenizer)
            else:
                shared = self.share_vocab and name == "source" and "target" in tokenizers
                vocabs[name] = self._build_vocab([name, "target"] if shared else [name], tokenizer)
        for corpus, name in self._holding(of_ids):
            check_ids(corpus, name, len(vocabs[name]))
        sides = [(v.tokens, v.special_ids) for name, v in vocabs.items() if name in SIDES]
        if self.share_vocab and sides[:1] != sides[-1:]:
            raise DataError("share_vocab needs one vocabulary, but source's and target's differ.")
        return vocabs

    def _shared(self, source: Vocab, tokenizer: Tokenizer) -> Vocab:
        if not isinstance(tokenizer, Pretrained) or tokenizer == source.tokenizer:
            return source
        return self._subword_vocab(tokenizer)

    def _id_columns(self) -> list[str]:
        """Those of the first split that there is."""
        tokenizers, readers = self.tokenizers(), next(filter(None, map(self.readers, SPLITS)), [])
        tables = id_columns(readers, Cache(self.cache_dir))
        names = [name for name in tables if name in tokenizers]
        for name in names:
            if not tables[name].join_lists:
                raise DataError(
                    f"The {name} in {tables[name].files[0]} is lists of ids, and this task reads "
                    "text. Give the text, or use Seq2SeqDataModule (data=seq2seq)."
                )
        unused = self.lowercase or self.normalize or self.tokenizer == "characters"
        if unused and names and set(SIDES) & tokenizers.keys() <= set(names):
            raise DataError(
                "The data holds ids, so lowercase, normalize and tokenizer=characters cannot "
                "apply. Remove them."
            )
        return names

    def _id_vocab(self, names: list[str]) -> Vocab:
        """For the ids of every split, since none may become unknown."""
        if self.min_count > 1:
            raise DataError("Ids are served as they are, so min_count cannot apply. Remove it.")
        return vocab_of_ids(self._holding(names), self.vocab_size, self.special_ids)

    def _holding(self, names: list[str]) -> list[tuple[Corpus, str]]:
        """Each split and column that holds ids, of these columns."""
        inputs = ((self.input(split), name) for name in names for split in SPLITS)
        return [(corpus, name) for corpus, name in inputs if corpus and holds_ids(corpus, name)]

    def _load_vocab(self, known: PathLike | Vocab, tokenizer: Tokenizer) -> Vocab:
        if self.vocab_size is not None or self.min_count > 1:
            raise DataError(
                "vocab_size and min_count shape a vocabulary that is built, but this data comes "
                "with one, whose ids are kept. Remove those options."
            )
        vocab = known if isinstance(known, Vocab) else Vocab.load(known, self.special_ids)
        return Vocab(vocab.tokens, vocab.special_ids, tokenizer)

    def _check_fit(self, vocab: Vocab) -> None:
        tokenizer = vocab.tokenizer
        if isinstance(tokenizer, Untrained):
            raise DataError(f"tokenizer={self.tokenizer} needs `train` or a checkpoint.")
        fixed = self.tokenizer in KINDS or tokenizer.template("source") is not None
        if fixed and isinstance(tokenizer, Subwords) and vocab.tokens != tokenizer.vocabulary()[0]:
            raise DataError(
                "This tokenizer has a vocabulary of its own, and the data or `vocab` gives "
                "another. Remove `tokenizer`, or give raw text and no `vocab`."
            )

    def _subword_vocab(self, tokenizer: Subwords) -> Vocab:
        shaped = self.tokenizer not in KINDS and (self.vocab_size or self.special_ids)
        if shaped or self.min_count > 1:
            raise DataError(
                "A subword model's vocabulary is its own. Set min_count=1, and give vocab_size "
                "and special_ids only to train one, with tokenizer=bpe or tokenizer=unigram."
            )
        return Vocab(*tokenizer.vocabulary(), tokenizer)

    def _build_vocab(self, columns: list[str], tokenizer: Tokenizer) -> Vocab:
        if (train := self._training_corpus()) is None or isinstance(tokenizer, Untrained):
            raise DataError(
                "A vocabulary comes from training data, and there is none. "
                "Give `train`, `vocab` or a checkpoint."
            )
        ranked = commonest(*train.word_counts(columns), self.vocab_size, self.min_count)
        return Vocab.from_words(ranked, self.special_ids, tokenizer)
