"""What TextGenDataModule promises."""

import json
import pickle
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightning.pytorch.plugins import DoublePrecision

from lit_batching import DataError, TextGenDataModule
from tests.support import flat, indices, write_lines, write_pairs

TEXTBOX_IDS = {"pad": 0, "unk": 1, "start": 2, "end": 3}


def make(folder, pairs, split="train", **options):
    write_pairs(folder, "train", pairs)
    write_pairs(folder, split, pairs)
    return TextGenDataModule(path=folder, **{"order": "file", **options})


def only(loader):
    (batch,) = loader
    return batch


def spelt(vocab, ids):
    return [spelt(vocab, row) for row in ids] if ids.ndim > 1 else vocab.decode(ids)


def write_json(path, rows):
    return write_lines(path, map(json.dumps, rows))


def test_textbox_s_multi_sentence_example(tmp_path):
    options = {"vocab": write_lines(tmp_path / "words", "acb"), "special_ids": TEXTBOX_IDS}
    pairs = [("a b\tc", "B a"), ("a", "c")]
    data = make(
        tmp_path, pairs, source_format="sentences", source_start=True, lowercase=True, **options
    )
    batch = only(data.train_dataloader())
    assert batch.source.tolist() == [[[2, 4, 6, 3], [2, 5, 3, 0]], [[2, 4, 3, 0], [0, 0, 0, 0]]]
    assert batch.source_lengths.tolist() == [[4, 3], [3, 0]]
    assert batch.source_counts.tolist() == [2, 1]
    assert batch.marked_target.tolist() == [[2, 6, 4, 3], [2, 5, 3, 0]]
    assert (batch.source_text, batch.references) == (["a b\tc", "a"], [["B a"], ["c"]])


def test_raw_text_survives_moving_and_pickling_without_the_corpus(tmp_path):
    data = make(tmp_path, [(f"source {i}", f"target {i}") for i in range(2000)], batch_size=2)
    batch = next(iter(data.train_dataloader()))
    pickled = pickle.dumps(batch)
    assert len(pickled) < 5000
    for copy in (pickle.loads(pickled), batch.to("meta"), replace(batch)):
        assert copy.source_text == ["source 0", "source 1"]
        assert copy.references == [["target 0"], ["target 1"]]


def test_raw_text_survives_a_precision_plugin(tmp_path):
    batch = only(make(tmp_path, [("a", "b")]).train_dataloader())
    assert DoublePrecision().convert_input(batch).references == [["b"]]


def test_textbox_s_copy_example(tmp_path):
    options = {"vocab": write_lines(tmp_path / "words", "a"), "special_ids": TEXTBOX_IDS}
    pairs = [("a x y a", "a y"), ("a z", "x a")]
    batch = only(make(tmp_path, pairs, copy=True, source_end=False, **options).train_dataloader())
    assert batch.source.tolist() == [[4, 1, 1, 4], [4, 1, 0, 0]]
    assert batch.source_extended.tolist() == [[4, 5, 6, 4], [4, 5, 0, 0]]
    assert (batch.oov_words, batch.extended_size) == ([["x", "y"], ["z"]], 7)
    assert batch.target_in.tolist() == [[2, 4, 1], [2, 1, 4]]
    assert batch.target_out.tolist() == [[4, 6, 3], [1, 4, 3]]
    assert batch.target_lengths.tolist() == [3, 3]


SENTENCE = st.lists(st.sampled_from("abcde"), min_size=1, max_size=5).map(" ".join)
SENTENCES = st.lists(SENTENCE, min_size=1, max_size=5)


def plain_grid(rows, pad):
    """Lists of lists of ids, padded one by one."""
    count, width = max(map(len, rows)), max(map(len, flat(rows)))
    filled = [row + [[]] * (count - len(row)) for row in rows]
    return [[ids + [pad] * (width - len(ids)) for ids in row] for row in filled]


@settings(max_examples=20)
@given(rows=st.lists(st.tuples(SENTENCES, SENTENCES), min_size=1, max_size=8), table=st.booleans())
def test_sentences_on_both_sides_match_a_plain_implementation(tmp_path_factory, rows, table):
    folder = tmp_path_factory.mktemp("sentences")
    if table:
        write_json(folder / "train.jsonl", [{"source": s, "target": t} for s, t in rows])
        options = {}
    else:
        write_pairs(folder, "train", [(" | ".join(s), " | ".join(t) + " |") for s, t in rows])
        options = {"source_format": "sentences", "target_format": "sentences", "separator": "|"}
    data = TextGenDataModule(path=folder, max_tokens=60, **options)
    source, target = data.source_vocab, data.target_vocab
    for batch in data.train_dataloader():
        sources, targets = zip(*(rows[i] for i in batch.index), strict=True)
        for ids, texts, vocab, before, after in [
            (batch.source, sources, source, [], [source.end_id]),
            (batch.target_in, targets, target, [target.start_id], []),
            (batch.target_out, targets, target, [], [target.end_id]),
        ]:
            expected = [[before + vocab.encode(text) + after for text in row] for row in texts]
            assert ids.tolist() == plain_grid(expected, vocab.pad_id)
            assert ids.numel() <= 60
        assert batch.target_counts.tolist() == list(map(len, targets))


