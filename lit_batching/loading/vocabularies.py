"""Making a DataModule's vocabularies: loaded, a subword model's own, or built from counts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from lit_batching.errors import DataError, check_choice
from lit_batching.formats.layout import PathLike
from lit_batching.loading.corpus import Corpus
from lit_batching.loading.text_options import TextOptions
from lit_batching.text.sentence_piece import KINDS, Untrained
from lit_batching.text.subwords import Subwords
from lit_batching.text.tokenizers import Tokenizer
from lit_batching.text.vocab import Vocab, commonest


@dataclass(kw_only=True, eq=False, repr=False)
class Vocabularies(TextOptions):
    """The part of `TextDataModule` that decides where each vocabulary comes from."""

    def tokenizers(self) -> dict[str, Tokenizer]:
        raise NotImplementedError

    def training_corpus(self) -> Corpus | None:
        raise NotImplementedError

    def vocab_beside_data(self, name: str) -> Path | None:
        """A vocabulary file that the format keeps with its data."""
        return None

    def saved_subwords(self) -> Tokenizer | None:
        """The subword model that a given vocabulary carries, which its ids depend on."""
        for given in self.vocab.values() if isinstance(self.vocab, Mapping) else [self.vocab]:
            if given is not None and not isinstance(given, Vocab) and Path(given).suffix == ".json":
                given = Vocab.load(given)
            if isinstance(given, Vocab) and isinstance(given.tokenizer, Subwords):
                return given.tokenizer
        return None

    def _make_vocabs(self) -> dict[str, Vocab]:
        tokenizers = self.tokenizers()
        given = (
            self.vocab if isinstance(self.vocab, Mapping) else dict.fromkeys(tokenizers, self.vocab)
        )
        for name in given:
            check_choice("a key of vocab", name, tokenizers)
        vocabs: dict[str, Vocab] = {}
        for name, tokenizer in tokenizers.items():
            tokenizer = replace(tokenizer, prefix="") if tokenizer.prefix else tokenizer
            known = given.get(name) or self.vocab_beside_data(name)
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
        if (train := self.training_corpus()) is None or isinstance(tokenizer, Untrained):
            raise DataError(
                "A vocabulary comes from training data, and there is none. "
                "Give `train`, `vocab` or a checkpoint."
            )
        ranked = commonest(*train.word_counts(columns), self.vocab_size, self.min_count)
        return Vocab.from_words(ranked, self.special_ids, tokenizer)
