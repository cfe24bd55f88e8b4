"""The task in docs/your-own-task.md works as that page says."""

import re
from types import SimpleNamespace

import pytest

from lit_batching import DataError
from tests.support import ROOT, flat, indices, write_pairs

PAGE = (ROOT / "docs/your-own-task.md").read_text(encoding="utf-8")
TASK, USE = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def page():
    exec(TASK, names := {"__name__": __name__})
    return SimpleNamespace(**names)


def test_the_task_is_short_and_uses_public_names_alone():
    assert len(TASK.splitlines()) <= 60
    assert not re.search(r"\b_\w", TASK)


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
