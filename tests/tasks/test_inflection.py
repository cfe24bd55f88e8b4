"""Inflection's batches and vocabularies."""

import pyarrow as pa
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from lit_batching import DataError, InflectionDataModule, Vocab
from tests.support import Probe, flat, indices, trainer, write_lines
from tests.tasks.inflection_support import random_rows, write_language, write_rows

WORKED = [("go", "goes", "V;3;SG"), ("see", "saw", "V;PST")]
FIXED = {"max_length": {"source": 8, "target": 6}, "pad_to_max_length": True}


def only(loader):
    (batch,) = loader
    return batch


def spelt(vocab, ids, lengths):
    rows = zip(ids.tolist(), lengths.tolist(), strict=True)
    return [[vocab.tokens[i] for i in row[:length]] for row, length in rows]


@pytest.fixture
def worked(tmp_path):
    """Makes the DataModule of a worked example, with vocabulary files whose tags are bare."""
    write_language(tmp_path, "eng", WORKED)
    write_rows(tmp_path / "eng.tst", [("sow", "V;FUT")])
    tokens = {"source": "s e g o V a w 3 SG PST", "target": "s e g o a w"}
    vocab = {
        side: write_lines(tmp_path / f"eng-{side}", [f"{token}\t1" for token in text.split()])
        for side, text in tokens.items()
    }
    return lambda **options: InflectionDataModule(
        **{"path": tmp_path, "vocab": vocab, "order": "file", **options}
    )


def test_the_original_vocabulary_files_give_the_original_batches(worked):
    data = worked(**FIXED)
    batch = only(data.train_dataloader())
    assert batch.source.tolist() == [[1, 6, 7, 8, 11, 12, 2, 0], [1, 4, 5, 5, 8, 13, 2, 0]]
    assert batch.target_in.tolist() == [[1, 6, 7, 5, 4, 0], [1, 4, 8, 9, 0, 0]]
    assert batch.target_out.tolist() == [[6, 7, 5, 4, 2, 0], [4, 8, 9, 2, 0, 0]]
    assert torch.equal(batch.source_mask, batch.source == 0)
    assert torch.equal(batch.memory_mask, batch.source == 0)
    assert torch.equal(batch.target_mask, batch.target_in == 0)
    assert batch.num_tokens == 9
    assert only(worked().predict_dataloader()).source.tolist() == [[1, 4, 7, 10, 8, 3, 2]]


def test_extended_ids_follow_the_original_input_to_output_map(worked):
    as_output = torch.tensor([0, 1, 2, 3, 4, 5, 6, 7, 3, 8, 9, 3, 3, 3])
    batch = only(worked(copy=True, **FIXED).train_dataloader())
    in_vocab = batch.source_extended.masked_fill(batch.source_extended >= 10, 3)
    assert torch.equal(in_vocab, as_output[batch.source])


def test_a_checkpoint_keeps_bare_tags_without_the_vocabulary_files(worked):
    data = worked(vocab=None)
    data.setup("predict")
    data.load_state_dict(worked().state_dict())
    assert only(data.predict_dataloader()).source.tolist() == [[1, 4, 7, 10, 8, 3, 2]]


def test_a_checkpoint_wins_over_vocabulary_files(worked):
    trained, data = worked(vocab=None), worked()
    data.setup("predict")
    data.load_state_dict(trained.state_dict())
    expected = only(trained.predict_dataloader()).source
    assert torch.equal(only(data.predict_dataloader()).source, expected)


def test_a_vocabulary_file_may_hold_the_space(tmp_path):
    write_language(tmp_path, "eng", [("a a", "a", "V")])
    vocab = write_lines(tmp_path / "eng-input", [" \t9", "a\t3", "V\t1"])
    data = InflectionDataModule(path=tmp_path, vocab=vocab)
    assert only(data.train_dataloader()).source.tolist() == [[1, 5, 4, 5, 6, 2]]


def test_a_blank_line_in_a_vocabulary_file_is_named(worked, tmp_path):
    write_lines(tmp_path / "eng-source", ["s\t2", "", "e\t1"])
    with pytest.raises(DataError, match="eng-source, line 2"):
        worked().setup("fit")


