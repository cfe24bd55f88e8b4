"""A task's vocabularies: loaded, a subword model's own, or built from counts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from lit_batching.corpus.corpora import Corpora
from lit_batching.corpus.id_columns import check_ids, holds_ids, id_columns, vocab_of_ids
from lit_batching.corpus.task import FirstReaders, Task
from lit_batching.corpus.tokens import Encoded, Tokens
from lit_batching.errors import DataError, check_choice
from lit_batching.formats.parallel import SIDES
from lit_batching.options import SPLITS
from lit_batching.store.cache import Cache
from lit_batching.text.ids import Ids
from lit_batching.text.languages import check_tagged, is_multilingual
from lit_batching.text.pretrained import Pretrained
from lit_batching.text.sentence_piece import KINDS, Untrained
from lit_batching.text.subwords import Subwords
from lit_batching.text.tokenizers import Labels, Tokenizer
from lit_batching.text.vocab import Vocab, commonest


def tokenizers_of(task: Task) -> dict[str, Tokenizer]:
    tokenizers = task.tokenizers()
    if task.source_prefix and "source" in tokenizers:
        tokenizers["source"] = replace(tokenizers["source"], prefix=task.source_prefix)
    return tokenizers


def tag_tokens(task: Task, corpora: Sequence[str]) -> list[str | None]:
    if not isinstance(task.tags, Mapping):
        return [f"<{name}>" for name in corpora if task.tags]
    if lacking := [name for name in corpora if name not in task.tags]:
        raise DataError(f"tags has none for {', '.join(lacking)}. Give each a token or null.")
    return [task.tags[name] for name in corpora]


def encoded(task: Task, corpus: Corpora, column: str, tokens: Tokens) -> Encoded:
    """A column, or a view of it, in its vocabulary's ids."""
    if (vocab := task.vocabs.get(column)) is None:
        raise DataError(f"The model was trained with no {column}, and this data has one. Drop it.")
    if holds_ids(corpus, column):
        check_ids(corpus, column, len(vocab))
        if column == "source" and task.source_prefix:
            raise DataError("The source holds ids, so source_prefix cannot apply. Remove it.")
    elif isinstance(vocab.tokenizer, Ids) and tokens.rows.lengths.any():
        raise DataError(
            f"{corpus.locate(0, column)}: the {column} is text, but the vocabulary was made from "
            "ids. Give ids here too, or train with the tokenizer that made them."
        )
    elif column in SIDES and "source" in corpus.tokenizers:  # a language model has no template
        for side in SIDES[SIDES.index(column) :]:  # decoding needs the target's language too
            if side in task.vocabs and not holds_ids(corpus, side):
                check_tagged(task.vocabs[side].tokenizer, side)
    return tokens.encoded(vocab)


