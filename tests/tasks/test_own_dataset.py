"""TokenBudgetDataModule and TokenBudgetSampler, beyond the contract."""

import json
import multiprocessing
import pickle
import random
from itertools import islice

import datasets
import numpy as np
import pytest
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

from lit_batching import DataError, TokenBudgetDataModule, TokenBudgetSampler
from tests.support import Probe, SaveEverywhere, flat, indices, python, trainer

LENGTHS = np.random.default_rng(0).integers(1, 30, 90)
ROWS = [{"ids": [3] * n, "labels": [4] * (n // 2), "n": n} for n in LENGTHS.tolist()]


def draw():
    return random.random(), np.random.rand(), torch.rand(()).item()  # noqa: NPY002


def seed_everything(seed):
    random.seed(seed), np.random.seed(seed), torch.manual_seed(seed)  # noqa: NPY002


class Noisy:
    def __init__(self):
        self.read = []

    def __len__(self):
        return len(LENGTHS)

    def __getitem__(self, number):
        self.read.append(number)
        return {"n": LENGTHS[number], "noise": draw()}


def module(train=ROWS, sizes=LENGTHS, **options):
    return TokenBudgetDataModule(
        train=train, sizes=sizes, **{"collate_fn": list, "max_tokens": 100, **options}
    )


def noise(data, epoch=0):
    loader = data.train_dataloader()
    loader.set_epoch(epoch)
    return {i: e["noise"] for b in loader for i, e in zip(b.index.tolist(), b.data, strict=True)}


def test_audio_is_budgeted_by_frames_and_averaged_by_labels():
    clips = [(torch.randn(40 * n, 8), torch.arange(n)) for n in LENGTHS.tolist()]
    data = module(
        clips,
        lambda clip: {"frames": clip[0], "labels": len(clip[1])},
        collate_fn=lambda clips: pad_sequence([frames for frames, _ in clips], batch_first=True),
        loss_size="labels",
        max_tokens=4000,
    )
    batches = list(data.train_dataloader())
    assert sorted(flat(indices(batches))) == list(range(len(clips)))
    for batch in batches:
        assert batch.data.shape[0] * batch.data.shape[1] <= 4000
        assert batch.loss_scale == 1 / LENGTHS[batch.index.numpy()].sum()
        for padded, number in zip(batch.data, batch.index, strict=True):
            assert torch.equal(padded[: 40 * LENGTHS[number]], clips[number][0])


@pytest.mark.parametrize("hugging_face", [False, True])
@pytest.mark.parametrize(
    "sizes",
    ["ids", "n", ["ids"], lambda row: row["ids"], LENGTHS.tolist(), {"train": LENGTHS * 1.0}],
    ids=["lists", "numbers", "columns", "function", "list", "by-split"],
)
def test_every_way_to_give_sizes_makes_the_same_batches(sizes, hugging_face):
    backwards = datasets.Dataset.from_list(ROWS[::-1]).select(range(len(ROWS))[::-1])
    batches = list(module(backwards if hugging_face else ROWS, sizes).train_dataloader())
    assert indices(batches) == indices(module().train_dataloader())
    assert all(batch.data == [ROWS[i] for i in batch.index] for batch in batches)


def test_a_column_of_frames_has_its_rows_as_size():
    features = datasets.Features(frames=datasets.Array2D((None, 2), "float32"))
    frames = {"frames": [np.zeros((n, 2), np.float32) for n in LENGTHS]}
    data = module(datasets.Dataset.from_dict(frames, features), "frames")
    assert data.feed.supply.input("train").lengths["frames"].tolist() == LENGTHS.tolist()


def test_sizes_are_computed_once_and_with_a_key_once_for_all_runs():
    first, second, renamed = Noisy(), Noisy(), Noisy()
    for dataset, key in ((first, "v1"), (second, "v1"), (renamed, "v2")):
        data = module(dataset, lambda row: row["n"], sizes_key=key)
        data.prepare_data(), data.setup(), data.setup("fit")
        assert len(data.train_dataloader()) == len(module().train_dataloader())
    assert first.read == renamed.read == list(range(len(LENGTHS))) and not second.read


def test_randomness_depends_only_on_seed_epoch_and_example():
    expected = noise(module(Noisy()))
    assert len(set(flat(expected.values()))) == 3 * len(LENGTHS)
    seed_everything(7)
    for options in ({"max_tokens": 300}, {"num_workers": 2}, {"prefetch": 2}, {"order": "file"}):
        assert noise(module(Noisy(), **options)) == expected
    halves = [noise(module(Noisy(), num_replicas=2, rank=rank)) for rank in range(2)]
    assert halves[0] | halves[1] == expected
    for other in (noise(module(Noisy()), epoch=1), noise(module(Noisy(), seed=1))):
        assert not set(flat(other.values())) & set(flat(expected.values()))


def test_persistent_workers_serve_each_epoch_afresh_after_one_cut_short():
    data = module(Noisy(), num_workers=2, persistent_workers=True)
    next(iter(data.train_dataloader()))
    workers = set(multiprocessing.active_children())
    assert noise(data, epoch=1) == noise(module(Noisy()), epoch=1)
    assert len(workers) >= 2 and set(multiprocessing.active_children()) <= workers


def test_a_hugging_face_transform_is_seeded_by_example_too():
    dataset = datasets.Dataset.from_list(ROWS).with_transform(
        lambda rows: {"noise": [draw() for _ in rows["n"]]}
    )
    assert noise(module(dataset, "ids")) == noise(module(Noisy(), max_tokens=300))


@pytest.mark.parametrize("options", [{}, {"num_workers": 1}, {"prefetch": 2}], ids=str)
def test_reading_leaves_global_random_state_alone(options):
    seed_everything(3)
    during = [draw() for _ in module(Noisy(), "n", **options).train_dataloader()]
    seed_everything(3)
    assert during == [draw() for _ in during]


def test_a_resumed_run_draws_the_same_and_reads_nothing_skipped(tmp_path):
    class Recorder(Probe):
        def training_step(self, batch, batch_idx):
            self.seen.append(batch.data)
            return self.summed_loss(batch)

    def fit(dataset, checkpoint=None, **options):
        data = module(dataset, collate_fn=lambda rows: (rows, draw()))
        runner = trainer(max_epochs=2, limit_val_batches=0, **options)
        runner.fit(model := Recorder(), datamodule=data, ckpt_path=checkpoint)
        return model.seen

    unbroken = fit(Noisy(), callbacks=[saver := SaveEverywhere(tmp_path, ["batch"])])
    path, steps = saver.saved[-4]
    assert fit(dataset := Noisy(), path) == unbroken[steps:]
    assert len(dataset.read) == sum(len(rows) for rows, _ in unbroken[steps:])


def test_a_workers_error_reaches_the_loop_and_no_worker_outlives_it():
    with pytest.raises(ZeroDivisionError):
        list(module(collate_fn=lambda _: 1 / 0, num_workers=1).train_dataloader())
    before = set(multiprocessing.active_children())
    next(iter(module(num_workers=2).train_dataloader()))
    assert set(multiprocessing.active_children()) <= before


def test_prediction_needs_no_labels_and_keeps_the_overlong():
    unlabelled = [{"ids": [1] * n} for n in (500, 0, 3)]
    data = module(sizes=["ids", "labels"], loss_size="labels", predict=unlabelled)
    assert indices(data.predict_dataloader()) == [[0], [1, 2]]


def test_the_loss_may_be_a_mean_over_examples():
    batches = module(loss_size="examples").train_dataloader()
    assert all(batch.loss_scale == 1 / len(batch.data) for batch in batches)


def test_collated_objects_move_and_leave_the_original():
    class Own:
        def to(self, device):
            return f"on {device}"

    encoding = transformers.BatchEncoding({"ids": torch.ones(2)})
    batch = next(iter(module(collate_fn=lambda _: (encoding, Own(), "text")).train_dataloader()))
    moved, *rest = batch.to("meta").data
    assert moved.ids.is_meta and not encoding.ids.is_meta and rest == ["on meta", "text"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": LENGTHS[1:]}, r"shape \(89,\), but there are 90"),
        ({"val": ROWS[:5]}, "val split's size.*go by split"),
        ({"val": ROWS[:5], "sizes": {"train": LENGTHS}}, "nothing that the val split has"),
        ({"sizes": LENGTHS - 2}, "is -1 for example"),
        ({"sizes": LENGTHS + 0.5}, "whole number"),
        ({"sizes": "length"}, "Use one of: ids, labels, n"),
        ({"sizes": ["ids", "labels"]}, "set loss_size to ids, labels or examples"),
        ({"loss_size": "labels"}, "loss_size='labels' is unknown"),
        ({"train": [{"text": "a b"}], "sizes": "text"}, "tokenise first"),
        ({"train": datasets.Dataset.from_dict({"a": ["b"]}), "sizes": "a"}, "tokenise first"),
        ({"train": datasets.Dataset.from_dict({"a": [[1], None]}), "sizes": "a"}, "example 1"),
        ({"train": datasets.DatasetDict(), "sizes": "a"}, "map-style"),
        ({"train": [(1, 2)], "sizes": "ids"}, "no mapping"),
        ({"train": iter(ROWS)}, "map-style"),
        ({"train": [], "sizes": len}, "0 usable examples"),
        ({"overlong": "truncate"}, "Only your dataset"),
        ({"overlong": "error", "max_length": 28}, "the train dataset, example"),
        ({"max_shapes": 4}, "no fixed shape"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(DataError, match=message):
        module(**options).setup()


def sampler(**options):
    return TokenBudgetSampler(sizes=LENGTHS, **{"max_tokens": 100, **options})


@pytest.mark.parametrize("options", [{}, {"pack": True}, {"num_replicas": 3, "rank": 1}], ids=str)
def test_the_sampler_gives_a_data_loader_the_data_modules_batches(options):
    ours = module(**options).train_dataloader()
    plain = DataLoader(range(90), batch_sampler=sampler(**options), collate_fn=list, num_workers=1)
    assert len(plain) == len(ours)
    assert [list(plain), list(plain)] == [indices(ours), indices(ours)]


def test_the_sampler_resumes_and_pickles():
    first, second = sampler(), pickle.loads(pickle.dumps(sampler()))
    first.set_epoch(2)
    whole = list(first)
    list(islice(first, 5))
    second.load_state_dict(first.state_dict())
    assert list(second) == whole[5:]


def test_an_evaluation_sampler_loses_nothing():
    evaluation = sampler(max_tokens=20, training=False)
    assert sorted(flat(evaluation)) == list(range(90)) and list(evaluation) == list(evaluation)
    assert sorted(flat(sampler(max_tokens=20))) == np.flatnonzero(LENGTHS <= 20).tolist()
    with pytest.raises(DataError, match="as arrays"):
        TokenBudgetSampler(sizes="ids")


MASKED = [[-100] * 8 + [5, 5], [-100] * 4, [5, -100, 5, 5]]


@pytest.mark.parametrize(
    "dataset",
    [
        [{"labels": labels} for labels in MASKED],
        [{"labels": torch.tensor(labels)} for labels in MASKED],
        [{"labels": np.array(labels)} for labels in MASKED],
        [{"labels": [[n, n] for n in labels]} for labels in MASKED],
        [{"labels": torch.tensor([labels, labels]).T} for labels in MASKED],
        datasets.Dataset.from_dict({"labels": MASKED[::-1]}).select([2, 1, 0]),
        datasets.Dataset.from_dict({"labels": [[[n, n] for n in labels] for labels in MASKED]}),
    ],
    ids=["lists", "tensors", "arrays", "nested", "matrices", "arrow", "nested-arrow"],
)
@pytest.mark.parametrize(
    "options",
    [
        {"sizes": "labels"},
        {"sizes": {"n": [1, 1, 1], "y": "labels"}, "loss_size": "y", "sizes_key": "masked"},
        {"sizes": lambda row: {"n": 1, "labels": row["labels"]}, "loss_size": "labels"},
    ],
    ids=["only", "named", "function"],
)
def test_ignored_labels_are_no_loss_terms(dataset, options):
    data = module(dataset, val=dataset, batch_size=1, **options)
    for loader, terms in (data.train_dataloader(), {}), (data.val_dataloader(), {1: 0}):
        assert {b.index.item(): b.num_tokens for b in loader} == {0: 2, 2: 3} | terms
    assert data.feed.split("train").losses()[0].startswith("1 dropped, no loss term")
    assert max(sizes[0] for sizes in data.feed.supply.input("train").lengths.values()) == 10


def test_a_size_that_holds_no_labels_counts_every_entry():
    [batch] = module([{"audio": np.array([3, -100, 7], np.int16)}], "audio").train_dataloader()
    assert batch.num_tokens == 3


def test_an_epoch_that_began_with_examples_of_no_loss_ends_with_them():
    sizes = ["ids", "labels"]
    first = module(sizes=sizes, loss_size="examples").train_dataloader()  # as version 1 served
    seen = flat(indices(islice(first, 3)))
    loader = module(sizes=sizes, loss_size="labels").train_dataloader()
    assert loader.split.count < len(ROWS)
    loader.load_state_dict(first.state_dict())
    assert sorted(seen + flat(indices(loader))) == list(range(len(ROWS)))


class Plain(Probe):
    def training_step(self, batch, batch_idx):
        self.seen.append((self.current_epoch, batch))
        return self.weight.sum()

    def predict_step(self, batch):
        return batch


def test_a_trainer_sets_the_samplers_epoch_and_predicts_with_it(tmp_path):
    def loader(**options):
        return DataLoader(range(90), batch_sampler=sampler(**options), collate_fn=list)

    trainer(max_epochs=2).fit(unbroken := Plain(), loader())
    (runner := trainer(max_epochs=1)).fit(Plain(), loader())
    runner.save_checkpoint(tmp_path / "a.ckpt", weights_only=False)
    trainer(max_epochs=2).fit(resumed := Plain(), loader(), ckpt_path=tmp_path / "a.ckpt")
    assert resumed.seen == [step for step in unbroken.seen if step[0] == 1]
    with pytest.warns(UserWarning, match="custom batch sampler"):
        assert sorted(flat(runner.predict(resumed, loader(training=False)))) == list(range(90))


def test_a_sampler_on_two_processes_is_never_sharded_twice(tmp_path):
    python("-m", "tests.tasks.sampler_job", tmp_path, timeout=200)
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    for found in ranks:
        assert "out of accelerator.prepare" in found["refused"]["accelerate"]
        assert "use_distributed_sampler=False" in found["refused"]["fabric"]
        assert "use_distributed_sampler=False" in found["refused"]["trainer"]
    for way in ("accelerate", "fabric", "trainer"):
        epochs = list(zip(*(found["served"][way] for found in ranks), strict=True))
        assert len(epochs) == 2 and epochs[0] != epochs[1]
        for first, second in epochs:
            assert len(first) == len(second) and sorted(flat(first + second)) == list(range(96))