def test_a_cap_on_sentences_cuts_the_ids_and_never_the_references(tmp_path):
    limits = {"max_length": {"sentences": 2, "target": 3}, "overlong": "truncate"}
    data = make(
        tmp_path,
        [("x", "A b c\td\te")],
        "test",
        target_format="sentences",
        lowercase=True,
        **limits,
    )
    batch = only(data.test_dataloader())
    assert spelt(data.target_vocab, batch.target_out) == [["a b", "d"]]
    assert batch.references == data.references("test") == [["A b c\td\te"]]


@settings(max_examples=30)
@given(
    dialogues=st.lists(st.lists(SENTENCE, min_size=2, max_size=7), min_size=1, max_size=5),
    turns=st.none() | st.integers(1, 3),
    budget=st.integers(6, 40),
)
def test_each_reply_has_the_latest_turns_that_fit(tmp_path_factory, dialogues, turns, budget):
    lines = [" __eou__ ".join(dialogue) for dialogue in dialogues]
    file = write_lines(tmp_path_factory.mktemp("dialogues") / "talk.txt", lines)
    options = {"context_turns": turns, "max_tokens": budget, "overlong": "truncate"}
    data = TextGenDataModule(train=file, source_format="dialogue", **options)
    served = []
    for batch in data.train_dataloader():
        for row, (index, turn) in enumerate(zip(batch.index, batch.part, strict=True)):
            served.append((index, turn))
            reply, context = dialogues[index][turn], dialogues[index][:turn][-(turns or 99) :]
            assert batch.source_text[row] == " __eou__ ".join(context)
            while len(context) * max(len(text.split()) + 1 for text in context) > budget:
                context = context[1:]
            assert list(filter(None, spelt(data.source_vocab, batch.source[row]))) == context
            assert (
                spelt(data.target_vocab, batch.target_out[row]) == batch.target_text[row] == reply
            )
    assert sorted(served) == [(i, t) for i, d in enumerate(dialogues) for t in range(1, len(d))]


def test_a_turn_is_stored_once_however_many_contexts_it_is_in(tmp_path, cache_dir):
    file = write_lines(tmp_path / "talk.txt", [" __eou__ ".join(["a b c d e f g h"] * 400)])
    data = TextGenDataModule(train=file, source_format="dialogue")
    assert len(flat(indices(data.train_dataloader()))) == 399
    assert (
        sum(f.stat().st_size for f in cache_dir.rglob("*") if f.is_file()) < 6 * file.stat().st_size
    )


def test_dailydialog_s_labels_are_no_turn_and_a_lone_turn_is_counted(tmp_path, caplog):
    lines = ["a __eou__ b __eou__\t1\t3 4\t0 0", "", "lone __eou__", "c __eou__\td __eou__ 7"]
    file = write_lines(tmp_path / "talk.txt", lines)
    data = TextGenDataModule(train=file, val=file, source_format="dialogue", order="file")
    assert only(data.train_dataloader()).target_text == ["b", "d", "7"]
    assert "1 dropped, empty" in caplog.text and "talk.txt, line 3" in caplog.text
    assert data.references("val") == [["b"], [""], ["d"], ["7"]]


def test_prediction_answers_each_whole_dialogue(tmp_path):
    file = write_lines(tmp_path / "talk.txt", ["a __eou__ b __eou__", "", "b"])
    data = TextGenDataModule(train=file, predict=file, source_format="dialogue")
    batch = only(data.predict_dataloader())
    assert (batch.index.tolist(), batch.target_out) == ([0, 1, 2], None)
    assert batch.source_text == ["a __eou__ b", "", "b"]


def test_carving_keeps_a_dialogue_on_one_side(tmp_path):
    turns = [{"turns": [f"a{i}", "b", "c"]} for i in range(12)]
    file = write_json(tmp_path / "talk.jsonl", turns)
    data = TextGenDataModule(path=file, source="turns", source_format="dialogue", val_size=3)
    train, val = flat(indices(data.train_dataloader())), flat(indices(data.val_dataloader()))
    assert (len(train), len(val)) == (18, 6) and not set(train) & set(val)


