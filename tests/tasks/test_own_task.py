"""The tasks in docs/your-own-task.md work as that page says."""

import re
from types import SimpleNamespace

import pytest

from lit_batching import DataError
from tests.support import ROOT, flat, indices, random_pairs, write_lines, write_pairs

PAGE = (ROOT / "docs/your-own-task.md").read_text(encoding="utf-8")
CLASSIFY, _, TASK, USE = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def page():
    exec(CLASSIFY + TASK, names := {"__name__": __name__})
    return SimpleNamespace(**names)


def test_the_task_is_short_and_uses_public_names_alone():
    assert len(CLASSIFY.splitlines()) <= 30 and len(TASK.splitlines()) <= 60
    assert not re.search(r"\b_\w", CLASSIFY + TASK)


@pytest.mark.parametrize("layout", [{}, {"pack": True}, {"max_shapes": 2}, {"tokenizer": "bpe"}])
def test_classification_keeps_each_label_with_its_text(page, tmp_path, layout):
    rows = [(text, f"class {i % 30}") for i, (text, _) in enumerate(random_pairs(90))]
    table = write_lines(tmp_path / "a.csv", ["text,label", *map(",".join, rows[:50])])
    corpora = {"table": table, "lines": write_pairs(tmp_path / "b", "train", rows[50:])}
    data = page.ClassificationDataModule(corpora=corpora, max_tokens=64, vocab_size=34, **layout)
    served = {}
    for batch in data.train_dataloader():
        real = batch.index >= 0
        texts = batch.source[~batch.source_mask].split(batch.source_lengths[real].tolist())
        labels = [data.target_vocab.tokens[i] for i in batch.target[real]]
        assert batch.num_tokens == len(labels) == (batch.target != -100).sum()
        examples = zip(map(data.source_vocab.decode, texts), labels, strict=True)
        served |= dict(zip(batch.index[real].tolist(), examples, strict=True))
    assert served == dict(enumerate(rows))


@pytest.mark.parametrize("layout", [{"pack": True}, {"max_shapes": 1}])
def test_tensors_that_no_field_declares_are_never_packed_or_filled(page, tmp_path, layout):
    write_pairs(tmp_path, "train", [("t\te\t0\te\ta|r|b", "x")])
    with pytest.raises(DataError, match=next(iter(layout))):
        next(iter(page.GraphDataModule(path=tmp_path, **layout).train_dataloader()))


def test_the_page_prints_what_it_says(page, capsys):
    exec(USE, vars(page))
    assert f"# {capsys.readouterr().out}" == USE.splitlines(keepends=True)[-1]


def test_graphs_are_budgeted_sharded_and_whole(page, tmp_path):
    graphs = [[(f"h{i} x", f"r {n}", f"t{n}") for n in range(i % 5)] for i in range(40)]
    lines = ["\t".join(["title", "a|b", "0 1", "A|B", *map("|".join, graph)]) for graph in graphs]
    write_pairs(tmp_path, "train", [(line, "text") for line in lines])
    served = []
    for rank in range(2):
        data = page.GraphDataModule(path=tmp_path, max_tokens=48, num_replicas=2, rank=rank)
        served += (batches := list(data.train_dataloader()))
        for batch in batches:
            assert batch.ends.numel() <= 48
            assert batch.lists_text["outputs"] == [["A", "B"]] * len(batch.index)
            for index, ends, relations in zip(
                batch.index, batch.ends, batch.relations, strict=True
            ):
                words = list(map(data.vocabs["ends"].decode, ends))
                names = [data.vocabs["relations"].decode([relation]) for relation in relations]
                triples = zip(words[::2], filter(None, names), words[1::2], strict=False)
                assert list(triples) == graphs[index]
    assert sorted(flat(indices(served))) == list(range(40))


def test_a_bad_triple_is_named(page, tmp_path):
    write_pairs(tmp_path, "train", [("t\te\t0\te\ta|r|b", "x"), ("t\te\t0\te\ta|b", "x")])
    with pytest.raises(DataError, match=r"train\.src, line 2"):
        page.GraphDataModule(path=tmp_path).setup("fit")
