import pytest

from lit_batching import DataError, Seq2SeqDataModule
from tests.support import flat, indices, write_pairs

PAIRS = [(f"source {i % 60}", f"target{i}") for i in range(100)]


def carved(folder, **options):
    data = Seq2SeqDataModule(path=write_pairs(folder, "all", PAIRS) / "all", **options)
    loaders = data.train_dataloader(), data.val_dataloader(), data.test_dataloader()
    return data, [sorted(flat(indices(loader))) for loader in loaders]


def test_carved_splits_share_no_source_and_lose_nothing(tmp_path):
    data, (train, val, test) = carved(tmp_path, val_size=0.2, test_size=11)
    assert (len(val), len(test)) == (20, 11) and sorted(train + val + test) == list(range(100))
    sources = [{PAIRS[i][0] for i in split} for split in (train, val, test)]
    assert sum(map(len, sources)) == 60
    assert set(data.target_vocab.tokens[4:]) == {PAIRS[i][1] for i in train}


def test_only_split_seed_moves_the_carving(tmp_path):
    sizes = {"val_size": 10, "test_size": 10}
    held_out = carved(tmp_path, **sizes)[1][1:]
    assert (
        carved(tmp_path, **sizes, seed=7, tokenizer="characters", max_examples=5)[1][1:] == held_out
    )
    assert carved(tmp_path, **sizes, split_seed=1)[1][1:] != held_out


def test_carving_must_leave_training_data(tmp_path):
    with pytest.raises(DataError, match="val_size=100 leaves none"):
        carved(tmp_path, val_size=100)


def test_a_checkpoint_repeats_its_carving_or_refuses_to_leak(tmp_path):
    trained, (*_, held_out) = carved(tmp_path, val_size=10, test_size=10, split_seed=1)
    later = Seq2SeqDataModule(path=tmp_path / "all", test_size=20)
    later.setup("test")
    later.load_state_dict(trained.state_dict())
    assert sorted(flat(indices(later.test_dataloader()))) == held_out
    edited = Seq2SeqDataModule(path=write_pairs(tmp_path, "all", PAIRS[1:]) / "all", test_size=10)
    edited.load_state_dict(trained.state_dict())
    with pytest.raises(DataError, match="carved from other data"):
        edited.setup("test")
    edited.on_changed_data = "next_epoch"
    edited.setup("test")
    again = Seq2SeqDataModule(path=tmp_path / "all", test_size=10)
    again.load_state_dict(edited.state_dict())
    assert indices(again.test_dataloader()) == indices(edited.test_dataloader())
