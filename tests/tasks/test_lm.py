"""What LanguageModelDataModule promises."""

import gzip
from collections import Counter

import pyarrow as pa
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from lit_batching import DataError, LanguageModelDataModule
from tests.support import flat, indices, write_lines


def rows(batch):
    """(index, inputs, targets) of each row, whether padded or packed."""
    lengths, real = batch.target_lengths.tolist(), ~batch.target_mask
    sides = (ids[real].split(lengths) for ids in (batch.target_in, batch.target_out))
    return [
        (index, tuple(inputs.tolist()), tuple(targets.tolist()))
        for index, inputs, targets in zip(batch.index.tolist(), *sides, strict=True)
    ]


def plain_parts(lines, vocab, size):
    for index, line in enumerate(filter(str.split, lines)):
        ids = (vocab.start_id, *vocab.encode(line), vocab.end_id)
        for at in range(0, len(ids) - 1, size):
            yield index, ids[:-1][at : at + size], ids[1:][at : at + size]


@settings(max_examples=40)
@given(
    lines=st.lists(st.lists(st.sampled_from(["a", "b", "c", "</s>", "\u2003"]), max_size=20)),
    budget=st.integers(1, 30),
    max_length=st.none() | st.integers(1, 12),
    pack=st.booleans(),
)
def test_every_word_and_end_is_a_target_once_and_follows_its_own_document(
    tmp_path_factory, lines, budget, max_length, pack
):
    lines = [*map(" ".join, lines), "a b"]
    file = write_lines(tmp_path_factory.mktemp("lm") / "text.txt", lines)
    data = LanguageModelDataModule(
        train=file, val=file, max_tokens=budget, max_length=max_length, pack=pack
    )
    expected = Counter(plain_parts(lines, data.target_vocab, min(budget, max_length or budget)))
    for loader in (data.train_dataloader(), data.val_dataloader()):
        batches = list(loader)
        assert Counter(flat(map(rows, batches))) == expected
        for batch in batches:
            assert batch.target_out.numel() <= budget
            for ids in (batch.target_in, batch.target_out):
                assert torch.equal(ids == data.target_vocab.pad_id, batch.target_mask)


def test_a_pack_has_positions_cumulative_lengths_and_a_block_causal_mask(tmp_path):
    file = write_lines(tmp_path / "text.txt", ["a b", "c"])
    (batch,) = LanguageModelDataModule(train=file, pack=True, order="file").train_dataloader()
    packing = batch.target_packing
    assert batch.target_in.tolist() == [0, 4, 5, 0, 6]
    assert batch.target_out.tolist() == [4, 5, 2, 6, 2]
    assert packing.positions.tolist() == [0, 1, 2, 0, 1]
    assert (packing.cu_seqlens.tolist(), packing.max_length) == ([0, 3, 5], 3)
    allowed = torch.block_diag(torch.ones(3, 3).tril(), torch.ones(2, 2).tril()).bool()
    assert torch.equal(packing.attention_mask(causal=True), ~allowed)


def test_blank_lines_are_no_documents_except_in_a_file_to_predict_from(tmp_path):
    file = write_lines(tmp_path / "text.txt", ["", "a b", " \t", "c", ""])
    data = LanguageModelDataModule(train=file, predict=file, order="file", raw_text=True)
    (batch,) = data.train_dataloader()
    assert (batch.index.tolist(), batch.target_text) == ([0, 1], ["a b", "c"])
    assert flat(indices(data.predict_dataloader())) == [0, 1, 2, 3, 4]


def test_a_file_as_windows_saves_it_gives_the_same_batches(tmp_path):
    clean = write_lines(tmp_path / "clean.txt", ["a b", "", "c"])
    (saved := tmp_path / "saved.txt.gz").write_bytes(gzip.compress(b"\xef\xbb\xbfa b\r\n\r\nc"))
    (one,), (other,) = (LanguageModelDataModule(train=f).train_dataloader() for f in (clean, saved))
    assert rows(one) == rows(other)


@pytest.mark.parametrize("name", ["train.txt", "train.tgt", "wiki.train.tokens"])
def test_the_usual_names_are_found_in_a_folder(tmp_path, name):
    write_lines(tmp_path / name, ["a b"])
    write_lines(tmp_path / "train.src", ["not this"])
    assert LanguageModelDataModule(path=tmp_path).target_vocab.tokens[4:] == ["a", "b"]


def test_two_candidates_for_a_split_are_listed(tmp_path):
    for name in ("wiki.train.tokens", "wiki.train.raw"):
        write_lines(tmp_path / name, ["a"])
    with pytest.raises(DataError, match=r"wiki\.train\.raw, wiki\.train\.tokens"):
        LanguageModelDataModule(path=tmp_path).setup("fit")


def test_overlong_replaces_splitting_only_when_it_is_set(tmp_path):
    file = write_lines(tmp_path / "text.txt", ["a", "", "a b c d"])

    def served(overlong):
        data = LanguageModelDataModule(train=file, max_length=3, overlong=overlong, order="file")
        return [targets for _, _, targets in flat(map(rows, data.train_dataloader()))]

    assert served({"val": "drop"}) == [(4, 2), (4, 5, 6), (7, 2)]
    assert served("truncate") == [(4, 2), (4, 5, 6)]
    assert served("drop") == [(4, 2)]
    with pytest.raises(DataError, match=r"text\.txt, line 3"):
        served("error")


def test_carving_keeps_the_parts_of_a_document_together(tmp_path):
    file = write_lines(tmp_path / "text.txt", [f"w{i} " * 9 for i in range(20)])
    data = LanguageModelDataModule(path=file, val_size=5, max_length=4)
    train, val = (
        Counter(flat(indices(x))) for x in (data.train_dataloader(), data.val_dataloader())
    )
    assert len(val) == 5 and not set(train) & set(val)
    assert train + val == dict.fromkeys(range(20), 3)


def test_a_checkpoint_keeps_the_parts_under_a_larger_budget(tmp_path):
    file = write_lines(tmp_path / "text.txt", ["a " * 19])
    resumed = LanguageModelDataModule(train=file, max_tokens=100)
    resumed.load_state_dict(LanguageModelDataModule(train=file, max_tokens=8).state_dict())
    assert sorted(flat(b.target_lengths.tolist() for b in resumed.train_dataloader())) == [4, 8, 8]


@pytest.mark.parametrize("budget", [512, 4096])
@pytest.mark.parametrize("name", ["wikitext2/valid.txt", "textbox_coco/train.txt"])
def test_packs_of_real_text_leave_at_most_a_hundredth_unused(corpora, name, budget):
    lines = (corpora / name).read_text(encoding="utf-8").split("\n")
    data = LanguageModelDataModule(train=corpora / name, pack=True, max_tokens=budget)
    sizes = [batch.target_out.numel() for batch in data.train_dataloader()]
    assert sum(sizes) == sum(len(line.split()) + 1 for line in lines if line.split())
    assert sum(sizes[:-1]) >= 0.99 * budget * (len(sizes) - 1)


def test_a_table_gives_its_text_column_less_the_blank_rows():
    table = pa.table({"id": [1, 2, 3], "text": ["a b\n", "", "c"]})
    data = LanguageModelDataModule(train=table, order="file")
    assert flat(map(rows, data.train_dataloader())) == [
        (0, (0, 4, 5), (4, 5, 2)),
        (1, (0, 6), (6, 2)),
    ]
