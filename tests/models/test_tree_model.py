"""The TreeLSTMs, against recursive ones, and what they learn."""

import random

import pytest
import torch

from lit_batching import DataError, TreeDataModule
from lit_batching.models.tree_lstm import DownwardTreeLSTM, UpwardTreeLSTM
from lit_batching.models.tree_model import TreeModel
from tests.support import train_py, trainer, write_lines, write_pairs
from tests.trees import chain, write_treebank

WIDTH = 6


@pytest.fixture
def batch(tmp_path):
    torch.manual_seed(0)
    return next(
        iter(TreeDataModule(path=write_treebank(tmp_path), max_tokens=150).val_dataloader())
    )


def model_for(data, **options):
    torch.manual_seed(0)
    return TreeModel({name: len(vocab) for name, vocab in data.vocabs.items()}, **options)


def test_bottom_up_by_level_equals_recursion(batch):
    lstm, inputs = UpwardTreeLSTM(4, WIDTH, slots=2), torch.randn(len(batch.labels), 4)
    expected = {}

    def visit(node):
        hidden, memory = torch.zeros(2, 2, WIDTH)
        for place, child in enumerate((batch.parents == node).nonzero().flatten().tolist()):
            for total, state in zip((hidden, memory), visit(child), strict=True):
                total[min(place, 1)] += state
        gates = lstm.from_input(inputs[node]) + lstm.from_children(hidden.flatten())
        update, write, read, left, right = gates.split(WIDTH)
        cell = write.sigmoid() * update.tanh()
        cell = cell + left.sigmoid() * memory[0] + right.sigmoid() * memory[1]
        expected[node] = read.sigmoid() * cell.tanh()
        return expected[node], cell

    with torch.no_grad():
        for root in batch.roots.tolist():
            visit(root)
    by_node = torch.stack([expected[node] for node in range(len(inputs))])
    torch.testing.assert_close(lstm(batch, inputs), by_node)


def test_top_down_by_level_equals_recursion(batch):
    lstm, inputs = DownwardTreeLSTM(4, WIDTH), torch.randn(len(batch.labels), 4)
    start = torch.randn(len(batch.roots), WIDTH)

    def state(node):
        parent, own = batch.parents[node], start[batch.owners[node]]
        return lstm.cell(inputs[node], (own.tanh(), own) if parent < 0 else state(parent))

    by_node = torch.stack([state(node)[0] for node in range(len(inputs))])
    torch.testing.assert_close(lstm(batch, inputs, start), by_node)


def test_a_chain_5000_deep_trains(tmp_path):
    data = TreeDataModule(path=write_lines(tmp_path / "trees", [chain(5000)]), max_tokens=6000)
    model = model_for(data, width=4, slots=1)
    model.summed_loss(next(iter(data.train_dataloader()))).backward()
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


def test_the_autoencoder_learns_from_its_source_and_its_code(tmp_path):
    """The source tells the subject's label, and only the code can tell the verb's."""
    rng = random.Random(0)
    for split, count in {"train": 600, "test": 100}.items():
        choices = [(rng.choice("ABCD"), rng.choice("VW")) for _ in range(count)]
        pairs = [(f"of {noun}", f"(S ({noun} x) ({verb} y))") for noun, verb in choices]
        write_pairs(tmp_path, split, pairs)
    data = TreeDataModule(path=tmp_path, max_tokens=90)
    model = model_for(data, width=32, code_bits=1, warmup_steps=20, learning_rate=0.01)
    runner = trainer(max_epochs=6)
    runner.fit(model, datamodule=data)
    assert runner.test(model, datamodule=data, verbose=False)[0]["test/accuracy"] > 0.95
    assert {code for codes in runner.predict(model, datamodule=data) for code in codes} == {
        "0",
        "1",
    }

    alone = TreeDataModule(path=tmp_path, target="tgt")
    with pytest.raises(DataError, match="trained with source text"):
        runner.predict(model, datamodule=alone)


@pytest.mark.parametrize("parent_k", [False, True])
def test_the_decoder_never_sees_the_label_that_it_predicts(tmp_path, parent_k):
    file = write_lines(tmp_path / "trees", ["(S (A a) (B b))", "(S (A a) (C b))", "(T b)"])
    data = TreeDataModule(path=file, words=False, parent_k=parent_k, order="file")
    network = model_for(data, dropout=0).network
    torch.nn.init.zeros_(network.from_code.weight)
    scores = network(next(iter(data.train_dataloader())))
    torch.testing.assert_close(scores[:3], scores[3:6])
    torch.testing.assert_close(scores[0], scores[6])


def test_train_py_learns_the_toy_corpus(tmp_path):
    _, metrics = train_py(tmp_path, "data=tree", "model.width=48", "trainer.max_epochs=5")
    assert metrics["test/root_accuracy"] > 0.9
    assert set((tmp_path / "predictions.txt").read_text().split()) == {"good", "bad"}
