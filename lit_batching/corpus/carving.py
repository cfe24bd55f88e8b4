"""Which rows of the training data are held out, given what a model has been trained on."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

from lit_batching.arrays import Ints
from lit_batching.corpus import trained
from lit_batching.corpus.alike import merged
from lit_batching.corpus.corpora import Corpora
from lit_batching.corpus.drawing import carve, repeated
from lit_batching.corpus.known import Known
from lit_batching.corpus.options import sizes_to_carve
from lit_batching.corpus.task import Task
from lit_batching.corpus.trained import Training
from lit_batching.errors import DataError
from lit_batching.formats.databin import DataBin
from lit_batching.text.sentence_piece import Untrained
from lit_batching.text.subwords import Subwords

log = logging.getLogger("lit_batching")


def held_out(
    task: Task, whole: Corpora, known: Known, trusting: bool
) -> tuple[Mapping[str, Ints], Sequence[Training]]:
    """The rows of each split, and the model's history once it has trained on the rest."""
    sizes, content = sizes_to_carve(task), whole.rows_content
    if known.carving and known.carving["content"] not in (content, whole.content) and not trusting:
        raise DataError(
            "The checkpoint's splits were carved from other data, so carving now could hold "
            "out examples that it trained on. Restore that data, or name the splits with "
            "`val` and `test`. If this is another corpus, set on_changed_data=next_epoch."
        )
    history = [_completed(one, task, whole) for one in known.history]
    if same := [one for one in history if one.content == content]:
        _check_sizes(same[-1], sizes, task.split_seed)
        return repeated(same[-1], history, whole, trusting), trained.joined(history, same[-1:])
    barred = {s: trained.barred_rows(history, whole, s, trusting) for s in sizes if history}
    words = _in_words(task, whole, prefixed=False)
    rows = carve(merged(task.groups(words), task._ties(words)), sizes, task.split_seed, barred)
    return rows, [*history, Training.of(whole, rows, sizes, task.split_seed)]


def _completed(training: Training, task: Task, whole: Corpora) -> Training:
    """Version 1 recorded no rows. They are found again by its rule, which has no ties."""
    if training.rows is not None or training.content != whole.content:
        return training
    groups = task.groups(_in_words(task, whole, prefixed=True))
    rows = carve(groups, training.sizes, training.seed)
    return Training.of(whole, rows, training.sizes, training.seed)


def _check_sizes(training: Training, sizes: Mapping[str, float], seed: int) -> None:
    for split in sizes:
        if split not in training.sizes:
            raise trained.leak(split)
    if sizes.items() - training.sizes.items() or seed != training.seed:
        log.warning(
            "The model's own splits are kept, which were carved with %s and split_seed=%d.",
            ", ".join(f"{split}_size={size}" for split, size in training.sizes.items()),
            training.seed,
        )


def _in_words(task: Task, whole: Corpora, prefixed: bool) -> Corpora:
    """So that the splits never depend on a subword model."""
    text, tokenizers = task.text_tokenizer, dict(whole.tokenizers)
    words = Untrained(lowercase=text.lowercase, normalize=text.normalize)
    for name, kind in whole.tokenizers.items():
        prefix = kind.prefix if prefixed else ""
        tokenizers[name] = replace(words if isinstance(kind, Subwords) else kind, prefix=prefix)
    same = tokenizers == whole.tokenizers or isinstance(whole.readers[0], DataBin)
    return whole if same else whole.reread(tokenizers)