def test_attributes_keep_their_case_and_have_a_vocabulary_and_an_unknown_each(tmp_path):
    write_pairs(tmp_path, "train", [("Ann Lee\t5", "a"), ("", "b"), ("Bo\t1", "c"), ("Bo\t", "d")])
    write_pairs(tmp_path, "valid", [("5\t5", "a"), ("", "a"), ("Bo\tBo", "a")])
    data = TextGenDataModule(
        path=tmp_path, source_format="attributes", lowercase=True, order="file"
    )
    assert [v.tokens[4:] for v in data.attribute_vocabs] == [["Bo", "Ann Lee"], ["1", "5"]]
    assert only(data.train_dataloader()).source.tolist() == [[5, 5], [4, 4], [4, 3]]
    assert only(data.val_dataloader()).source.tolist() == [[3, 5], [3, 3], [4, 3]]


def test_training_data_decides_how_many_attributes_there_are(tmp_path):
    ask = write_lines(tmp_path / "ask.txt", ["Bo\t5\textra"])
    data = make(tmp_path, [("Bo\t5", "a")], source_format="attributes", predict=ask)
    with pytest.raises(DataError, match=r"ask\.txt, line 1: 3 attribute"):
        data.setup("predict")


def test_sentences_are_not_passed_off_as_one_sequence(tmp_path):
    batch = only(make(tmp_path, [("a", "b\tc")], target_format="sentences").train_dataloader())
    for layout in (batch.as_transformers, batch.as_fairseq):
        with pytest.raises(DataError, match="one sequence a row"):
            layout()


def test_attributes_may_be_a_table_s_columns(tmp_path):
    rows = [{"stars": 5, "user": "Bo", "target": "a"}, {"stars": 1, "user": "Bo", "target": "b"}]
    file = write_json(tmp_path / "reviews.jsonl", rows)
    data = TextGenDataModule(train=file, attributes=["user", "stars"], order="file")
    batch = only(data.train_dataloader())
    assert (batch.source.tolist(), batch.source_text) == ([[4, 5], [4, 4]], ["Bo\t5", "Bo\t1"])
    assert data.vocabs["stars"].tokens[4:] == ["1", "5"]


def test_carving_parts_rows_that_share_only_some_attributes(tmp_path):
    data = make(
        tmp_path,
        [(f"Bo\t{i // 2}", "a") for i in range(20)],
        source_format="attributes",
        val_size=4,
    )
    assert len(set(only(data.val_dataloader()).source_text)) == 2


@pytest.mark.parametrize(
    "lines",
    [
        ["name[ann lee], job title[singer, poet]", "name[]", ""],
        ["name<kv>ann lee\tjob title<kv>singer, poet", "name<kv>", ""],
    ],
)
def test_records_give_keys_and_values(tmp_path, lines):
    data = make(tmp_path, [(line, "x") for line in lines], "valid", source_format="records")
    batch = only(data.val_dataloader())
    assert spelt(data.source_vocab, batch.source) == [
        ["ann lee", "singer, poet"],
        ["", ""],
        ["", ""],
    ]
    assert data.key_vocab.tokens[4:] == ["name", "job title"]
    assert batch.source_keys.tolist() == [[4, 5], [4, 1], [3, 1]]
    assert batch.source_text == lines
    assert indices(data.train_dataloader()) == [[0, 1]]


def test_quoted_lines_give_what_python_reads(tmp_path):
    texts = ["plain", "it's", "both ' and \"", "tab\tand\nnewline \\ é", ""]
    data = make(tmp_path, [(repr(text), ascii(text)) for text in texts], "valid", quoted=True)
    batch = only(data.val_dataloader())
    assert batch.source_text == batch.target_text == texts


@pytest.mark.parametrize(
    ("line", "options", "message"),
    [
        ("a\tb\tc", {"source_format": "attributes"}, "3 attribute"),
        ("name[a], oops", {"source_format": "records"}, "'oops' is no record"),
        ("no quotes", {"quoted": True}, "not a quoted string"),
        ("print('code')", {"quoted": True}, "not a quoted string"),
        (r"'\ud800'", {"quoted": True}, "not a quoted string"),
        ("['a', 'b']", {"quoted": True}, "target_format=references"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, options, message):
    good = "'a'" if "quoted" in options else "a[b]\tc[d]"
    with pytest.raises(DataError, match=rf"train\.src, line 2: .*{message}"):
        make(tmp_path, [(good, "'x'"), (line, "'x'")], **options).setup("fit")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source_format": "graph"}, "source_format='graph' is unknown"),
        ({"context_turns": 2}, "Set source_format=dialogue"),
        ({"source_format": "dialogue", "group_references": True}, "its next turn"),
        ({"attributes": ["a", "a"]}, "distinct names"),
        ({"tokenizer": "raw", "max_shapes": 2, "order": "tight"}, "needs a tokenizer"),
        ({"tokenizer": "raw", "lowercase": True}, "Leave `lowercase` out"),
        ({"source_format": "dialogue", "target": "reply"}, "Leave `target` out"),
        ({"separator": ""}, "separator must be"),
        ({"target_format": "sentences", "copy": True}, "Leave `copy` out"),
    ],
)
def test_options_that_cannot_work_are_refused(tmp_path, options, message):
    with pytest.raises(DataError, match=message):
        make(tmp_path, [("a", "b")], **options).setup("fit")


