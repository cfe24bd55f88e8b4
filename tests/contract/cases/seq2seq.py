from lit_batching import Seq2SeqDataModule
from tests.contract.cases import Case
from tests.support import write_corpus


def case(name, **own):
    return Case(
        name=name,
        write=write_corpus,
        make=lambda folder, **options: Seq2SeqDataModule(path=folder, **own, **options),
        index={"train": range(120), "val": range(23), "test": range(17)},
        cells=lambda batch: max(batch.source.numel(), batch.target_out.numel()),
        targets=lambda batch: int((~batch.target_mask).sum()),
    )


CASES = [
    case("seq2seq"),
    case("seq2seq-copy", copy=True, vocab_size=20),
    case("seq2seq-packed", pack=True),
]