@pytest.mark.parametrize("share_vocab", [False, True])
def test_a_tag_never_shares_an_id_with_a_character(tmp_path, share_vocab):
    write_language(tmp_path, "deu", [("V3[", "V3]", "V;3;[;<s>;<unk>;unk")])
    data = InflectionDataModule(path=tmp_path, share_vocab=share_vocab)
    (row,) = only(data.train_dataloader()).source.tolist()
    assert len(set(row)) == len(row) == 11
    assert data.source_vocab.unk_id not in row


def test_a_saved_vocabulary_loads_and_encodes_like_the_batches(tmp_path):
    write_language(tmp_path, "eng", WORKED)
    built = InflectionDataModule(path=tmp_path, order="file")
    vocab = {side: tmp_path / f"{side}.json" for side in ("source", "target")}
    for side, file in vocab.items():
        built.vocabs[side].save(file)
    loaded = InflectionDataModule(path=tmp_path, order="file", vocab=vocab)
    source = only(loaded.train_dataloader()).source
    assert torch.equal(source, only(built.train_dataloader()).source)
    assert Vocab.load(vocab["source"]).encode("go\tV;3;SG") == source[0, 1:-1].tolist()
    assert loaded.source_vocab.decode(source[0]) == "go[V][3][SG]"


def test_case_and_normal_form_change_only_on_request_and_never_in_tags(tmp_path):
    write_language(tmp_path, "fra", [("É", "És", "N;PL")])
    for options, lemma in [({}, "É"), ({"lowercase": True, "normalize": "NFD"}, "e\u0301")]:
        data = InflectionDataModule(path=tmp_path, **options)
        batch = only(data.train_dataloader())
        assert data.source_vocab.decode(batch.source[0]) == f"{lemma}[N][PL]"
        assert data.target_vocab.decode(batch.target_out[0]) == f"{lemma}s"


CELLS = st.text('ab V;"\\[é\u0301𐌰\xa0\u2028\x85', max_size=6)
ROWS = st.lists(st.tuples(CELLS, CELLS, CELLS).filter(lambda row: "".join(row).strip()), min_size=1)


@settings(max_examples=40)
@given(rows=ROWS, fixed=st.booleans())
def test_batches_equal_a_plain_implementation(tmp_path_factory, rows, fixed):
    file = write_rows(tmp_path_factory.mktemp("rows") / "rows.tsv", rows)
    options = {"max_length": 9, "overlong": "truncate", "pad_to_max_length": True} if fixed else {}
    data = InflectionDataModule(train=file, val=file, max_tokens=40, **options)
    batches = list(data.val_dataloader())
    assert sorted(flat(indices(batches))) == list(range(len(rows)))
    for batch in batches:
        mine = [rows[i] for i in batch.index]
        sources = [
            [*row[0], *(f"[{tag}]" for tag in row[2].strip(" ").split(";") if tag)] for row in mine
        ]
        sources = [["<s>", *source[: 7 if fixed else None], "</s>"] for source in sources]
        assert spelt(data.source_vocab, batch.source, batch.source_lengths) == sources
        assert batch.source.shape[1] == (9 if fixed else max(map(len, sources)))
        inputs = spelt(data.target_vocab, batch.target_in, batch.target_lengths)
        assert inputs == [["<s>", *row[1]] for row in mine]
        outputs = spelt(data.target_vocab, batch.target_out, batch.target_lengths)
        assert outputs == [[*row[1], "</s>"] for row in mine]
        assert torch.equal(batch.source_mask, batch.source == data.source_vocab.pad_id)
        assert torch.equal(batch.target_mask, batch.target_out == data.target_vocab.pad_id)


