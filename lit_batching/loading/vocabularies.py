"""A DataModule's tokenizer and vocabularies: loaded, trained, or built from counts."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lit_batching.errors import DataError, check_choice
from lit_batching.formats.layout import PathLike
from lit_batching.loading.locating import Locating
from lit_batching.loading.options import all_values, value_for
from lit_batching.loading.reading.corpus import Corpus
from lit_batching.loading.reading.tokenizing import load_tokenizer, train_subwords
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

    @abstractmethod
    def _training_corpus(self, afresh: bool = False) -> Corpus | None:
        """`afresh` reads it with the present tokenizer, and keeps nothing."""

    def tokenizers(self) -> dict[str, Tokenizer]:
        """The columns to tokenise. Each has a vocabulary of the same name."""
        return {"source": self.text_tokenizer, "target": self.text_tokenizer}

    @property
    def text_tokenizer(self) -> Tokenizer:
        """Loaded or trained on first use, unless a checkpoint has brought one."""
        if self._tokenizer is None:
            self._tokenizer = self._make_tokenizer()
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
        tokenizers = self.tokenizers()
        for name in self.vocab if isinstance(self.vocab, Mapping) else ():
            check_choice("a key of vocab", name, tokenizers)
        vocabs: dict[str, Vocab] = {}
        for name, tokenizer in tokenizers.items():
            tokenizer = replace(tokenizer, prefix="") if tokenizer.prefix else tokenizer
            known = value_for(name, self.vocab) or self.vocab_beside_data(name)
            if known is not None:
                vocabs[name] = self._load_vocab(known, tokenizer)
                self._check_fit(vocabs[name])
            elif self.share_vocab and name == "target" and "source" in vocabs:
                vocabs[name] = vocabs["source"]
            elif isinstance(tokenizer, Subwords):
                vocabs[name] = self._subword_vocab(tokenizer)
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
