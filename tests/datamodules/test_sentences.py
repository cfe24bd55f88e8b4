import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from lit_batching import Vocab
from lit_batching.corpus.tokens import Tokens
from lit_batching.fields.sentences import Sentences
from lit_batching.store.ragged import Ragged
from tests.support import flat

WORDS = list("abcde")
VOCAB = Vocab.from_words(WORDS[:4])
DOCUMENTS = st.lists(
    st.lists(st.lists(st.sampled_from(WORDS), max_size=6), max_size=5), min_size=1, max_size=6
)
LIMIT = st.none() | st.integers(2, 9)


def column(documents):
    def ragged(rows):
        lengths = np.array([len(row) for row in rows], np.int32)
        return Ragged.from_lengths(np.array(flat(rows), np.int32), lengths)

    words = ragged([[WORDS.index(word) for word in flat(document)] for document in documents])
    sentences = ragged([list(map(len, document)) for document in documents])
    return Tokens(words, pa.array(WORDS), np.zeros(5), sentences)


def plainly(document, start=False, end=False, max_sentences=None, max_length=None, max_cells=None):
    room = min(max_length or 99, max_cells or 99) - start - end
    rows = [
        [VOCAB.start_id] * start + VOCAB.encode(" ".join(words[:room])) + [VOCAB.end_id] * end
        or [VOCAB.unk_id]
        for words in document[:max_sentences] or [[]]
    ]
    while max_cells and len(rows) * max(map(len, rows)) > max_cells:
        rows.pop()
    return rows


def check(sentences, wanted):
    rows = np.arange(len(wanted))[::-1]
    ids, lengths, counts = sentences.gather(rows, VOCAB)
    assert sentences.counts.tolist() == counts.tolist()[::-1] == list(map(len, wanted))
    assert sentences.widths.tolist() == [max(map(len, row)) for row in wanted]
    assert sentences.totals.tolist() == [len(flat(row)) for row in wanted]
    most, width = sentences.counts.max(), sentences.widths.max()
    filled = [row + [[]] * (most - len(row)) for row in wanted[::-1]]
    assert lengths.tolist() == [list(map(len, row)) for row in filled]
    assert ids.tolist() == [[s + [VOCAB.pad_id] * (width - len(s)) for s in row] for row in filled]


@given(
    DOCUMENTS,
    st.fixed_dictionaries(
        dict.fromkeys(["start", "end"], st.booleans())
        | dict.fromkeys(["max_sentences", "max_length", "max_cells"], LIMIT)
    ),
)
def test_sentences_are_marked_cut_and_padded_as_a_plain_loop_does(documents, options):
    check(Sentences(column(documents), **options), [plainly(d, **options) for d in documents])


@given(DOCUMENTS)
def test_a_span_is_a_view_of_some_sentences(documents):
    chosen = [
        (row, first, count)
        for row, document in enumerate(documents)
        for first in range(len(document) + 1)
        for count in range(len(document) + 1 - first)
    ]
    view = column(documents).spans(*np.array(chosen).T)
    parts = [documents[row][first:][:count] for row, first, count in chosen]
    check(Sentences(view), list(map(plainly, parts)))
    assert [WORDS[i] for i in view.rows.flat(slice(None))] == flat(flat(parts))
