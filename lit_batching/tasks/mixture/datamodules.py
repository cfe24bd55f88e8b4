"""The two mixtures, and the tags that tell a model which corpus a source is from."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from lit_batching.arrays import Array, Ints, offsets_of
from lit_batching.errors import DataError, check_choice
from lit_batching.loading.collating.encoded import Encoded
from lit_batching.loading.examples import Examples, Limits
from lit_batching.loading.reading.corpus import Corpus
from lit_batching.tasks.lm import LanguageModelBatch, LanguageModelDataModule
from lit_batching.tasks.mixture.base import Corpora, Mixture
from lit_batching.tasks.pairs.batch import PairBatch
from lit_batching.tasks.pairs.examples import Pairs
from lit_batching.tasks.seq2seq import Seq2SeqDataModule
from lit_batching.text.vocab import Vocab


@dataclass(kw_only=True, eq=False, repr=False)
class LanguageModelMixtureDataModule(Mixture[LanguageModelBatch], LanguageModelDataModule):
    def examples(self, corpus: Corpus, limits: Limits) -> Examples[LanguageModelBatch]:
        return self.with_corpus(super().examples(corpus, limits), corpus)


@dataclass(kw_only=True, eq=False, repr=False)
class MixtureDataModule(Mixture[PairBatch], Seq2SeqDataModule):
    CHECKPOINTED = (*Seq2SeqDataModule.CHECKPOINTED, "tags")  # type: ignore[assignment]

    tags: bool | Mapping[str, str] = False
    """Whether each source opens with the token `<name>` of its corpus; or every corpus's token."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.tags, Mapping):
            self.tags = {str(name): str(tag) for name, tag in self.tags.items()}
        else:
            check_choice("tags", self.tags, (True, False))

    def examples(self, corpus: Corpus, limits: Limits) -> Examples[PairBatch]:
        if not self.tags:
            return self.with_corpus(super().examples(corpus, limits), corpus)
        if corpus.split == "predict" and self.predict is not None and not self.predict_corpus:
            raise DataError("`predict` needs a tag. Set predict_corpus to the name of a corpus.")
        assert isinstance(corpus, Corpora)
        return self.with_corpus(TaggedPairs(self, corpus, limits).examples(), corpus)

    def tag_tokens(self) -> list[str]:
        """In the order of `corpus_names`."""
        if not isinstance(self.tags, Mapping):
            return [f"<{name}>" for name in self.corpus_names if self.tags]
        if lacking := [name for name in self.corpus_names if name not in self.tags]:
            raise DataError(f"tags has none for {', '.join(lacking)}. Give each corpus one.")
        return [self.tags[name] for name in self.corpus_names]

    def _make_vocabs(self) -> dict[str, Vocab]:
        """Tags that the source vocabulary lacks follow its last token, so no id moves."""
        vocabs = super()._make_vocabs()
        source = vocabs["source"]
        known = set(source.tokens)
        new = [tag for tag in dict.fromkeys(self.tag_tokens()) if tag not in known]
        tagged = Vocab([*source.tokens, *new], source.special_ids, source.tokenizer)
        shared = self.share_vocab or self.uses_subwords
        return vocabs | dict.fromkeys(vocabs if shared else ["source"], tagged)


class TaggedPairs(Pairs):
    """Each source has one more opening marker, which its corpus's tag then overwrites."""

    def __init__(self, data: MixtureDataModule, corpus: Corpora, limits: Limits) -> None:
        super().__init__(data, corpus, limits, data.layout)
        opening, closing = self._around_source
        self._around_source = (0, *(opening if isinstance(opening, tuple) else ())), closing
        self._markers += 1
        self.lengths["source"] = self.view.source.sizes(self._markers, limits.get("source"))
        self._corpus_of, self._tags = corpus.corpus_of, data.tag_tokens()
        self._ids: dict[int, Ints] = {}

    def _source_ids(self, column: Encoded, rows: Ints, lengths: Ints) -> Array:
        ids = super()._source_ids(column, rows, lengths)
        tags = self._tag_ids(column.vocab).take(self._corpus_of(rows))
        if self.layout.pack:
            ids[offsets_of(lengths)[:-1]] = tags
        elif self.layout.left_pad_source:
            ids[np.arange(len(ids)), -lengths] = tags
        else:
            ids[:, 0] = tags
        return ids

    def _tag_ids(self, vocab: Vocab) -> Ints:
        """In the source vocabulary or, for `copy`, in the target's, which may not know them."""
        if id(vocab) not in self._ids:
            ids = {token: i for i, token in enumerate(vocab.tokens)}
            if vocab is self.data.source_vocab and (unknown := set(self._tags) - ids.keys()):
                raise DataError(
                    f"The checkpoint has no tag {min(unknown)}. Use a corpus name that it was "
                    "trained with."
                )
            self._ids[id(vocab)] = np.array([ids.get(tag, vocab.unk_id) for tag in self._tags])
        return self._ids[id(vocab)]
