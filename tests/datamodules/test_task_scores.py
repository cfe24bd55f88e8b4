"""Any model that hands in its text gets the task's scores, against all of the task's references."""

import unicodedata

import pytest

import lit_batching as lb
from tests.contract.cases import all_cases
from tests.support import Probe, trainer, write_pairs

CASES = {case.name: case for case in all_cases()}
LONG = "one two three four five"


class Says(Probe):
    def __init__(self, say):
        super().__init__()
        self.say = say

    def test_step(self, batch, batch_idx):
        lb.score(self, batch, self.say(batch))

    validation_step = test_step


def scores(data, say, stage="test"):
    [logged] = getattr(trainer(), stage)(Says(say), data, verbose=False)
    return logged


@pytest.mark.parametrize(
    ("name", "metric", "perfect"),
    [
        ("seq2seq", "bleu", 100),
        ("mixture", "bleu/small", 100),
        ("textgen-raw", "bleu", 100),
        ("textgen-dialogue", "bleu", 100),
        ("textgen-sentences", "bleu", 100),
        ("abstractive-document", "rouge2", 100),
        ("abstractive-sentence", "rougeL", 100),
        ("extractive", "rouge1", 100),
        ("inflection", "accuracy", 1),
    ],
)
@pytest.mark.parametrize(("stage", "split"), [("validate", "val"), ("test", "test")])
def test_the_references_score_perfectly_and_others_do_not(
    tmp_path, name, metric, perfect, stage, split
):
    CASES[name].write(tmp_path)
    data = CASES[name].make(tmp_path, raw_text=True, max_tokens=64)
    right = scores(data, lambda batch: batch.target_text, stage)
    wrong = scores(data, lambda batch: ["no"] * len(batch.index), stage)
    assert (right[f"{split}/{metric}"], wrong[f"{split}/{metric}"]) == pytest.approx((perfect, 0))


@pytest.mark.parametrize(
    ("pairs", "options"),
    [
        ([("a", f"other words\t{LONG}")], {"target_format": "references"}),
        ([("a", "other words"), ("a", LONG)], {"group_references": True}),
    ],
)
def test_any_reference_will_do(tmp_path, pairs, options):
    for split in ("train", "test"):
        write_pairs(tmp_path, split, pairs)
    data = lb.TextGenDataModule(path=tmp_path, **options)
    assert scores(data, lambda _: [LONG]) == {"test/bleu": pytest.approx(100)}


def test_ids_are_refused_in_place_of_text(tmp_path):
    CASES["seq2seq"].write(tmp_path)
    with pytest.raises(lb.DataError, match="a string for each example"):
        scores(CASES["seq2seq"].make(tmp_path), lambda batch: batch.target_out.tolist())


def test_a_model_is_not_marked_down_for_the_normal_form_that_it_was_given(tmp_path):
    text = "tôi là sinh viên của trường"
    for split in ("train", "test"):
        write_pairs(tmp_path, split, [("a", text)])
    data = lb.Seq2SeqDataModule(path=tmp_path, normalize="NFD")
    decomposed = unicodedata.normalize("NFD", text)
    assert scores(data, lambda _: [decomposed]) == {"test/bleu": pytest.approx(100)}
