"""tree2code's worked example and its loader's faults, under the options of its experiment."""

import os
import pickle

import pytest
import torch
from omegaconf import OmegaConf

from lit_batching import DataError, TreeDataModule
from tests.support import ROOT, flat, indices, write_lines, write_pairs

OPTIONS = OmegaConf.to_container(OmegaConf.load(ROOT / "conf/experiment/tree2code.yaml").data)
SPECIALS = ["<null>", "<s>", "</s>", "UNK"]
VOCABS = {
    "source": [*SPECIALS, "der", "hund", "sieht", "katzen"],
    "target": [*SPECIALS, "ROOT_1", "S_1", "S_2", "NP_1", "NP_2", "VP_1", "VP_2", "VBZ_1"],
}
PAIRS = [
    ("der hund sieht katzen", "(ROOT (S (NP (DT the) (NN dog)) (VP (VBZ sees) (NP (NNS cats)))))"),
    ("viele katzen", "(ROOT (NP (NNS cats)))"),
]


def tree2code(folder, pairs=PAIRS, split="train", **options):
    write_pairs(folder, split, pairs, ("de", "cfg"))
    return TreeDataModule(path=folder, source="de", order="file", **OPTIONS | options)


def spelt(data, ids):
    return data.target_vocab.decode(ids).split()


@pytest.mark.parametrize("protocol", [0, 1, 2, 4, "text"])
def test_the_worked_example(tmp_path, protocol):
    vocab = {name: tmp_path / f"{name}.vocab" for name in VOCABS}
    for name, tokens in VOCABS.items():
        text = ("\ufeff" + "\r\n".join(tokens)).encode()
        vocab[name].write_bytes(text if protocol == "text" else pickle.dumps(tokens, protocol))
    (batch,) = tree2code(tmp_path, vocab=vocab, max_depth=None).train_dataloader()
    assert batch.source.tolist() == [[4, 5, 6, 7], [3, 7, 0, 0]]
    assert batch.source_mask.tolist() == [[False] * 4, [False, False, True, True]]
    assert batch.target_lengths.tolist() == [5, 1]
    assert batch.root_mask.tolist() == [1, 0, 0, 0, 0, 1]
    assert batch.labels.tolist() == [5, 7, 9, 11, 7, 7]
    assert batch.parent_labels.tolist() == [4, 5, 6, 9, 10, 4]
    assert batch.positions.tolist() == [0, 0, 1, 0, 1, 0]
    assert batch.depths.tolist() == [0, 1, 1, 2, 2, 0]
    assert batch.edges_down.T.tolist() == [[0, 1], [0, 2], [2, 3], [2, 4]]
    assert batch.edges_up.T.tolist() == [[1, 0], [2, 0], [3, 2], [4, 2]]
    assert batch.words is None

    (batch,) = tree2code(tmp_path, vocab=vocab, max_depth=1).train_dataloader()
    assert batch.target_lengths.tolist() == [3, 1]
    assert batch.labels.tolist() == [5, 7, 9, 7]
    assert batch.parent_labels.tolist() == [4, 5, 6, 4]


def test_both_vocabularies_can_be_built(tmp_path):
    data = tree2code(tmp_path)
    (batch,) = data.train_dataloader()
    assert spelt(data, batch.labels) == ["S_1", "NP_1", "VP_1", "VBZ_1", "NP_1", "NP_1"]
    assert spelt(data, batch.parent_labels) == ["ROOT_1", "S_1", "S_2", "VP_1", "VP_2", "ROOT_1"]
    assert data.source_vocab.decode(batch.source[1]) == "viele katzen"


def test_lines_are_repaired(tmp_path):
    data = tree2code(tmp_path, [("a", "(S (NP (NNS cats cat)) (.))")], words=True, max_depth=None)
    (batch,) = data.train_dataloader()
    assert spelt(data, batch.labels) == ["S_1", "NP_1", "._1"]
    assert data.word_vocab.decode(batch.words) == "."


def numbered(count):
    """Every tenth parse has failed."""
    return [(f"text {i}", "" if i % 10 == 3 else PAIRS[0][1]) for i in range(count)]


@pytest.mark.parametrize("ranks", [1, 4])
def test_carving_neither_leaks_nor_repeats_nor_loses_on_any_ranks(tmp_path, ranks):
    options = {"val_size": 100, "batch_size": 16, "num_replicas": ranks}
    modules = [tree2code(tmp_path, numbered(301), rank=rank, **options) for rank in range(ranks)]
    train = flat(flat(indices(data.train_dataloader()) for data in modules))
    val = flat(flat(indices(data.val_dataloader()) for data in modules))
    assert sorted(train + val) == [i for i in range(301) if i % 10 != 3]
    alone = tree2code(tmp_path, numbered(301), val_size=100)
    assert sorted(val) == sorted(flat(indices(alone.val_dataloader())))


def test_max_examples_gives_that_many_and_no_more(tmp_path):
    data = tree2code(tmp_path, numbered(200), max_examples=10)
    assert flat(indices(data.train_dataloader())) == [0, 1, 2, *range(4, 11)]


def test_validation_cannot_take_all_the_training_data(tmp_path):
    with pytest.raises(DataError, match="leaves none"):
        tree2code(tmp_path, numbered(90), val_size=100).setup("fit")


def test_an_empty_source_is_dropped_in_training_and_unknown_elsewhere(tmp_path):
    pairs = [("", PAIRS[0][1]), PAIRS[1]]
    write_pairs(tmp_path, "test", pairs, ("de", "cfg"))
    data = tree2code(tmp_path, pairs)
    assert indices(data.train_dataloader()) == [[1]]
    (batch,) = data.predict_dataloader()
    assert batch.source.dtype == torch.int64
    assert batch.source[0].tolist() == [data.source_vocab.unk_id, data.source_vocab.pad_id]


def test_children_lost_to_the_cap_are_reported(tmp_path, caplog):
    wide = [("a", f"(S {'(NP (NN a)) ' * count})") for count in (10, 11)]
    (batch,) = tree2code(tmp_path, wide).train_dataloader()
    assert batch.target_lengths.tolist() == [11, 1]
    assert "1 nodes over max_children=10 lost their children" in caplog.text
    assert "train.cfg, line 2" in caplog.text


def test_a_second_run_does_not_parse_again(tmp_path, monkeypatch):
    tree2code(tmp_path).setup("fit")
    monkeypatch.delattr("lit_batching.formats.treebank.parse")
    assert indices(tree2code(tmp_path).train_dataloader()) == [[0, 1]]


def test_a_vocabulary_cannot_run_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (file := tmp_path / "labels.vocab").write_bytes(pickle.dumps([*SPECIALS, MakesFolder()]))
    with pytest.raises(DataError, match=r"labels\.vocab"):
        tree2code(tmp_path, vocab={"target": file}).setup("fit")
    assert not (tmp_path / "made").exists()


def test_a_list_without_the_special_tokens_is_refused(tmp_path):
    file = write_lines(tmp_path / "labels.vocab", ["<null>", "S_1"])
    with pytest.raises(DataError, match="not an nmtlab vocabulary"):
        tree2code(tmp_path, vocab={"target": file}).setup("fit")
