"""Weights and numbers are fields like any other, checked against plain Python."""

import json
import random
from dataclasses import dataclass

import pytest
import torch

import lit_batching as lb
from tests.support import Probe, random_pairs, trainer, write_lines


@dataclass(kw_only=True)
class RatedBatch(lb.PairBatch):
    rating: torch.Tensor | None = None


class Rated(lb.TextDataModule):
    BATCH = RatedBatch

    def table_columns(self):
        return {name: name for name in ("source", "target", "weight", "rating")}

    def fields(self, corpus):
        target = lb.TargetField("target", weights="weight")
        return [lb.SequenceField("source"), target, lb.NumberField("rating", loss=False)]


def rows_and_file(folder, per_token):
    rng, rows = random.Random(0), []
    for source, target in random_pairs(60):
        weights = [rng.choice([0, 0.25, 1]) for _ in target.split()]
        weight = weights if per_token else weights[0]
        rows.append({"source": source, "target": target, "weight": weight, "rating": rng.random()})
    return rows, write_lines(folder / "rows.jsonl", map(json.dumps, rows))


@pytest.mark.parametrize("per_token", [False, True])
@pytest.mark.parametrize(
    "layout",
    [{}, {"pack": True}, {"max_shapes": 2}, {"max_length": 4, "overlong": "truncate"}],
    ids=str,
)
def test_weights_follow_their_targets_and_num_tokens_follows_them(tmp_path, per_token, layout):
    rows, file = rows_and_file(tmp_path, per_token)
    wanted = {}
    for index, row in enumerate(rows):
        weights = row["weight"] if per_token else [row["weight"]] * len(row["target"].split())
        weights = weights[: layout.get("max_length", 99) - 1]
        if sum(weights):
            wanted[index] = [*weights, weights[-1]], pytest.approx(row["rating"])
    served = {}
    for batch in Rated(train=file, max_tokens=64, **layout).train_dataloader():
        assert batch.target_weights.shape == batch.target_out.shape
        assert batch.num_tokens == batch.target_weights.sum()
        assert batch.loss_scale == 1 / batch.num_tokens
        weights = batch.target_weights[~batch.target_mask].split(batch.target_lengths.tolist())
        for index, own, rating in zip(batch.index.tolist(), weights, batch.rating, strict=True):
            served[index] = own.tolist(), float(rating)
    served.pop(-1, None)
    assert served == wanted


def test_a_weighted_mean_is_logged_exactly(tmp_path):
    class Mean(Probe):
        def validation_step(self, batch, batch_idx):
            total = (batch.target_weights * batch.rating[:, None]).sum()
            lb.log_mean(self, "mean", total, batch.num_tokens)

    rows, file = rows_and_file(tmp_path, per_token=False)
    data = Rated(train=file, val=file, max_tokens=24)
    weights = [row["weight"] * (len(row["target"].split()) + 1) for row in rows]
    mean = sum(w * row["rating"] for w, row in zip(weights, rows, strict=True)) / sum(weights)
    assert trainer().validate(Mean(), data, verbose=False) == [{"mean": pytest.approx(mean)}]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("1,high", "the rating is 'high'"),
        ("1,1e99", "the rating is '1e99'"),
        ("1,", "the rating is ''"),
        ("1,2 3", "the rating is several numbers"),
        ("-1,2", "the weight must be one number from 0 up"),
        ("1 1 1,2", "or one for each of its 2 tokens"),
    ],
)
def test_a_bad_number_is_named_with_its_line(tmp_path, cells, message):
    file = write_lines(
        tmp_path / "a.csv", ["source,target,weight,rating", "a,b,1,1", f"a,b c,{cells}"]
    )
    with pytest.raises(lb.DataError, match=rf"a\.csv, line 3: .*{message}"):
        Rated(train=file).setup("fit")


def test_a_field_that_names_no_column_or_attribute_is_refused(tmp_path):
    class Misspelt(Rated):
        def fields(self, corpus):
            return [lb.SequenceField("source"), lb.TargetField("target", weights="wieght")]

    class Unlisted(Rated):
        BATCH = lb.PairBatch

    _, file = rows_and_file(tmp_path, per_token=False)
    for task, message in (Misspelt, "reads 'wieght'"), (Unlisted, "'rating'. Give BATCH"):
        with pytest.raises(lb.DataError, match=message):
            next(iter(task(train=file).train_dataloader()))
