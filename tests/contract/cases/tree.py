from functools import partial

from lit_batching import TreeDataModule
from tests.contract.cases import Case
from tests.trees import write_treebank


def case(name, aligned, **own):
    return Case(
        name=name,
        write=partial(write_treebank, aligned=aligned),
        make=lambda folder, **options: TreeDataModule(path=folder, **own, **options),
        index={"train": range(120), "val": range(23), "test": range(17)},
        cells=lambda batch: max(len(batch.labels), batch.source.numel() if aligned else 0),
        targets=lambda batch: len(batch.labels),
    )


CASES = [case("tree", False), case("tree-aligned", True, parent_k=True)]
