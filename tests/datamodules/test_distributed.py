"""Real processes on gloo. Starting them is slow, so each launch runs several jobs."""

import json
import socket
import subprocess
import sys

import pytest
import torch

from lit_batching import Seq2SeqDataModule
from tests.datamodules import distributed_job
from tests.support import ROOT, flat, python, random_pairs, write_corpus, write_lines, write_pairs

JOB = distributed_job.__name__
ALL_STAGES = ["fit", "test", "predict"]
TRAIN, VALID = 120, 23
INPUT = ["w1 w2", "", "w3 " * 40, "w4", "", "w5 w6 w7", "w8", ""]


class Lab:
    def __init__(self, root):
        self.root = root
        write_corpus(root / "data", TRAIN, VALID)
        self.data = {
            "path": str(root / "data"),
            "predict": str(write_lines(root / "input.txt", INPUT)),
            "predict_order": "tight",
            "max_tokens": 64,
            "cache_dir": str(root / "cache"),
        }

    def job(self, name, devices=1, accumulation=1, strategy="ddp", data=None, options=None, **more):
        options = {"max_epochs": 2, "devices": devices, "strategy": strategy, **(options or {})}
        options["accumulate_grad_batches"] = accumulation
        data = {**self.data, **(data or {})}
        return {"folder": str(self.root / name), "data": data, "options": options, **more}

    def spec(self, *jobs):
        path = self.root / f"{len(list(self.root.glob('*.json')))}.json"
        path.write_text(json.dumps(jobs))
        return path

    def launch(self, *jobs):
        python("-m", JOB, self.spec(*jobs))

    def ranks(self, name):
        return [json.loads(file.read_text()) for file in sorted((self.root / name).glob("rank*"))]

    def served(self, name, epoch):
        """Each rank's batches."""
        return [[rows for e, rows in rank["seen"] if e == epoch] for rank in self.ranks(name)]

    def updates(self, name, accumulation):
        steps = list(
            zip(*([rows for _, rows in rank["seen"]] for rank in self.ranks(name)), strict=True)
        )
        return [
            sorted(flat(flat(steps[i : i + accumulation])))
            for i in range(0, len(steps), accumulation)
        ]

    def weights(self, name):
        return torch.tensor(self.ranks(name)[0]["weights"], dtype=torch.float64)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("lab"))
    job, root = lab.job, lab.root
    write_pairs(root / "edited", "train", random_pairs(TRAIN, seed=5))
    write_pairs(root / "tiny", "train", random_pairs(1))
    one_line = {"predict": str(write_lines(root / "one.txt", ["w1"]))}
    distributed_job.run(**job("1x4", 1, 4, "auto", stages=ALL_STAGES))
    distributed_job.run(**job("1x1", strategy="auto"))
    lab.launch(
        job("2x2", 2, 2, stages=ALL_STAGES, save=True),
        job("2x2-resumed", 2, 2, checkpoint=str(root / "2x2/batch-5.ckpt")),
        job("short-window", 2, 2, options={"limit_train_batches": 3}),
        job("other-budget", 2, rank_1={"max_tokens": 32}),
        job("other-data", 2, rank_1={"train": str(root / "edited/train")}),
        job("no-file", 2, rank_1={"train": str(root / "absent")}),
        job("too-few", 2, data={"train": str(root / "tiny/train")}),
        job("tensor-parallel", 2, strategy="one-replica"),
        {**job("fabric", stages=["fabric"]), "options": {"devices": 2, "strategy": "ddp"}},
    )
    lab.launch(
        job("4x1", 4, 1, "ddp_fork", stages=ALL_STAGES),
        job("2x2-as-4x1", 4, 1, "ddp_fork", checkpoint=str(root / "2x2/batch-4.ckpt")),
        job("2x2-as-3x1", 3, 1, "ddp_fork", checkpoint=str(root / "2x2/batch-4.ckpt")),
        job(
            "3-ranks",
            3,
            1,
            "ddp_fork",
            stages=ALL_STAGES[1:],
            checkpoint=str(root / "2x2/batch-4.ckpt"),
        ),
        job("one-line", 3, 1, "ddp_fork", data=one_line, stages=["predict"]),
        job("spawn", 2, 2, "ddp_spawn"),
    )
    distributed_job.run(
        **job(
            "1-rank",
            strategy="auto",
            stages=ALL_STAGES[1:],
            checkpoint=str(root / "2x2/batch-4.ckpt"),
        )
    )
    return lab


pytestmark = [pytest.mark.xdist_group("lab"), pytest.mark.timeout(400)]


@pytest.mark.parametrize(("name", "ranks"), [("2x2", 2), ("4x1", 4), ("spawn", 2)])
def test_ranks_take_equal_steps_over_disjoint_examples(lab, name, ranks):
    for epoch in range(2):
        served = lab.served(name, epoch)
        assert len(served) == ranks and len(set(map(len, served))) == 1
        assert sorted(flat(flat(served))) == list(range(TRAIN))


