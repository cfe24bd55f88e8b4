"""TreeDataModule: finding and reading trees, and what its batches hold."""

import gzip
import zipfile
from itertools import accumulate

import pytest
import torch

from lit_batching import DataError, PredictionWriter, TreeDataModule, Vocab
from lit_batching.formats import files, treebank
from lit_batching.tasks.tree import nodes as tree_nodes
from tests.support import Probe, flat, indices, trainer, write_lines, write_pairs
from tests.trees import chain, nodes_in, nodes_of, plain_parse, random_trees, spell, write_treebank

TREES = random_trees(40)
LINES = list(map(spell, TREES))


def whole(**options):
    """The DataModule, and all its training trees as one batch."""
    data = TreeDataModule(order="file", max_tokens=10**6, **options)
    (batch,) = data.train_dataloader()
    return data, batch


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("train.ptb", "\n".join(LINES).encode()),
        ("train", ("\ufeff" + "\r\n".join(LINES) + "\r\n\r\n").encode()),
        ("train.mrg", "\r\n\r\n".join(spell(tree, 0) for tree in TREES).encode()),
        ("train.json.gz", gzip.compress("\n".join(spell(tree, 0) for tree in TREES).encode())),
    ],
    ids=["plain", "windows", "pretty", "compressed"],
)
def test_trees_arrive_whole_however_the_file_is_saved(tmp_path, monkeypatch, name, content):
    monkeypatch.setattr(files, "BLOCK_BYTES", 301)
    monkeypatch.setattr(treebank, "PIECE_BYTES", 100)
    monkeypatch.setattr(tree_nodes, "NODES_A_BLOCK", 16)
    (tmp_path / name).write_bytes(content)
    data, batch = whole(path=tmp_path)
    assert nodes_in(batch, data) == nodes_of(TREES)
    assert batch.index.tolist() == list(range(40))
    assert batch.source is batch.source_mask is None
    assert list(map(plain_parse, data.texts("train", "target", batch.index))) == TREES


def test_edges_and_schedules_follow_the_parents(tmp_path):
    data = TreeDataModule(path=write_treebank(tmp_path), max_tokens=200)
    trees = random_trees(120)
    for batch in data.train_dataloader():
        mine = [trees[row] for row in batch.index]
        nodes, sizes = nodes_of(mine), [len(nodes_of([tree])) for tree in mine]
        assert nodes_in(batch, data) == nodes
        assert batch.target_lengths.tolist() == sizes
        assert batch.roots.tolist() == [0, *accumulate(sizes)][:-1]
        assert batch.owners.tolist() == [row for row, n in enumerate(sizes) for _ in range(n)]
        assert (batch.words[~batch.has_word] == data.word_vocab.pad_id).all()
        edges = [[node[2], i] for i, node in enumerate(nodes) if node[2] >= 0]
        assert batch.edges_down.T.tolist() == batch.edges_up.flip(0).T.tolist() == edges
        levels = batch.top_down()
        assert sum(len(level.nodes) for level in levels) == len(nodes)
        assert levels[0].parents.tolist() == list(range(len(mine)))
        for depth, level in enumerate(levels):
            assert level.nodes.tolist() == [i for i, node in enumerate(nodes) if node[4] == depth]
            if depth:
                above = levels[depth - 1].nodes
                assert torch.equal(above[level.parents], batch.parents[level.nodes])
        assert torch.equal(batch.bottom_up()[0].nodes, levels[-1].nodes)


@pytest.mark.parametrize("direction", ["up", "down"])
def test_to_pyg_equals_a_batch_of_single_graphs(tmp_path, direction):
    geometric = pytest.importorskip("torch_geometric.data")
    data, batch = whole(path=write_lines(tmp_path / "trees", [*LINES, "(A a)"]))
    alone = TreeDataModule(path=data.path, order="file", batch_size=1).train_dataloader()
    edges = [(tree.labels, getattr(tree, f"edges_{direction}")) for tree in alone]
    expected = geometric.Batch.from_data_list([geometric.Data(*graph) for graph in edges])
    graphs = batch.to_pyg(direction)
    assert graphs.validate() and graphs.num_graphs == 41
    for name in ("x", "edge_index", "batch", "ptr"):
        assert torch.equal(graphs[name], expected[name])
    for graph, (labels, edge_index) in zip(graphs.to_data_list(), edges, strict=True):
        assert torch.equal(graph.x, labels) and torch.equal(graph.edge_index, edge_index)


