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

    tags: bool | Mapping[str, str | None] = False
    """Whether each source opens with the token `<name>` of its corpus; or each one's, or None."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.tags, Mapping):
            for name, tag in self.tags.items():
                if isinstance(tag, bool) or tag == "":
                    raise DataError(f"tags.{name} must be a token, or null for none, not {tag!r}.")
            self.tags = {str(n): tag if tag is None else str(tag) for n, tag in self.tags.items()}
        else:
            check_choice("tags", self.tags, (True, False))

    def examples(self, corpus: Corpus, limits: Limits) -> Examples[PairBatch]:
        if not self.tags:
            return self.with_corpus(super().examples(corpus, limits), corpus)
        if corpus.split == "predict" and self.predict is not None and not self.predict_corpus:
            raise DataError("`predict` needs a tag. Set predict_corpus to the name of a corpus.")
        assert isinstance(corpus, Corpora)
        return self.with_corpus(TaggedPairs(self, corpus, limits).examples(), corpus)

    def tag_tokens(self) -> list[str | None]:
        """In the order of `corpus_names`."""
        if not isinstance(self.tags, Mapping):
            return [f"<{name}>" for name in self.corpus_names if self.tags]
        if lacking := [name for name in self.corpus_names if name not in self.tags]:
            raise DataError(f"tags has none for {', '.join(lacking)}. Give each a token or null.")
        return [self.tags[name] for name in self.corpus_names]

    def _make_vocabs(self) -> dict[str, Vocab]:
        """Tags that the source vocabulary lacks follow its last token, so no id moves."""
        vocabs = super()._make_vocabs()
        for name in vocabs if self.share_vocab or self.uses_subwords else ["source"]:
            vocab, known = vocabs[name], set(vocabs[name].tokens)
            new = [tag for tag in dict.fromkeys(self.tag_tokens()) if tag and tag not in known]
            vocabs[name] = Vocab([*vocab.tokens, *new], vocab.special_ids, vocab.tokenizer)
        return vocabs


class TaggedPairs(Pairs):
    """Each source has one more opening marker, which its tag overwrites or which is cut."""

    def __init__(self, data: MixtureDataModule, corpus: Corpora, limits: Limits) -> None:
        super().__init__(data, corpus, limits, data.layout)
        self._corpus_of, self._tags = corpus.corpus_of, data.tag_tokens()
        self._ids: dict[int, Ints] = {}
        untagged = np.array([tag is None for tag in self._tags])
        self._bare = untagged.repeat(np.diff(corpus.ends, prepend=0))
        if not self._markers:  # a blank source keeps the cell, for its one unknown token
            self._bare &= self.view.source.rows.lengths > 0
        opening, closing = self._around_source
        self._around_source = (0, *(opening if isinstance(opening, tuple) else ())), closing
        self._markers += 1
        tagged = self.view.source.sizes(self._markers, limits.get("source"))
        self.lengths["source"] = np.where(self._bare, self.lengths["source"], tagged)

    def _source_ids(self, column: Encoded, rows: Ints, lengths: Ints) -> Array:
        bare = self._bare.take(rows)
        longer = lengths + bare
        ids = super()._source_ids(column, rows, longer)
        tags = self._tag_ids(column.vocab).take(self._corpus_of(rows))
        if self.layout.pack:
            firsts = offsets_of(longer)[:-1]
            ids[firsts] = tags
            return np.delete(ids, firsts[bare]) if bare.any() else ids
        pad, width = column.vocab.pad_id, lengths.max()
        if self.layout.left_pad_source:
            ids[np.arange(len(ids)), -longer] = np.where(bare, pad, tags)
            return np.ascontiguousarray(ids[:, -width:])
        ids[:, 0] = tags
        if bare.any():
            ids[bare, :-1], ids[bare, -1] = ids[bare, 1:], pad
        return np.ascontiguousarray(ids[:, :width])

    def _tag_ids(self, vocab: Vocab) -> Ints:
        """In the source vocabulary or, for `copy`, in the target's, which may not know them."""
        if id(vocab) not in self._ids:
            ids: dict[str | None, int] = {token: i for i, token in enumerate(vocab.tokens)}
            tags = set(filter(None, self._tags))
            if vocab is self.data.source_vocab and (unknown := tags.difference(ids)):
                raise DataError(
                    f"The checkpoint has no tag {min(unknown)}. Use a corpus name that it was "
                    "trained with."
                )
            self._ids[id(vocab)] = np.array([ids.get(tag, vocab.unk_id) for tag in self._tags])
        return self._ids[id(vocab)]
