import random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from lit_batching import DataError, Seq2SeqDataModule, Vocab
from tests.formats.databin_files import write_dictionary
from tests.support import (
    flat,
    indices,
    random_pairs,
    rows_by_index,
    write_corpus,
    write_lines,
    write_pairs,
)

FAIRSEQ = {"order": "fairseq", "left_pad_source": True, "decoder_start": "end"}


@pytest.fixture
def worked_example(tmp_path):
    pairs = [("a b", "c"), ("c", "a b c"), ("b z a", "b a")]
    for language in ("de", "en"):
        write_dictionary(tmp_path / f"dict.{language}.txt", "abc")
    return write_pairs(tmp_path, "train.de-en", pairs, ("de", "en"))


def test_fairseqs_worked_example(worked_example):
    small = Seq2SeqDataModule(path=worked_example, max_tokens=8, **FAIRSEQ).train_dataloader()
    assert sorted(map(sorted, indices(small))) == [[0, 1], [2]]
    [batch] = Seq2SeqDataModule(path=worked_example, max_tokens=12, **FAIRSEQ).train_dataloader()
    sample = batch.as_fairseq()
    assert (sample["id"].tolist(), sample["nsentences"], sample["ntokens"]) == ([2, 0, 1], 3, 9)
    assert sample["target"].tolist() == [[5, 4, 2, 1], [6, 2, 1, 1], [4, 5, 6, 2]]
    assert {name: ids.tolist() for name, ids in sample["net_input"].items()} == {
        "src_lengths": [4, 3, 2],
        "src_tokens": [[5, 3, 4, 2], [1, 4, 5, 2], [1, 1, 6, 2]],
        "prev_output_tokens": [[2, 5, 4, 1], [2, 6, 1, 1], [2, 4, 5, 6]],
    }


def test_a_batch_without_targets_counts_its_source(worked_example):
    new = write_lines(worked_example / "new.txt", ["a b", ""])
    [batch] = Seq2SeqDataModule(path=worked_example, predict=new).predict_dataloader()
    sample = batch.as_fairseq()
    assert batch.target_in is batch.target_out is batch.target_mask is sample["target"] is None
    assert sample["ntokens"] == 4 and "prev_output_tokens" not in sample["net_input"]


options = st.fixed_dictionaries(
    {
        "left_pad_source": st.booleans(),
        "left_pad_target": st.booleans(),
        "decoder_start": st.sampled_from(["start", "end"]),
        "source_end": st.booleans(),
        "max_length": st.sampled_from([None, 1, 4]),
        "max_tokens": st.sampled_from([5, 40, 2000]),
        "order": st.sampled_from(["tight", "random"]),
    }
)


@given(options, st.integers(0, 5), st.sampled_from([3, 12, 300]))
def test_batches_equal_those_made_one_example_at_a_time(tmp_path_factory, options, seed, longest):
    folder, pairs = tmp_path_factory.mktemp("data"), random_pairs(20, seed, longest=longest)
    pairs += [("", "w1"), ("w2", "")]
    write_pairs(write_pairs(folder, "train", pairs[:5]), "valid", pairs)
    data = Seq2SeqDataModule(path=folder, overlong="truncate", **options)
    limit, end = options["max_length"] or 1000, [2] * options["source_end"]

    def padded(rows, left):
        fill = [[1] * (max(map(len, rows)) - len(row)) for row in rows]
        return [f + row if left else row + f for f, row in zip(fill, rows, strict=True)]

    for batch in data.val_dataloader():
        sources = [
            data.source_vocab.encode(pairs[i][0])[: limit - len(end)] + end or [3]
            for i in batch.index
        ]
        targets = [data.target_vocab.encode(pairs[i][1])[: limit - 1] for i in batch.index]
        first, left = 2 * (options["decoder_start"] == "end"), options["left_pad_target"]
        assert batch.source.tolist() == padded(sources, options["left_pad_source"])
        assert batch.target_in.tolist() == padded([[first, *ids] for ids in targets], left)
        assert batch.target_out.tolist() == padded([[*ids, 2] for ids in targets], left)
        assert batch.source_lengths.tolist() == list(map(len, sources))
        assert torch.equal(batch.source_mask, batch.source == 1)
        assert torch.equal(batch.target_mask, batch.target_out == 1)
        for ids in (
            batch.source,
            batch.target_in,
            batch.target_out,
            batch.target_lengths,
            batch.index,
        ):
            assert ids.dtype == torch.int64 and ids.is_contiguous()


@pytest.fixture
def uneven(tmp_path):
    """Lengths with the marker: (2, 2), (1, 2), (50, 2), (2, 7), (3, 3)."""
    pairs = [("a", "b"), ("", "b"), ("a " * 49, "b"), ("a", "b " * 6), ("a a", "b b")]
    return write_pairs(write_pairs(tmp_path, "train", pairs), "valid", pairs)


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, [0, 2, 3, 4]),
        ({"max_tokens": 10}, [0, 3, 4]),
        ({"max_length": 7}, [0, 3, 4]),
        ({"max_length": np.int64(6)}, [0, 4]),
        ({"max_length": {"source": None, "target": 5}}, [0, 2, 4]),
        ({"max_length": {"source": 5, "target": 5}}, [0, 4]),
        ({"max_tokens": 10, "overlong": "truncate"}, [0, 2, 3, 4]),
        ({"max_tokens": 10, "max_examples": 2}, [0, 3]),
    ],
)
def test_training_drops_empty_and_overlong_examples(uneven, options, kept):
    batches = list(Seq2SeqDataModule(path=uneven, **options).train_dataloader())
    assert sorted(flat(indices(batches))) == kept
    assert max(batch.source.numel() for batch in batches) <= options.get("max_tokens", 4096)