def test_only_ascii_whitespace_separates_and_only_words_are_lowercased(tmp_path):
    file = write_lines(tmp_path / "trees", ["( (NP\t(CD 8\xa01/2) (NNP Rome) (X <pad>)))"])
    data, batch = whole(path=file, lowercase=True)
    assert [node[:2] for node in nodes_in(batch, data)] == [
        ("", None),
        ("NP", None),
        ("CD", "8\xa01/2"),
        ("NNP", "rome"),
        ("X", "<pad>"),
    ]
    assert data.word_vocab.pad_id not in batch.words[batch.has_word]
    assert data.target_vocab.encode("NP CD") == batch.labels[1:3].tolist()
    data.word_vocab.save(tmp_path / "words.json")
    assert Vocab.load(tmp_path / "words.json") == data.source_vocab


def test_nodes_and_source_tokens_have_budgets_of_their_own(tmp_path):
    budgets = {"source": 40, "target": 150}
    data = TreeDataModule(path=write_treebank(tmp_path, aligned=True), max_tokens=budgets)
    batches = list(data.train_dataloader())
    assert sorted(flat(indices(batches))) == list(range(120))
    assert max(batch.source.numel() for batch in batches) <= 40
    assert 40 < max(len(batch.labels) for batch in batches) <= 150


def test_a_truncated_tree_keeps_its_first_nodes(tmp_path):
    file = write_lines(tmp_path / "trees", ["(S (NP (A a) (B b)) (C c))", "(D d)"])
    data, batch = whole(path=file, max_length=3, overlong="truncate")
    assert nodes_in(batch, data) == nodes_of([("S", [("NP", [("A", "a")])]), ("D", "d")])


def test_a_chain_5000_deep_is_served(tmp_path):
    _, batch = whole(path=write_lines(tmp_path / "trees", [chain(5000)]))
    assert batch.parents.tolist() == list(range(-1, 5000))
    assert len(batch.bottom_up()) == 5001


@pytest.mark.parametrize("count", [255, 256, 65_536])
def test_a_wide_tree_keeps_every_child_and_word(tmp_path, count):
    tree = "S", [("A", f"w{i}") for i in range(count)]
    data, batch = whole(path=write_lines(tmp_path / "trees", [spell(tree)]))
    assert nodes_in(batch, data) == nodes_of([tree])


BROKEN = ["(A a)", "(S (B b)", "", "(S (NP (NN a)) b)", "(S (A a) ())", "(C c)"]


@pytest.fixture
def broken(tmp_path):
    write_pairs(tmp_path, "broken", [(f"text {i}", line) for i, line in enumerate(BROKEN)])
    return tmp_path / "broken"


def test_training_skips_and_counts_what_does_not_parse(broken, caplog):
    data, batch = whole(train=broken)
    assert batch.index.tolist() == [0, 5]
    assert [data.source_vocab.decode(row) for row in batch.source] == ["text 0", "text 5"]
    assert sorted(flat(data.feed.split("train").dropped.values())) == [1, 2, 3, 4]
    assert f"1 dropped, not a tree: a blank line (first: {broken}.tgt, line 3)" in caplog.text
    assert set(data.target_vocab.tokens[4:]) == {"A", "C"}


@pytest.mark.parametrize("split", ["val", "test"])
def test_evaluation_names_the_file_and_line(tmp_path, split):
    pretty = [spell(TREES[0], 0), "", "(S\n  (A a)", "", "(B b)"]
    file, line = write_lines(tmp_path / "dev.ptb", pretty), pretty[0].count("\n") + 3
    with pytest.raises(DataError, match=rf"dev\.ptb, line {line}: not a tree: unbalanced"):
        TreeDataModule(train=file, **{split: file}).setup()
    data = TreeDataModule(train=file, skip_unparsed=True, **{split: file})
    assert sorted(flat(indices(getattr(data, f"{split}_dataloader")()))) == [0, 2]


class Export(Probe):
    def predict_step(self, batch, batch_idx):
        sources = batch.source_text or [""] * len(batch.index)
        return [f"{a}|{b}" for a, b in zip(sources, batch.target_text, strict=True)]


def exported(folder, **options):
    writer = PredictionWriter(folder / "out.txt")
    trainer(callbacks=[writer]).predict(Export(), datamodule=TreeDataModule(**options))
    return writer.path.read_text().splitlines()


def test_prediction_exports_raw_lines_and_leaves_failures_blank(broken, tmp_path, caplog):
    lines = exported(tmp_path, train=broken, predict=broken, max_tokens=2)
    assert lines == ["text 0|(A a)", "", "", "", "", "text 5|(C c)"]
    assert "predict: 1 dropped, not a tree: unbalanced brackets" in caplog.text


def test_blank_lines_are_predicted_rows_unless_trees_span_lines(broken, tmp_path):
    file = broken.with_suffix(".tgt")
    assert exported(tmp_path, train=file, predict=file) == ["|(A a)", "", "", "", "", "|(C c)"]
    pretty = write_lines(tmp_path / "pretty", ["(A a)", "", "(S", " (B b))", ""])
    assert exported(tmp_path, train=file, predict=pretty) == ["|(A a)", "|(S  (B b))"]


