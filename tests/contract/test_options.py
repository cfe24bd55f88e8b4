"""An option changes something or is refused, and no result depends on the order of calls."""

import inspect
import pickle
from dataclasses import FrozenInstanceError, is_dataclass
from itertools import permutations

import pytest
import torch

from lit_batching import DataError
from tests.contract.cases import all_cases

CASES = {case.name: case for case in all_cases()}
TASKS = [
    *("seq2seq", "mixture", "lm", "abstractive-document", "extractive", "inflection"),
    *("tree", "tree-aligned", "textgen-text", "textgen-raw", "textgen-sentences"),
    *("textgen-dialogue", "textgen-attributes", "textgen-records"),
]
VALUES = {
    "max_tokens": 50,
    "max_attention": 100,
    "max_shapes": 1,
    "tokens_per_update": 999,
    "batch_size": 1,
    "batch_size_multiple": 4,
    "order": "file",
    "predict_order": "tight",
    "pool_size": 7,
    "max_length": 3,
    "max_examples": 9,
    "seed": 1,
    "drop_last": True,
    "accumulate_grad_batches": 2,
    "num_replicas": 2,
    "rank": 1,
    "source": "zz",
    "target": "zz",
    "val_size": 5,
    "test_size": 5,
    "split_seed": 1,
    "delimiter": ";",
    "quoting": True,
    "skip_rows": 1,
    "encoding": "utf-16",
    "tokenizer": "unigram",
    "special_tokens": "text",
    "languages": {"source": "de"},
    "lowercase": True,
    "normalize": "NFD",
    "vocab": "absent",
    "vocab_size": 6,
    "min_count": 9999,
    "share_vocab": True,
    "raw_text": True,
    "pack": True,
    "special_ids": {"pad": 3, "unk": 2, "start": 1, "end": 0},
    "position_offset": 2,
    "source_prefix": "w1 ",
    "tags": True,
    "predict_corpus": "zz",
    "corpora": {"zz": {}},
    "weights": {"zz": 1},
    "temperature": 3,
    "upsample": {"zz": 2},
    "epoch_size": 30,
    "copy": True,
    "left_pad_source": True,
    "left_pad_target": True,
    "decoder_start": "end",
    "source_end": False,
    "source_start": True,
    "target_list": "references",
    "labels": "zz",
    "label_format": "flags",
    "language": "zz-",
    "unit": "sentence",
    "language_tag": True,
    "columns": {"lemma": 1, "form": 0, "tags": 2},
    "pad_to_max_length": True,
    "words": False,
    "strip_root": True,
    "max_depth": 1,
    "max_children": 1,
    "collapse_tags": True,
    "parent_k": True,
    "source_format": "sentences",
    "target_format": "references",
    "separator": "w1",
    "quoted": True,
    "attributes": ["a", "b"],
    "context_turns": 1,
    "group_references": True,
    "overlong": "error",
}
LOCATIONS = {"path", "train", "val", "test", "predict", "cache_dir"}
# These act only on faults or repeats that this data lacks, or on time. Each has a test of its own.
ELSEWHERE = {"on_changed_data", "prefetch", "repair", "skip_unparsed", "strip_root"}
NEEDS = {
    "drop_last": {"accumulate_grad_batches": 7, "batch_size": 3, "max_tokens": None},
    "overlong": {"max_length": 3},
    "batch_size_multiple": {"max_tokens": 300},
}


def plain(value):
    if torch.is_tensor(value) or hasattr(value, "tolist"):
        return value.tolist()
    return (
        {name: plain(getattr(value, name)) for name in vars(value)}
        if is_dataclass(value)
        else value
    )


def outcome(data, splits=("train", "val", "test", "predict")):
    try:
        served = {s: list(map(plain, getattr(data, f"{s}_dataloader")())) for s in splits}
    except DataError as error:
        return str(error)
    return served, {name: vocab.state() for name, vocab in data.vocabs.items()}


@pytest.mark.parametrize("name", TASKS)
def test_every_option_changes_something_or_is_refused(name, tmp_path):
    case, idle = CASES[name], []
    case.write(tmp_path)
    usual = case.make(tmp_path, max_tokens=64)
    for option in inspect.signature(type(usual)).parameters.keys() - LOCATIONS - ELSEWHERE:
        others = {"max_tokens": 64, **NEEDS.get(option, {})}
        value = not usual.copy if option == "copy" and "abstractive" not in name else VALUES[option]
        value = False if option == "copy" and "abstractive" in name else value
        if getattr(usual, option) == value:
            continue
        given = {name: getattr(usual, name) for name in inspect.signature(type(usual)).parameters}
        before = outcome(type(usual)(**given | others))
        try:
            idle += [option] * (outcome(type(usual)(**given | others | {option: value})) == before)
        except DataError:
            continue
    # Text generation always has its raw text, which no format changes, and turns share their words.
    already = {"raw_text"} if "textgen" in name else set()
    already |= {"textgen-raw": {"source_format"}, "textgen-dialogue": {"share_vocab"}}.get(
        name, set()
    )
    assert set(idle) <= already


@pytest.mark.parametrize("name", TASKS)
def test_the_order_of_calls_changes_nothing_and_options_stay_as_given(name, tmp_path):
    CASES[name].write(tmp_path)
    first, *others = (CASES[name].make(tmp_path, max_tokens=64) for _ in range(4))
    given = {name: getattr(first, name) for name in inspect.signature(type(first)).parameters}
    wanted, state = outcome(first), first.state_dict()
    orders = list(permutations(["train", "val", "test", "predict"]))
    for data, order in zip(others, orders[7::8], strict=True):
        assert data.state_dict() == state
        assert outcome(data, order) == wanted
        data.load_state_dict(state)
        assert outcome(pickle.loads(pickle.dumps(data)), order) == wanted
        assert {name: getattr(data, name) for name in given} == given
    with pytest.raises(FrozenInstanceError):
        first.max_tokens = 32
