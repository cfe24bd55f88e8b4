import pickle
import random

import pytest

from lit_batching import Cache, Seq2SeqDataModule, Vocab
from lit_batching.fields import copying
from tests.support import write_corpus, write_pairs
from tests.tasks.summaries import ORIGINAL_IDS, only_batch, plain_copy


def test_textbox_copy_example(tmp_path):
    write_pairs(tmp_path, "train", [("a x y a", "a y"), ("a z", "x a")])
    options = {"share_vocab": True, "vocab_size": 5, "special_ids": ORIGINAL_IDS}
    data = Seq2SeqDataModule(path=tmp_path, copy=True, source_end=False, order="file", **options)
    batch = only_batch(data)
    assert batch.source.tolist() == [[4, 1, 1, 4], [4, 1, 0, 0]]
    assert batch.source_extended.tolist() == [[4, 5, 6, 4], [4, 5, 0, 0]]
    assert (batch.oov_words, batch.extended_size) == ([["x", "y"], ["z"]], 7)
    assert batch.target_in.tolist() == [[2, 4, 1], [2, 1, 4]]
    assert batch.target_out.tolist() == [[4, 6, 3], [1, 4, 3]]
    assert batch.target_lengths.tolist() == [3, 3]


@pytest.mark.parametrize("seed", range(24))
def test_extended_ids_match_a_plain_loop_and_decode_to_the_words(tmp_path, monkeypatch, seed):
    """From no unknown word to all, on shared and separate vocabularies, cut and uncut."""
    rng = random.Random(seed)
    monkeypatch.setattr(copying, "TOKENS_A_BLOCK", 30)
    words = [*"abcdefg", "<unk>", "<pad>", "</s>"]
    pairs = [[rng.choices(words, k=rng.randrange(9)) for _ in "st"] for _ in range(40)]
    write_pairs(tmp_path, "test", [[" ".join(side) for side in pair] for pair in pairs])
    spelt = [word for word in words if word != "<unk>"]
    vocab, other = (Vocab.from_words(rng.sample(spelt, (0, 3, 9)[seed % 3])) for _ in "st")
    limit, end, left = rng.choice([4, 99]), rng.random() < 0.5, rng.random() < 0.5
    data = Seq2SeqDataModule(
        path=tmp_path,
        vocab={"source": rng.choice([vocab, other]), "target": vocab},
        copy=True,
        source_end=end,
        left_pad_source=left,
        max_length={"source": limit},
        overlong="truncate",
        max_tokens=40,
    )
    for batch in data.test_dataloader():
        for row, index in enumerate(batch.index.tolist()):
            source, target = pairs[index][0][: limit - end], pairs[index][1]
            source_ids, target_ids, extras = plain_copy(source, target, vocab)
            extended = batch.source_extended[row][~batch.source_mask[row]]
            assert extended.tolist() == (source_ids + [vocab.end_id] * end or [vocab.unk_id])
            real = ~batch.target_mask[row]
            assert batch.target_out[row][real].tolist() == [*target_ids, vocab.end_id]
            assert batch.target_in[row][real][1:].tolist() == vocab.encode(" ".join(target))
            assert batch.oov_words[row] == extras
            assert not source or vocab.decode(extended, extras) == " ".join(source)
        assert batch.extended_size == len(vocab) + max(map(len, batch.oov_words))


def test_extended_ids_are_computed_once_for_each_vocabulary(tmp_path, monkeypatch):
    write_pairs(tmp_path, "train", [("a a b", "a a b")])
    first = only_batch(Seq2SeqDataModule(path=tmp_path, copy=True))
    smaller = only_batch(Seq2SeqDataModule(path=tmp_path, copy=True, vocab_size=5))
    assert (first.oov_words, smaller.oov_words) == ([[]], [["b"]])
    monkeypatch.delattr(copying, "_extend")
    assert only_batch(Seq2SeqDataModule(path=tmp_path, copy=True)).oov_words == [[]]


def test_a_pickled_batch_holds_its_own_extra_words_alone(tmp_path):
    write_pairs(tmp_path, "train", [(f"word{i}", "a") for i in range(5000)])
    data = Seq2SeqDataModule(path=tmp_path, copy=True, vocab_size=5, batch_size=2, order="file")
    pickled = pickle.dumps(next(iter(data.train_dataloader())))
    assert pickle.loads(pickled).oov_words == [["word0"], ["word1"]]
    assert len(pickled) < 10_000


def test_copy_ids_are_cached_by_setup(tmp_path):
    data = Seq2SeqDataModule(path=write_corpus(tmp_path), copy=True, vocab_size=9)
    data.setup("fit")
    built = Cache().entries()
    assert next(iter(data.train_dataloader())).extended_size > 9 and Cache().entries() == built
