from lit_batching import Seq2SeqDataModule
from tests.contract.cases import Case
from tests.support import write_corpus


def case(name, budget=lambda cells: cells, **own):
    def make(folder, max_tokens=4096, **options):
        return Seq2SeqDataModule(path=folder, max_tokens=budget(max_tokens), **own | options)

    return Case(
        name=name,
        write=write_corpus,
        make=make,
        index={"train": range(120), "val": range(23), "test": range(17)},
        cells=lambda batch: max(batch.source.numel(), batch.target_out.numel()),
        targets=lambda batch: int((~batch.target_mask).sum()),
        shapes="max_shapes" in own,
    )


def by_side(cells):
    return cells if cells == "auto" else {"source": cells, "target": cells - 16}


CASES = [
    case("seq2seq"),
    case("seq2seq-copy", copy=True, vocab_size=20),
    case("seq2seq-packed", pack=True),
    case("seq2seq-shapes", max_shapes=3),
    case("seq2seq-packed-shape", pack=True, max_shapes=1),
    case("seq2seq-budgets", by_side, max_attention=500),
]