def test_raw_batches_are_text_alone_and_need_no_training_data(tmp_path):
    write_pairs(tmp_path, "test", [("A  b c", "D"), ("", "e"), ("f", "g")])
    data = TextGenDataModule(path=tmp_path, tokenizer="raw", max_tokens=6, order="file")
    first, second = data.test_dataloader()
    assert (first.source_text, first.references) == (["A  b c", ""], [["D"], ["e"]])
    assert (first.loss_scale, second.loss_scale) == (1 / 2, 1)
    assert not hasattr(first, "source")
    with pytest.raises(DataError, match="no target vocabulary"):
        _ = data.target_vocab


def test_rows_with_one_source_are_evaluated_once_and_all_trained_on(tmp_path):
    pairs = [("a", "1"), ("b", "2"), ("a", "3"), ("A", "4"), ("b", "5")]
    data = make(tmp_path, pairs, "test", group_references=True, lowercase=True)
    batch = only(data.test_dataloader())
    assert (batch.index.tolist(), batch.target_text) == ([0, 1, 3], ["1", "2", "4"])
    assert batch.references == data.references("test") == [["1", "3"], ["2", "5"], ["4"]]
    assert indices(data.predict_dataloader()) == [[0, 1, 3]]
    assert indices(data.train_dataloader()) == [[0, 1, 2, 3, 4]]


def test_carved_rows_are_grouped_too(tmp_path):
    pairs = [(f"s{i % 5}", f"t{i}") for i in range(10)]
    data = make(tmp_path, pairs, group_references=True, val_size=2)
    assert len(flat(indices(data.train_dataloader()))) == 8
    (index,) = only(data.val_dataloader()).index.tolist()
    assert data.references("val") == [[f"t{index}", f"t{index + 5}"]]


@pytest.mark.parametrize("grouped", [False, True])
def test_listed_references_each_train_and_are_evaluated_together(tmp_path, grouped):
    pairs = [("'a'", "['x y', 'z']"), ("'b'", "'w'"), ("'a'", "['v']")]
    options = {"quoted": True, "target_format": "references", "group_references": grouped}
    data = make(tmp_path, pairs, "test", **options)
    batch = only(data.train_dataloader())
    assert batch.source_text == spelt(data.source_vocab, batch.source) == list("aaba")
    assert batch.target_text == spelt(data.target_vocab, batch.target_out) == ["x y", *"zwv"]
    expected = [["x y", "z", "v"], ["w"]] if grouped else [["x y", "z"], ["w"], ["v"]]
    assert only(data.test_dataloader()).references == expected


def test_a_checkpoint_brings_its_format_and_vocabularies(tmp_path):
    trained = make(tmp_path, [("Bo\t5", "a"), ("Al\t5", "b")], source_format="attributes")
    fresh = TextGenDataModule(predict=write_lines(tmp_path / "new.txt", ["Bo\t2"]))
    fresh.setup("predict")
    fresh.load_state_dict(trained.state_dict())
    assert only(fresh.predict_dataloader()).source.tolist() == [[5, 3]]


def test_real_e2e_groups_into_its_distinct_inputs(corpora):
    files = {"train": "devset.csv", "test": "testset_w_refs.csv", "predict": "testset.csv"}
    options = {
        "source": "mr",
        "target": "ref",
        "source_format": "records",
        "group_references": True,
    }
    data = TextGenDataModule(**{k: corpora / "e2e" / name for k, name in files.items()}, **options)
    references = data.references("test")
    assert (len(references), len(flat(references)), len(data.key_vocab)) == (630, 4693, 4 + 8)
    assert len(flat(indices(data.predict_dataloader()))) == 630


def test_real_dailydialog_has_a_reply_for_each_act_but_the_first(corpora):
    data = TextGenDataModule(
        path=corpora / "dailydialog_en", source_format="dialogue", tokenizer="raw"
    )
    lines = (corpora / "dailydialog_en/en_dev_human.txt").read_text(encoding="utf-8").split("\n")
    replies = [turn.strip() for line in lines for turn in line.split("__eou__")[1:-1]]
    assert flat(data.references("val")) == [reply for reply in replies if reply]
