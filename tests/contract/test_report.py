"""A report's numbers are those of the batches that the loaders serve, for every DataModule."""

from collections import Counter
from math import prod
from statistics import mean, median_low

import pytest

from lit_batching import DataBatch, ExtractiveBatch, TextBatch, TreeBatch
from tests.contract.cases import all_cases
from tests.support import flat

CASES = {case.name: case for case in all_cases() if case.name != "seq2seq-budgets"}
FIXED_SHAPES = ["seq2seq", "seq2seq-packed", "lm-packed", "inflection-fixed-copy", "mixture"]


def tensors(batch):
    """The shape of each token tensor, and its cells that are not padding."""
    if isinstance(batch, DataBatch):
        return [(list(ids.shape), int(ids.count_nonzero())) for ids in batch.data.values()]
    if type(batch) is TextBatch:
        sides = ([len(t.split()) for t in s] for s in (batch.source_text, batch.target_text))
        return [([len(words), max(words)], sum(words)) for words in sides]
    masks = [getattr(batch, "source_mask", None)]
    if isinstance(batch, TreeBatch):
        masks.append(batch.labels < 0)
    elif not isinstance(batch, ExtractiveBatch):
        masks.append(batch.target_mask)
    return [(list(mask.shape), int((~mask).sum())) for mask in masks if mask is not None]


def cells(batch):
    return sum(prod(shape) for shape, _ in tensors(batch))


def spread(values):
    return {"min": min(values), "mean": pytest.approx(mean(values)), "max": max(values)}


def served(make, split, ranks, epoch):
    by_rank = []
    for rank in range(ranks):
        loader = getattr(make(num_replicas=ranks, rank=rank), f"{split}_dataloader")()
        loader.set_epoch(epoch)
        by_rank.append(list(loader))
    return by_rank


def check_batches(numbers, by_rank, budget):
    batches = flat(by_rank)
    assert (numbers["steps"], numbers["batches"]) == (max(map(len, by_rank)), len(batches))
    assert numbers["served"] == sum(int((batch.index >= 0).sum()) for batch in batches)
    assert numbers["rows"] == spread([len(batch.index) for batch in batches])
    assert numbers["num_tokens"] == sum(batch.num_tokens for batch in batches)

    found = list(map(tensors, batches))
    for reported, column in zip(numbers["tensors"].values(), zip(*found, strict=True), strict=True):
        assert reported["tokens"] == sum(tokens for _, tokens in column)
        assert reported["cells"] == sum(prod(shape) for shape, _ in column)
    real = sum(tokens for _, tokens in flat(found))
    assert numbers["padding"] == pytest.approx(1 - real / sum(map(cells, batches)))
    shapes = {repr((len(b.index), [shape for shape, _ in tensors(b)])) for b in batches}
    assert numbers["shapes"] == len(shapes)
    # What fills a pack is its tokens.
    used = [[n if len(shape) == 1 else prod(shape) for shape, n in batch] for batch in found]
    assert numbers["fill"] == pytest.approx(mean(map(max, used)) / budget)

    heaviest = numbers["heaviest"]
    batch = by_rank[heaviest["rank"]][heaviest["step"]]
    assert heaviest["cells"] == cells(batch) == max(map(cells, batches))
    assert heaviest["index"] == batch.index[batch.index >= 0].tolist()
    assert list(heaviest["shapes"].values()) == [shape for shape, _ in tensors(batch)]


def check_updates(numbers, by_rank, accumulation):
    starts = range(0, len(by_rank[0]), accumulation)
    updates = [[own[start : start + accumulation] for own in by_rank] for start in starts]
    assert numbers["updates"] == len(updates)
    assert numbers["tokens_per_update"] == spread(
        [sum(batch.num_tokens for batch in flat(update)) for update in updates]
    )
    assert numbers["cells_by_rank"] == [sum(map(cells, own)) for own in by_rank]
    slowest = sum(max(sum(map(cells, own)) for own in update) for update in updates)
    assert numbers["waiting"] == pytest.approx(1 - mean(numbers["cells_by_rank"]) / slowest)


def check(case, folder, ranks, accumulation, epoch, splits=("train",), **options):
    def make(**own):
        return case.make(folder, max_tokens=case.max_tokens, **options, **own)

    def placed(**own):
        return make(accumulate_grad_batches=accumulation, **own)

    case.write(folder)
    report = make().report(devices=ranks, accumulate_grad_batches=accumulation, epoch=epoch)
    for split in splits:
        by_rank = served(placed, split, ranks, epoch)
        check_batches(report[split], by_rank, case.max_tokens)
        if split == "train":
            check_updates(report[split], by_rank, accumulation)
    return report


@pytest.mark.parametrize("name", CASES)
def test_the_numbers_are_those_of_a_real_epoch(name, tmp_path):
    report = check(CASES[name], tmp_path, 3, 2, epoch=1, splits=("train", "val", "test"))
    report.save(tmp_path / "report.json")
    assert f"{report['train']['padding']:.1%}" in str(report)


@pytest.mark.parametrize("name", FIXED_SHAPES)
def test_the_filler_of_fixed_shapes_counts_as_padding(name, tmp_path):
    assert check(CASES[name], tmp_path, 2, 1, epoch=0, max_shapes=3)["train"]["shapes"] <= 3


@pytest.mark.parametrize("name", ["seq2seq", "extractive", "textgen-dialogue", "lm", "tree"])
@pytest.mark.parametrize(
    "options",
    [
        {"order": "file", "batch_size": 5},
        {"order": "random", "drop_last": True},
        {"order": "pool", "max_length": 4, "overlong": "truncate"},
    ],
    ids=lambda options: options["order"],
)
def test_other_options_change_the_numbers_as_they_change_the_epoch(name, options, tmp_path):
    if options["order"] not in CASES[name].orders:
        options = options | {"order": "tight"}
    train = check(CASES[name], tmp_path, 2, 2, epoch=2, **options)["train"]
    dropped = sum(cited["count"] for cited in train["dropped"].values())
    assert train["read"] == dropped + train["unserved"] + train["served"]
    assert bool(train["truncated"]) == ("max_length" in options)


@pytest.mark.parametrize("name", ["seq2seq", "inflection-fixed-copy", "textgen-sentences"])
def test_lengths_leave_out_padding_that_a_size_includes(name, tmp_path):
    CASES[name].write(tmp_path)
    data = CASES[name].make(tmp_path)
    lengths = flat((~b.source_mask).flatten(1).sum(1).tolist() for b in data.train_dataloader())
    reported = next(iter(data.report()["train"]["tensors"].values()))["lengths"]
    assert reported.pop("median") == median_low(lengths)
    assert reported.pop("p99") == sorted(lengths)[-(-99 * len(lengths) // 100) - 1]
    assert reported == spread(lengths)


@pytest.mark.parametrize("epoch", [0, 1])
def test_a_mixture_reports_what_the_epoch_draws_from_each_corpus(epoch, tmp_path):
    case = CASES["mixture"]
    train = check(case, tmp_path, 1, 1, epoch, epoch_size=60)["train"]
    data = case.make(tmp_path, max_tokens=case.max_tokens, epoch_size=60)
    loader = data.train_dataloader()
    loader.set_epoch(epoch)
    drawn = Counter(data.corpus_names[i] for batch in loader for i in batch.corpus)
    assert train["corpora"] == drawn
    assert train["unserved"] == 100 - len(set(flat(batch.index.tolist() for batch in loader)))
