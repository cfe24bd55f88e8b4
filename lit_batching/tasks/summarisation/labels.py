"""Each document's labels, as indices of its sentences: those supplied, else the oracle's."""

import numpy as np

from lit_batching.arrays import Bools, Ints, chunks, offsets_of, ranges
from lit_batching.corpus.shard import Shard
from lit_batching.errors import DataError
from lit_batching.formats.articles import UNLABELLED
from lit_batching.store.entry import Blocks
from lit_batching.store.ragged import Ragged
from lit_batching.tasks.summarisation.oracle import greedy_labels


def label_blocks(corpus: Shard, label_format: str) -> Blocks:
    """The ragged array `labels`, from a corpus whose texts are lists of sentences."""
    source, target = corpus.tokens["source"], corpus.tokens["target"]
    supplied = corpus.numbers.get("labels")
    yield {"labels": _joined([])}
    if supplied is None:
        yield from ({"labels": block} for block in greedy_labels(source, target))
        return
    for part in chunks(len(corpus), 1 << 14):
        rows = np.arange(part.start, part.stop)
        absent = (supplied.lengths[part] == 1) & (supplied.at(supplied.starts[part]) == UNLABELLED)
        given, wanted = rows[~absent], rows[absent]
        computed = (
            greedy_labels(source.select(wanted), target.select(wanted)) if absent.any() else ()
        )
        labels = _joined([_indices(corpus, given, label_format), *computed])
        yield {"labels": labels.select(np.argsort(np.append(given, wanted)))}


def _indices(corpus: Shard, rows: Ints, label_format: str) -> Ragged:
    supplied, sentences = corpus.numbers["labels"], corpus.tokens["source"].sentences
    assert sentences is not None
    values, counts, sizes = supplied.flat(rows), supplied.lengths[rows], sentences.lengths[rows]
    owners = np.arange(len(rows)).repeat(counts)

    def refuse(bad: Ints | Bools, advice: str) -> None:
        if len(found := rows[bad]):
            raise DataError(
                f"{corpus.locate(row := int(found.min()), 'labels')}: the labels "
                f"{supplied.flat(slice(row, row + 1)).tolist()} do not fit a document of "
                f"{sentences.lengths[row]} sentences. With label_format={label_format}, {advice}"
            )

    if label_format == "flags":
        advice = "give a 0 or a 1 for each sentence. For their numbers, set label_format=indices."
        refuse(counts != sizes, advice)
        refuse(owners[(values < 0) | (values > 1)], advice)
        values, owners = ranges(0, counts)[values == 1], owners[values == 1]
    else:
        advice = "give distinct numbers, counted from 0. For 0/1 marks, set label_format=flags."
        refuse(owners[(values < 0) | (values >= sizes[owners])], advice)
        refuse(
            owners[np.bincount(places := offsets_of(sizes)[owners] + values)[places] > 1], advice
        )
    return Ragged.from_lengths(values, np.bincount(owners, minlength=len(rows)))


def _joined(blocks: list[Ragged]) -> Ragged:
    none = np.empty(0, np.int32)
    values = np.concatenate([none, *(np.asarray(b.values) for b in blocks)], dtype=np.int32)
    return Ragged.from_lengths(values, np.concatenate([none, *(b.lengths for b in blocks)]))
