"""Two real ranks with unequal shares to evaluate: sharded, split by tensors, or replicated."""

import json

import pytest
import torch

from tests.datamodules import sharded_job
from tests.support import python, write_corpus

pytestmark = pytest.mark.xdist_group("uneven")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("uneven")
    write_corpus(root / "data", train=16, valid=3, test=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LIT_BATCHING_CACHE", str(root / "cache"))
        sharded_job.run(root, "alone", 1)
        python("-m", sharded_job.__name__, root)
    return root


def ranks(root, name):
    return [json.loads(file.read_text()) for file in sorted((root / name).glob("rank*.json"))]


@pytest.mark.parametrize("name", ["fsdp", "fsdp-resumed", "tensor", "ddp", "ddp-sync"])
def test_scores_and_predictions_are_those_of_one_device(root, name):
    [alone], both = ranks(root, "alone"), ranks(root, name)
    copies = 2 if name == "tensor" else 1  # each rank of a replica adds to a sum over all ranks
    assert len(both) == 2
    for rank in both:
        for split in ("val", "test"):
            sums = {key: alone[split][key] * copies for key in ("count", "rows")}
            assert rank[split] == pytest.approx(alone[split] | sums, rel=1e-4)
        assert rank["texts"] == alone["texts"]
    assert sum(rank["returned"] for rank in both) == 3 * copies
    ours, theirs = ((root / run / "predictions.txt").read_text() for run in (name, "alone"))
    assert ours == theirs


def test_a_sharded_run_resumes_at_the_start_of_its_update(root):
    assert [rank["steps"] for rank in ranks(root, "fsdp-resumed")] == [24 - 10] * 2


@pytest.mark.parametrize("rank", range(2))
def test_sigterm_to_any_rank_stops_all_after_the_same_step(root, rank):
    assert ranks(root, f"signal-{rank}") == [3, 3]
    assert torch.load(root / f"signal-{rank}/saved.ckpt", weights_only=True)["global_step"] == 3