def test_training_says_what_it_dropped(uneven, caplog):
    Seq2SeqDataModule(path=uneven, max_tokens=10).setup("fit")
    assert f"1 dropped, empty (first: {uneven}/train.src, line 2)" in caplog.text
    assert (
        f"1 dropped, source over max_tokens=10 (first: {uneven}/train.src, line 3)" in caplog.text
    )


def test_evaluation_keeps_everything_and_gives_a_huge_example_its_own_batch(uneven):
    served = indices(Seq2SeqDataModule(path=uneven, max_tokens=10).val_dataloader())
    assert [2] in served and sorted(flat(served)) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_length": 49}, r"valid\.src, line 3: the source has length 50, over max_length=49"),
        ({"max_length": {"target": 6}}, r"valid\.tgt, line 4: .* overlong"),
        ({"max_tokens": 10, "overlong": "error"}, r"train\.src, line 3: .* max_tokens=10"),
        ({"max_tokens": 1}, "0 usable examples"),
    ],
)
def test_an_overlong_example_that_may_not_be_lost_is_an_error_at_setup(uneven, options, message):
    with pytest.raises(DataError, match=message):
        Seq2SeqDataModule(path=uneven, **options).setup("fit")


def test_overlong_may_be_set_for_one_split(uneven):
    data = Seq2SeqDataModule(path=uneven, max_length=3, overlong={"val": "truncate"}, raw_text=True)
    assert list(rows_by_index(data.train_dataloader())) == [0, 4]
    assert rows_by_index(data.val_dataloader())[2] == [4, 4, 2]
    assert "a " * 49 in flat(batch.source_text for batch in data.val_dataloader())


@pytest.mark.parametrize(
    "options",
    [
        {"order": "tigth"},
        {"overlong": "cut"},
        {"overlong": {"valid": "drop"}},
        {"max_tokens": "4k"},
        {"max_tokens": 0},
        {"batch_size": 2.5},
        {"max_length": {"src": 5}},
        {"tokenizer": "words"},
        {"lowercase": "yes"},
        {"normalize": "nfx"},
        {"encoding": "utf-9"},
        {"decoder_start": "eos"},
        {"special_ids": {"pad": 0}},
        {"val_size": -1},
        {"rank": 1},
    ],
    ids=str,
)
def test_a_mistyped_option_is_named(uneven, options):
    with pytest.raises(DataError, match=next(iter(options))):
        Seq2SeqDataModule(path=uneven, **options).setup("fit")


def test_no_location_is_an_error():
    with pytest.raises(DataError, match="No data was given"):
        Seq2SeqDataModule().setup("fit")


def test_batch_size_alone_gives_fixed_size_batches(tmp_path):
    loader = Seq2SeqDataModule(path=write_corpus(tmp_path), batch_size=50).train_dataloader()
    assert sorted(map(len, indices(loader))) == [20, 50, 50]


def test_global_random_state_is_neither_read_nor_changed(tmp_path):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002

    def epoch(global_seed, seed=0):
        random.seed(global_seed), np.random.seed(global_seed), torch.manual_seed(global_seed)  # noqa: NPY002
        before = states()
        served = indices(
            Seq2SeqDataModule(path=tmp_path, max_tokens=64, seed=seed).train_dataloader()
        )
        assert states() == before
        return served

    write_corpus(tmp_path)
    assert epoch(1) == epoch(2) != epoch(1, seed=1)


def test_validation_has_one_fixed_shuffled_order(tmp_path):
    write_corpus(tmp_path, valid=200)
    first, second = (
        Seq2SeqDataModule(path=tmp_path, max_tokens=64, seed=s).val_dataloader() for s in (1, 2)
    )
    second.set_epoch(3)
    assert indices(first) == indices(first) == indices(second)
    widths = [batch.source.shape[1] + batch.target_out.shape[1] for batch in first]
    assert abs(np.corrcoef(widths, range(len(widths)))[0, 1]) < 0.5


def test_a_plain_loop_gets_a_new_epoch_after_each_whole_pass(tmp_path):
    data = Seq2SeqDataModule(path=write_corpus(tmp_path), max_tokens=64)
    loader, told = data.train_dataloader(), data.train_dataloader()
    next(iter(loader))  # an early exit changes nothing
    for epoch in range(3):
        told.set_epoch(epoch)
        assert indices(loader) == indices(told) == indices(told)


@pytest.mark.parametrize(
    ("name", "lines", "columns"),
    [
        ("new.tsv", ["", "a\tx", " ", "b\ty"], {"source": 0, "target": 1}),
        ("new.csv", ["id,source", "", "1,a", ",", '2,"b\n"'], {}),
        ("new.jsonl", ["", '{"source": "a"}', "", '{"source": "b"}'], {}),
    ],
)
def test_blank_lines_of_a_prediction_table_are_examples(tmp_path, name, lines, columns):
    file, vocab = write_lines(tmp_path / name, lines), Vocab.from_words("ab")
    loader = Seq2SeqDataModule(predict=file, vocab=vocab, **columns).predict_dataloader()
    assert rows_by_index(loader) == {0: [2], 1: [4, 2], 2: [2], 3: [5, 2]}


def test_a_long_reference_does_not_keep_its_source_from_being_predicted(uneven):
    data = Seq2SeqDataModule(path=uneven, predict=uneven / "valid", max_length={"target": 3})
    assert list(rows_by_index(data.predict_dataloader())) == [0, 1, 2, 3, 4]


def test_a_mistyped_path_beside_a_named_training_split_is_an_error(uneven):
    with pytest.raises(DataError, match="nowhere is no folder"):
        Seq2SeqDataModule(path="nowhere", train=uneven / "train").setup("fit")
