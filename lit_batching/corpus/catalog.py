"""A task's splits, tokenizer and vocabularies, each made on first use."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from os.path import abspath
from typing import Any

from lit_batching.arrays import Ints
from lit_batching.corpus import tokenizing, trained
from lit_batching.corpus.carving import held_out
from lit_batching.corpus.corpora import Corpora
from lit_batching.corpus.drawing import parts
from lit_batching.corpus.finding import Corpus, corpora_of, mixes, tables_among
from lit_batching.corpus.id_columns import id_columns
from lit_batching.corpus.known import Known
from lit_batching.corpus.options import sizes_to_carve
from lit_batching.corpus.task import Task
from lit_batching.corpus.trained import Training
from lit_batching.corpus.vocabularies import VocabMaker, tokenizers_of
from lit_batching.errors import DataError, check_choice
from lit_batching.formats.databin import DataBin
from lit_batching.formats.parallel import SIDES
from lit_batching.formats.reader import Reader
from lit_batching.options import SPLITS, all_values, changed, with_options
from lit_batching.store.cache import Cache
from lit_batching.text.ids import Ids
from lit_batching.text.languages import in_languages, is_multilingual
from lit_batching.text.pretrained import Pretrained
from lit_batching.text.sentence_piece import DEFAULT_PIECES, KINDS, Untrained
from lit_batching.text.tokenizers import Tokenizer
from lit_batching.text.vocab import FAIRSEQ_IDS, Vocab, checked_ids

CHECKPOINTED = ("source_prefix", "tags", "position_offset")


class Catalog:
    """
    All of it follows from `given`, `known` and the files, in whatever order it is asked for.
    `trusting` decides where a model's history leaves a doubt.
    """

    def __init__(self, given: Task, known: Known, trusting: bool) -> None:
        self._given, self._known, self._trusting = given, known, trusting
        self.inputs: dict[str, Corpora | None] = {}

    @cached_property
    def task(self) -> Task:
        """With the options in force."""
        given, known = self._given, self._known
        options = {
            n: v for n, v in known.options.items() if n in (*CHECKPOINTED, *given.CHECKPOINTED)
        }
        for name in changed(given, *options):
            if getattr(given, name) != options[name]:
                given._warn(f"The checkpoint's {name}={options[name]!r} stays in force.")
        options |= {
            n: v for n, v in known.defaults.items() if hasattr(given, n) and not changed(given, n)
        }
        if given.source is None and given.target is None:
            options["source"], options["target"] = known.columns
        task = with_options(given, **options, _catalog=self)
        if known.vocabs is not None:
            return task
        return with_options(task, **task._inferred(lambda: _first_readers(corpora_of(task))))

    @cached_property
    def corpora(self) -> dict[str, Corpus]:
        return corpora_of(self.task)

    def input(self, split: str) -> Corpora | None:
        if split not in self.inputs:
            corpus = self._read(split)
            self.inputs[split] = None if corpus is None else self.task._served(corpus)
        return self.inputs[split]

    def missing(self, split: str) -> DataError:
        if not mixes(self.task):
            return self.corpora[""].missing(split)
        if self.corpora:
            return DataError(f"No corpus has a {split} split. Check each one's path and columns.")
        return DataError("No corpora were given. Set `corpora`, or `path` to a folder of folders.")

    @cached_property
    def tokenizer(self) -> Tokenizer:
        if (tokenizer := self._known.tokenizer) is None:
            tokenizer = self._make_tokenizer()
            if self.task.special_tokens == "text" and isinstance(tokenizer, Pretrained):
                tokenizer = replace(tokenizer, special_tokens="text")
        return self._in_languages(tokenizer)

    @cached_property
    def vocabs(self) -> dict[str, Vocab]:
        if (known := self._known.vocabs) is None:
            maker = VocabMaker(self.task, self.input, lambda: _first_readers(self.corpora))
            return maker.make(list(self.corpora))
        return {
            name: Vocab(vocab.tokens, vocab.special_ids, self._in_languages(vocab.tokenizer))
            for name, vocab in known.items()
        }

    @cached_property
    def history(self) -> Sequence[Training]:
        """A model's, once it has been trained on this data."""
        if (whole := self._whole) is None:
            return self._known.history
        if sizes_to_carve(self.task):
            return self._carving[1]
        return trained.joined(self._known.history, [Training.of(whole, {}, {}, 0)])

    def state(self, remembered: Sequence[str]) -> dict[str, Any]:
        task, carving = self.task, self._known.carving
        if self._whole is not None:
            own = self.history[-1]
            carving = {"content": own.content, "sizes": own.sizes, "seed": own.seed}
            carving = carving if own.sizes else None
        alone = Corpus(task) if mixes(task) else self.corpora[""]
        return {
            "tokenizer": task.text_tokenizer.state(),
            "vocabs": {name: vocab.state() for name, vocab in task.vocabs.items()},
            "serves_ids": self._known.serves_ids,
            "options": {name: getattr(task, name) for name in (*CHECKPOINTED, *task.CHECKPOINTED)},
            "defaults": {name: _plain(getattr(task, name)) for name in changed(task, *remembered)},
            "columns": list(alone.columns(*["train"] * (not mixes(task)))),
            "carving": carving,
        } | trained.history_state(self.history)

    def _read(self, split: str) -> Corpora | None:
        task, sizes = self.task, sizes_to_carve(self.task)
        if split == "predict" and task.predict is None:
            in_folder = task.FINDS_PREDICT and task.test is None and not task.test_size
            if in_folder and not mixes(task) and (own := self._own(split)) is not None:
                return own
            test = self.input("test")
            return None if test is None else test.part("predict", test.members)
        if not sizes:
            return self._whole if split == "train" else self._own(split)
        if split not in ("train", *sizes):
            held = any(split in training.sizes for training in self._known.history)
            if (own := self._own(split)) is not None or not held:
                return own
        if self._whole is None:
            raise self.missing("train")
        return parts(self._whole, self._carving[0]).get(split)

    @cached_property
    def _whole(self) -> Corpora | None:
        """The training data, before anything is carved from it."""
        return self._own("train")

    @cached_property
    def _carving(self) -> tuple[Mapping[str, Ints], Sequence[Training]]:
        assert self._whole is not None
        return held_out(self.task, self._whole, self._known, self._trusting)

    def _own(self, split: str) -> Corpora | None:
        """A split that has files of its own."""
        task, wanted = self.task, list(self.corpora)
        if task.predict is None:
            task._refuse("Only a `predict` input belongs to one corpus.", "predict_corpus")
        if split == "predict" and wanted and task.predict is not None:
            own = {
                repr([getattr(c.task, n) for n in task.OF_A_CORPUS]) for c in self.corpora.values()
            }
            if (task.tags or len(own) > 1) and not task.predict_corpus:
                raise DataError(
                    "`predict` needs a tag or other options of one corpus. Set predict_corpus to "
                    "that corpus's name."
                )
            check_choice("predict_corpus", task.predict_corpus or wanted[0], wanted)
            wanted = [task.predict_corpus or wanted[0]]
        found = {n: c.readers(split) if n in wanted else [] for n, c in self.corpora.items()}
        if not (readers := [reader for own in found.values() for reader in own]):
            return None
        if split == "train":
            self._check_training_files()
        cache, tokenizers = Cache(task.cache_dir), tokenizers_of(task)
        tables = id_columns(readers, cache) if self._known.serves_ids else {}
        tokenizers |= {name: Ids() for name, table in tables.items() if table.join_lists}
        return Corpora(split, found, tokenizers, cache, task if mixes(task) else None)

    def _check_training_files(self) -> None:
        task, options = self.task, ("delimiter", "quoting", "skip_rows")
        found = (r for split in SPLITS for c in self.corpora.values() for r in c.readers(split))
        kinds = (kind for table in tables_among(found) for kind in table.formats)
        if changed(task, *options) and not any(kind in ("csv", "tsv") for kind in kinds):
            task._refuse("No split of this data is a CSV or TSV table.", *options)
        for corpus, split in product(self.corpora.values(), ("val", "test")):
            if getattr(corpus.task, split) is None:
                continue
            ours, theirs = (_files(corpus.readers(name)) for name in ("train", split))
            if (both := ours & theirs) and ours != theirs:
                raise DataError(
                    f"{min(both)} is in the training data and in `{split}`. Narrow `train` or "
                    "`path`, so that the model is not scored on what it has seen."
                )
            if both:
                task._warn(f"`{split}` is the training data, so its scores are of seen examples.")

    def _make_tokenizer(self) -> Tokenizer:
        task, option = self.task, self.task.tokenizer
        options: dict[str, Any] = {"lowercase": task.lowercase, "normalize": task.normalize}
        vocabs = all_values(task.vocab) if option in ("whitespace", *KINDS) else []
        if saved := tokenizing.saved_subwords(vocabs):
            return saved
        if option not in KINDS:
            return tokenizing.load_tokenizer(option, Corpus(task).local, **options)
        in_words = replace(self._known, tokenizer=(untrained := Untrained(**options)))
        if (corpus := Catalog(self._given, in_words, self._trusting).input("train")) is None:
            return untrained  # a checkpoint may yet bring the model
        size = task.vocab_size or DEFAULT_PIECES
        ids = checked_ids(task.special_ids or FAIRSEQ_IDS, size)
        return tokenizing.train_subwords(corpus, option, size, ids, **options)

    def _in_languages(self, tokenizer: Tokenizer) -> Tokenizer:
        """Those of this data, even for a checkpoint's, since one model serves many pairs."""
        if not is_multilingual(tokenizer):
            return tokenizer
        columns = [corpus.columns(*SPLITS) for corpus in self.corpora.values()]
        names = {side: [pair[i] for pair in columns] for i, side in enumerate(SIDES)}
        return in_languages(tokenizer, self.task.languages or {}, names)


def _first_readers(corpora: Mapping[str, Corpus]) -> list[Reader]:
    by_split = ([r for c in corpora.values() for r in c.readers(split)] for split in SPLITS)
    return next(filter(None, by_split), [])


def _files(readers: Sequence[Reader]) -> set[str]:
    return {abspath(f) for r in readers for f in (r.files if isinstance(r, DataBin) else r.inputs)}


def _plain(option: Any) -> Any:
    return dict(option) if isinstance(option, Mapping) else option