@pytest.mark.parametrize(
    ("options", "aligned"),
    [
        ({"path": ".", "source": "de", "target": "cfg"}, True),
        ({"path": ".", "source": "de"}, True),
        ({"train": "train", "source": "de", "target": "cfg"}, True),
        ({"train": {"source": "train.de", "target": "train.cfg"}}, True),
        ({"path": ".", "target": "cfg"}, False),
        ({"train": "train", "target": "cfg"}, False),
        ({"train": "*.cfg"}, False),
        ({"train": {"target": "train.cfg"}}, False),
    ],
)
def test_trees_are_found_alone_or_with_their_source(tmp_path, monkeypatch, options, aligned):
    monkeypatch.chdir(write_pairs(tmp_path, "train", [("a b", "(A a)")], ("de", "cfg")))
    assert ("source" in TreeDataModule(**options).vocabs) == aligned
    data, batch = whole(**options)
    assert data.target_vocab.decode(batch.labels) == "A"
    assert (batch.source is not None) == aligned


@pytest.mark.parametrize("aligned", [False, True])
def test_carving_keeps_a_sentence_on_one_side(tmp_path, aligned):
    leaves = [f"(T{i} w{i if aligned else i % 20})" for i in range(60)]
    write_pairs(tmp_path, "train", [(f"s{i % 20}", leaf) for i, leaf in enumerate(leaves)])
    data = TreeDataModule(path=tmp_path, target="tgt", source="src" * aligned or None, val_size=15)
    val = flat(indices(data.val_dataloader()))
    assert len(val) == 15 and len({row % 20 for row in val}) == 5


def test_shards_and_empty_files_are_read_in_order(tmp_path):
    for number, lines in enumerate([LINES[:15], [], [""], LINES[15:]]):
        write_lines(tmp_path / f"doc{number}.ptb", lines)
    data, batch = whole(train=tmp_path / "*.ptb")
    assert nodes_in(batch, data) == nodes_of(TREES)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path": "."}, "Set `source` and `target`"),
        ({"train": "train.cfg", "source": "de"}, "not one of a pair"),
        ({"train": "absent.ptb", "target": "ptb"}, "No file matches"),
        ({"train": "train.de"}, "0 usable examples.*no opening bracket"),
        ({"train": "empty.ptb"}, "0 usable examples"),
        ({"train": {"source": "short.de", "target": "train.cfg"}}, "line 2 has no partner"),
        (
            {"train": "train.cfg", "val": {"source": "train.de", "target": "train.cfg"}},
            "or for none",
        ),
        ({"train": "train.cfg", "share_vocab": True}, "cannot share"),
        ({"train": "train.cfg", "tokenizer": "characters"}, "always one word"),
        ({"train": "train.cfg", "max_depth": 0}, "max_depth"),
    ],
)
def test_mistakes_are_named(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(write_pairs(tmp_path, "train", [("a", "(A a)")] * 2, ("de", "cfg")))
    write_lines(tmp_path / "short.de", ["a"])
    write_lines(tmp_path / "empty.ptb", [])
    with pytest.raises(DataError, match=message):
        TreeDataModule(**options).setup("fit")


def test_a_large_file_in_which_no_tree_starts_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(treebank, "MAX_LINE_CHARACTERS", 100)
    with pytest.raises(DataError, match="no line starts with"):
        whole(path=write_lines(tmp_path / "text", ["plain text"] * 20))


def test_a_checkpoint_brings_its_vocabularies_and_pruning(tmp_path):
    trained, expected = whole(path=write_lines(tmp_path / "a", LINES), max_depth=1, parent_k=True)
    data = TreeDataModule(predict=tmp_path / "a")
    data.setup("predict")
    data.load_state_dict(trained.state_dict())
    (batch,) = data.predict_dataloader()
    for name in ("labels", "parent_labels", "words", "parents"):
        assert torch.equal(getattr(batch, name), getattr(expected, name))


def test_sst_equals_a_recursive_parse(corpora, tmp_path):
    with zipfile.ZipFile(corpora / "sst/trainDevTestTrees_PTB.zip") as archive:
        archive.extractall(tmp_path)
    data, batch = whole(path=tmp_path / "trees")
    lines = (tmp_path / "trees/train.txt").read_text(encoding="utf-8").splitlines()
    assert nodes_in(batch, data) == nodes_of(map(plain_parse, lines))
    assert [data.feed.split(name).count for name in ("train", "val", "test")] == [8544, 1101, 2210]


def test_gum_equals_a_recursive_parse(corpora):
    data, batch = whole(train=corpora / "gum/const/*.ptb")
    texts = [
        file.read_text(encoding="utf-8")
        for file in data.feed.supply.input("train").readers[0].files
    ]
    trees = [plain_parse(tree) for text in texts for tree in text.strip().split("\n\n")]
    assert len(trees) == 4636
    assert nodes_in(batch, data) == nodes_of(trees)