@pytest.mark.parametrize("share_vocab", [False, True])
def test_unseen_characters_can_be_copied_and_tags_cannot(tmp_path, share_vocab):
    write_language(tmp_path, "eng", WORKED, test=[("gßøß", "øgßx", "V;FUT"), WORKED[0]])
    data = InflectionDataModule(path=tmp_path, copy=True, share_vocab=share_vocab, order="file")
    batch, vocab = only(data.test_dataloader()), data.target_vocab
    row, size, unk = batch.index.tolist().index(0), len(vocab), vocab.unk_id
    (g,) = vocab.encode("g")
    assert batch.oov_words[row] == ["ß", "ø"] and batch.oov_words[1 - row] == []
    assert batch.extended_size == size + 2
    assert batch.source_extended[row].tolist() == [1, g, size, size + 1, size, unk, unk, 2]
    assert batch.target_out[row].tolist() == [size + 1, g, size, unk, 2]
    assert batch.target_in[row].tolist() == [1, unk, g, unk, unk]


def test_fixed_widths_count_against_the_budget(tmp_path):
    write_language(tmp_path, "aaa", random_rows(50))
    data = InflectionDataModule(
        path=tmp_path,
        max_length={"source": 30, "target": 45},
        pad_to_max_length=True,
        max_tokens=100,
    )
    shapes = [(*batch.source.shape, *batch.target_in.shape) for batch in data.train_dataloader()]
    assert shapes == [(2, 30, 2, 45)] * 25


def test_a_side_with_no_max_length_follows_the_batch(worked):
    batch = only(worked(max_length={"source": 20}, pad_to_max_length=True).train_dataloader())
    assert (batch.source.shape, batch.target_out.shape) == ((2, 20), (2, 5))


def test_rows_over_a_fixed_width_meet_the_overlong_policy_at_setup(tmp_path):
    rows = [*WORKED, ("go", "goesgoes", "V"), ("seeseesee", "saw", "V")]
    write_language(tmp_path, "eng", rows, rows)

    def make(**options):
        return InflectionDataModule(path=tmp_path, order="file", **FIXED, **options)

    assert indices(make().train_dataloader()) == [[0, 1]]
    with pytest.raises(DataError, match=r"eng.dev, line 4: the source has length 12, over max_l"):
        make().setup("fit")
    data = make(overlong="truncate")
    batch = only(data.train_dataloader())
    assert (batch.source.shape, batch.target_out.shape) == ((4, 8), (4, 6))
    assert spelt(data.source_vocab, batch.source, batch.source_lengths)[3][-2:] == ["e", "</s>"]
    assert data.target_vocab.decode(batch.target_out[2]) == "goesg"


def test_only_training_drops_an_empty_lemma_or_form(tmp_path, caplog):
    rows = [*WORKED, ("", "goes", "V"), ("go", "", "V")]
    data = InflectionDataModule(path=write_language(tmp_path, "gsw", rows, rows))
    assert sorted(flat(indices(data.train_dataloader()))) == [0, 1]
    assert "2 dropped, empty" in caplog.text and "gsw.trn, line 3" in caplog.text
    assert sorted(flat(indices(data.val_dataloader()))) == [0, 1, 2, 3]


def test_training_follows_the_seed_and_validation_never_changes(tmp_path):
    write_language(tmp_path, "aaa", random_rows(60), random_rows(30, seed=1))

    def served(seed):
        data, model = InflectionDataModule(path=tmp_path, batch_size=4, seed=seed), Probe()
        trainer(max_epochs=1).fit(model, datamodule=data)
        return model.seen, indices(data.val_dataloader())

    first, again, other = served(0), served(0), served(1)
    assert first == again
    assert first[0] != other[0] and first[1] == other[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pad_to_max_length": True}, "needs `max_length`"),
        ({**FIXED, "max_tokens": 7}, "over max_tokens=7"),
        ({"tokenizer": "whitespace"}, "Use one of: characters"),
        ({"source": "deu"}, "Set `language`"),
        ({"language_tag": "yes"}, "language_tag='yes'"),
        ({"language": 7}, "language must be"),
        ({"train": {"source": "a", "target": "b"}}, "a file or a glob"),
        ({"train": pa.table({"lemma": ["go"]})}, "tab-separated text"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message):
    with pytest.raises(DataError, match=message):
        InflectionDataModule(**options).setup("fit")