@dataclass(frozen=True)
class VocabMaker:
    task: Task
    input: Callable[[str], Corpora | None]
    readers: FirstReaders

    def make(self, corpora: Sequence[str]) -> dict[str, Vocab]:
        task, tokenizers = self.task, self.task.tokenizers()
        self._check_options(tokenizers)
        subwords = isinstance(task.text_tokenizer, Subwords)
        vocabs: dict[str, Vocab] = {}
        of_ids = self._id_columns(tokenizers)
        for name, tokenizer in tokenizers.items():
            tokenizer = tokenizer.for_vocab()
            if (file := task._vocab_file(name, self.readers)) is not None:
                loaded = task._load_vocab(file)
                vocabs[name] = self._checked(Vocab(loaded.tokens, loaded.special_ids, tokenizer))
            elif task.share_vocab and name == "target" and "source" in vocabs:
                own = isinstance(tokenizer, Pretrained) and tokenizer != vocabs["source"].tokenizer
                vocabs[name] = self._of_subwords(tokenizer) if own else vocabs["source"]
            elif name in of_ids and (task.tokenizer in KINDS or not subwords):
                vocabs[name] = self._of_ids(of_ids if task.share_vocab else [name])
            elif isinstance(tokenizer, Subwords):
                vocabs[name] = self._of_subwords(tokenizer)
            else:
                shared = task.share_vocab and name == "source"
                vocabs[name] = self._built([name, "target"] if shared else [name], tokenizer)
        for corpus, name in self._holding(of_ids):
            check_ids(corpus, name, len(vocabs[name]))
        sides = [(v.tokens, v.special_ids) for name, v in vocabs.items() if name in SIDES]
        if task.share_vocab and sides[:1] != sides[-1:]:
            raise DataError("share_vocab needs one vocabulary, but source's and target's differ.")
        tags = list(filter(None, dict.fromkeys(tag_tokens(task, corpora))))
        for name in vocabs.keys() & set(SIDES) if tags else ():
            if name == "source" or task.share_vocab or isinstance(tokenizers[name], Subwords):
                vocabs[name] = _with_tokens(vocabs[name], tags)
        return vocabs

    def _check_options(self, tokenizers: Mapping[str, Tokenizer]) -> None:
        """Not as the tokenizer loads, since a checkpoint may bring one that they suit."""
        task = self.task
        for name in task.vocab if isinstance(task.vocab, Mapping) else ():
            check_choice("a key of vocab", name, tokenizers)
        if not is_multilingual(task.text_tokenizer):
            task._refuse("Only a tokenizer such as NLLB's tags texts with languages.", "languages")
        if not isinstance(task.text_tokenizer, Pretrained):
            task._refuse("Only a Hugging Face `tokenizer` has special tokens.", "special_tokens")
        if "source" not in tokenizers:
            task._refuse("This data has no source text.", "source_prefix", "tags")
        if "target" not in tokenizers or isinstance(tokenizers["target"], Labels):
            task._refuse("This data has no target text.", "share_vocab")

    def _id_columns(self, tokenizers: Mapping[str, Tokenizer]) -> list[str]:
        task, tables = self.task, id_columns(self.readers(), Cache(self.task.cache_dir))
        names = [name for name in tables if name in tokenizers]
        for name in names:
            if not tables[name].join_lists:
                raise DataError(
                    f"The {name} in {tables[name].files[0]} is lists of ids, and this task reads "
                    "text. Give the text, or use Seq2SeqDataModule (data=seq2seq)."
                )
        unused = task.lowercase or task.normalize or task.tokenizer == "characters"
        if unused and names and set(SIDES) & tokenizers.keys() <= set(names):
            raise DataError(
                "The data holds ids, so lowercase, normalize and tokenizer=characters cannot "
                "apply. Remove them."
            )
        return names

    def _of_ids(self, names: list[str]) -> Vocab:
        """For the ids of every split, since none may become unknown."""
        if self.task.min_count > 1:
            raise DataError("Ids are served as they are, so min_count cannot apply. Remove it.")
        return vocab_of_ids(self._holding(names), self.task.vocab_size, self.task.special_ids)

    def _holding(self, names: list[str]) -> list[tuple[Corpora, str]]:
        """Each split and column that holds ids, of these columns."""
        inputs = ((self.input(split), name) for name in names for split in SPLITS)
        return [(corpus, name) for corpus, name in inputs if corpus and holds_ids(corpus, name)]

    def _checked(self, vocab: Vocab) -> Vocab:
        tokenizer, option = vocab.tokenizer, self.task.tokenizer
        if isinstance(tokenizer, Untrained):
            raise DataError(f"tokenizer={option} needs `train` or a checkpoint.")
        fixed = option in KINDS or tokenizer.template("source") is not None
        if fixed and isinstance(tokenizer, Subwords) and vocab.tokens != tokenizer.vocabulary()[0]:
            raise DataError(
                "This tokenizer has a vocabulary of its own, and the data or `vocab` gives "
                "another. Remove `tokenizer`, or give raw text and no `vocab`."
            )
        return vocab

    def _of_subwords(self, tokenizer: Tokenizer) -> Vocab:
        task = self.task
        shaped = task.tokenizer not in KINDS and (task.vocab_size or task.special_ids)
        if shaped or task.min_count > 1:
            raise DataError(
                "A subword model's vocabulary is its own. Set min_count=1, and give vocab_size "
                "and special_ids only to train one, with tokenizer=bpe or tokenizer=unigram."
            )
        assert isinstance(tokenizer, Subwords)
        return Vocab(*tokenizer.vocabulary(), tokenizer)

    def _built(self, columns: list[str], tokenizer: Tokenizer) -> Vocab:
        if (train := self.input("train")) is None or isinstance(tokenizer, Untrained):
            raise DataError(
                "A vocabulary comes from training data, and there is none. "
                "Give `train`, `vocab` or a checkpoint."
            )
        task = self.task
        cut = (None, 1) if isinstance(tokenizer, Labels) else (task.vocab_size, task.min_count)
        ranked = commonest(*train.word_counts(columns), *cut)
        return Vocab.from_words(ranked, task.special_ids, tokenizer)


def _with_tokens(vocab: Vocab, tokens: Sequence[str]) -> Vocab:
    """Those that it lacks follow its last, so no id moves."""
    known = set(vocab.tokens)
    new = [token for token in tokens if token not in known]
    return Vocab([*vocab.tokens, *new], vocab.special_ids, vocab.tokenizer)
