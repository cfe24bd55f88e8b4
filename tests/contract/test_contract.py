"""What every DataModule promises."""

import pickle
from dataclasses import fields, is_dataclass
from itertools import islice

import pytest
import torch

from tests.contract.cases import all_cases
from tests.support import Probe, SaveEverywhere, flat, indices, trainer

FILLER = -1


@pytest.fixture(params=all_cases(), ids=lambda case: case.name)
def case(request, tmp_path):
    request.param.write(tmp_path)
    return request.param


@pytest.fixture
def make(case, tmp_path):
    return lambda **options: case.make(tmp_path, **{"max_tokens": case.max_tokens, **options})


def examples(batches):
    return sorted(i for i in flat(indices(batches)) if i != FILLER)


@pytest.mark.parametrize(
    ("case", "order"),
    [pytest.param(c, order, id=f"{c.name}-{order}") for c in all_cases() for order in c.orders],
    indirect=["case"],
)
def test_every_epoch_serves_each_example_once_within_the_budget(case, make, order):
    loader, epochs = make(order=order).train_dataloader(), []
    for epoch in range(2):
        loader.set_epoch(epoch)
        batches = list(loader)
        assert len(batches) == len(loader)
        assert examples(batches) == sorted(case.index["train"])
        assert max(map(case.cells, batches)) <= case.max_tokens
        assert [batch.num_tokens for batch in batches] == list(map(case.targets, batches))
        epochs.append(indices(batches))
    assert (epochs[0] == epochs[1]) == (order == "file")


@pytest.mark.parametrize("split", ["train", "val", "test"])
def test_ranks_share_the_examples_between_them(case, make, split):
    modules = [make(num_replicas=3, rank=rank) for rank in range(3)]
    served = [list(getattr(data, f"{split}_dataloader")()) for data in modules]
    assert examples(flat(served)) == sorted(case.index[split])
    assert len(set(map(len, served))) == 1 or split != "train"


def test_loss_scale_is_the_mean_over_the_whole_update(make):
    options = {"num_replicas": 2, "accumulate_grad_batches": 2}
    first, second = (list(make(rank=rank, **options).train_dataloader()) for rank in range(2))
    for step in range(0, len(first), 2):
        update = first[step : step + 2] + second[step : step + 2]
        total = sum(batch.num_tokens for batch in update)
        assert [batch.loss_scale for batch in update] == pytest.approx([2 / total] * 4)


def test_prediction_follows_the_input(make):
    served = flat(indices(make().predict_dataloader()))
    assert served and served == sorted(served)


def test_a_loader_resumes_from_its_state(make):
    loader = make().train_dataloader()
    loader.set_epoch(3)
    whole = indices(loader)
    for done in (1, len(whole) // 2, len(whole)):
        list(islice(loader, done))
        resumed = make().train_dataloader()
        resumed.load_state_dict(loader.state_dict())
        assert indices(resumed) == whole[done:]


def test_a_stock_trainer_resumes_exactly(make, tmp_path):
    unbroken, saver = Probe(), SaveEverywhere(tmp_path, hooks=["batch"])
    trainer(max_epochs=2, callbacks=[saver]).fit(unbroken, datamodule=make())
    path, steps = saver.saved[len(saver.saved) // 4]
    resumed = Probe()
    trainer(max_epochs=2).fit(resumed, datamodule=make(), ckpt_path=path, weights_only=True)
    assert resumed.seen == unbroken.seen[steps:]
    assert torch.equal(resumed.weight, unbroken.weight)


def test_an_automatic_budget_fits_in_memory_and_drops_nothing(case, make):
    memory = 4 * case.max_tokens

    class Limited(Probe):
        def summed_loss(self, batch):
            if case.cells(batch) > memory:
                raise torch.OutOfMemoryError
            return super().summed_loss(batch)

    trainer(max_epochs=2).fit(model := Limited(), datamodule=(data := make(max_tokens="auto")))
    last_epoch = flat(rows for epoch, rows in model.seen if epoch == 1)
    assert set(last_epoch) - {FILLER} == set(case.index["train"])
    assert data.feed.budget > 0.7 * memory


def test_a_pickled_copy_is_small_and_serves_the_same(make):
    data = make()
    data.setup()
    served = indices(data.train_dataloader())
    pickled = pickle.dumps(data)
    assert len(pickled) < 100_000
    assert indices(pickle.loads(pickled).train_dataloader()) == served


def tensors(value, name=""):
    if isinstance(value, torch.Tensor):
        yield name, value
    elif is_dataclass(value):
        for field in fields(value):
            yield from tensors(getattr(value, field.name), field.name)
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors(item, name)


def test_a_batch_moves_whole_except_for_its_lengths(make):
    batch = next(iter(make().train_dataloader()))
    moved = batch.to("meta")
    for name, tensor in tensors(moved):
        assert tensor.is_meta != name.endswith("_lengths"), name
    assert not any(tensor.is_meta for _, tensor in tensors(batch))
    assert (moved.num_tokens, moved.loss_scale) == (batch.num_tokens, batch.loss_scale)