@pytest.mark.parametrize(("name", "accumulation"), [("2x2", 2), ("4x1", 1), ("spawn", 2)])
def test_any_split_of_ranks_and_accumulation_reaches_the_same_weights(lab, name, accumulation):
    assert lab.updates(name, accumulation) == lab.updates("1x4", 4)
    torch.testing.assert_close(lab.weights(name), lab.weights("1x4"), rtol=0, atol=1e-9)


def test_each_update_is_the_per_token_mean_of_its_examples_in_a_short_window_too(lab):
    model = distributed_job.Recorder(str(lab.root))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3, momentum=0.5)
    data = Seq2SeqDataModule(**{**lab.data, "max_tokens": None, "batch_size": 1, "order": "file"})
    singles = list(data.train_dataloader())
    for epoch in range(2):
        first, second = lab.served("short-window", epoch)
        for window in (slice(2), slice(2, 3)):
            update = [singles[row] for row in flat(first[window] + second[window])]
            optimizer.zero_grad()
            (sum(map(model.summed_loss, update)) / sum(one.num_tokens for one in update)).backward()
            optimizer.step()
    expected = torch.nn.utils.parameters_to_vector(model.parameters())
    torch.testing.assert_close(lab.weights("short-window"), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(("name", "alone"), [("2x2", "1x4"), ("4x1", "1x4"), ("3-ranks", "1-rank")])
def test_scores_and_predictions_do_not_depend_on_the_rank_count(lab, name, alone):
    [expected] = lab.ranks(alone)
    for rank in lab.ranks(name):
        assert rank["test/loss"] == pytest.approx(expected["test/loss"], rel=1e-6)
        assert rank["test/bleu"] == expected["test/bleu"]
    ours, theirs = ((lab.root / run / "predictions.txt").read_text() for run in (name, alone))
    assert ours == theirs and ours.count("\n") == len(INPUT)


@pytest.mark.parametrize("name", ["1x4", "2x2", "4x1", "2x2-as-3x1"])
def test_log_mean_counts_each_example_once(lab, name):
    means = [mean for rank in lab.ranks(name) for _, mean in rank["validations"]]
    assert means == pytest.approx([(VALID - 1) / 2] * 2 * len(lab.ranks(name)), rel=1e-6)


def test_prediction_survives_fewer_lines_than_ranks(lab):
    assert [rank["finished"] for rank in lab.ranks("one-line")] == ["predict"] * 3
    assert (lab.root / "one-line/predictions.txt").read_text().count("\n") == 1


def test_a_checkpoint_inside_a_window_resumes_at_its_start(lab):
    for whole, resumed in zip(lab.ranks("2x2"), lab.ranks("2x2-resumed"), strict=True):
        assert resumed["seen"] == whole["seen"][4:] and resumed["weights"] == whole["weights"]


def test_the_same_update_size_on_other_ranks_resumes_to_the_same_weights(lab):
    torch.testing.assert_close(lab.weights("2x2-as-4x1"), lab.weights("2x2"), rtol=0, atol=1e-9)


def test_another_rank_count_finishes_the_epoch_with_the_unseen_and_validates(lab):
    seen, rest = [steps[:4] for steps in lab.served("2x2", 0)], lab.served("2x2-as-3x1", 0)
    assert sorted(flat(flat(seen + rest))) == list(range(TRAIN))
    assert {rank["validations"][0][0] for rank in lab.ranks("2x2-as-3x1")} == {len(rest[0])}
    assert sorted(flat(flat(lab.served("2x2-as-3x1", 1)))) == list(range(TRAIN))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("other-budget", "Ranks disagree on max_tokens: rank 0 has 64 and rank 1 has 32"),
        ("other-data", "Ranks disagree on the train data"),
        ("no-file", "absent"),
        ("too-few", "1 usable examples, too few for 2"),
    ],
)
def test_a_problem_on_any_rank_is_one_error_on_every_rank(lab, name, message):
    assert [message in rank["error"] for rank in lab.ranks(name)] == [True, True]


def test_fabric_ranks_share_the_examples(lab):
    first, second = (rank["seen"] for rank in lab.ranks("fabric"))
    assert len(first) == len(second) and sorted(flat(first + second)) == list(range(TRAIN))


def test_two_nodes_with_separate_caches_under_torchrun(lab):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    nodes = []
    for node in range(2):
        cache = {"cache_dir": str(lab.root / f"cache-of-node{node}")}
        spec = lab.spec(lab.job("nodes", 1, 2, data=cache, options={"num_nodes": 2}))
        where = [
            "--nnodes=2",
            f"--node-rank={node}",
            "--master-addr=127.0.0.1",
            f"--master-port={port}",
        ]
        nodes.append(
            subprocess.Popen(
                [sys.executable, "-m", "torch.distributed.run", *where, "-m", JOB, spec], cwd=ROOT
            )
        )
    try:
        assert [node.wait(200) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()
    assert all(list((lab.root / f"cache-of-node{node}").glob("*.entry")) for node in range(2))
    assert lab.updates("nodes", 2) == lab.updates("2x2", 2)


def test_the_rank_is_the_data_parallel_one(lab):
    """Two ranks that hold halves of one model are one replica, and both see every batch."""
    assert lab.served("tensor-parallel", 0) == [lab.served("1x1", 0)[0]] * 2
