"""Finding and reading SIGMORPHON's files."""

import gzip
import shutil

import pytest

from lit_batching import DataError, InflectionDataModule
from lit_batching.formats import files
from tests.support import write_lines
from tests.tasks.inflection_support import covered, random_rows, write_language, write_rows

TRAIN = [("go on", "goes on", "V;3;SG"), ("see", "saw", "V;PST")]
VAL = [("see", "sees", "V;3;SG")]
TEST = [("go", "gone", "V;PST"), ("no", "noes", "V;3;SG"), ("so", "sos", "V")]


def served(data, split):
    """Each example's decoded source and target, in input order."""
    rows = {}
    for batch in getattr(data, f"{split}_dataloader")():
        for row, index in enumerate(batch.index.tolist()):
            form = batch.target_out is not None and data.target_vocab.decode(batch.target_out[row])
            rows[index] = data.source_vocab.decode(batch.source[row]), form
    return [rows[index] for index in sorted(rows)]


def expected(rows, forms=True, language=None):
    first = f"[LANG={language}]" if language else ""
    return [
        (f"{lemma}{first}[{tags.replace(';', '][')}]", forms and form) for lemma, form, tags in rows
    ]


@pytest.fixture
def folder(tmp_path):
    return write_language(tmp_path, "eng", TRAIN, VAL, TEST)


@pytest.mark.parametrize(
    "inside", [".", "DEVELOPMENT-LANGUAGES/germanic", "SURPRISE-LANGUAGES/Indo-Aryan"]
)
def test_a_language_is_found_in_a_flat_folder_or_the_shared_tasks_tree(tmp_path, inside):
    write_language(tmp_path, "eng", TRAIN, VAL, TEST, inside)
    write_language(tmp_path, "enm", VAL, VAL, VAL, inside)
    data = InflectionDataModule(path=tmp_path, language="eng")
    assert served(data, "train") == expected(TRAIN)
    assert served(data, "val") == expected(VAL)
    assert served(data, "test") == expected(TEST)
    assert served(data, "predict") == expected(TEST, forms=False)


def test_the_shared_tasks_tree_is_read_from_its_zip(tmp_path):
    write_language(tmp_path / "data", "eng", TRAIN, VAL, TEST, "SURPRISE-LANGUAGES/germanic")
    data = InflectionDataModule(path=shutil.make_archive(tmp_path / "all", "zip", tmp_path, "data"))
    assert served(data, "test") == expected(TEST)
    assert served(data, "predict") == expected(TEST, forms=False)


def test_prediction_answers_the_test_file_even_if_the_gold_one_differs(folder):
    write_rows(folder / "eng.tst", covered(VAL))
    assert served(InflectionDataModule(path=folder), "predict") == expected(VAL, forms=False)
    (folder / "eng.tst").unlink()
    assert served(InflectionDataModule(path=folder), "predict") == expected(TEST)


@pytest.mark.parametrize(
    ("rows", "forms"),
    [(TEST, True), (covered(TEST), False), ([(row[0], "", row[2]) for row in TEST], False)],
)
def test_a_test_file_has_two_columns_or_three(tmp_path, rows, forms):
    write_language(tmp_path, "eng", TRAIN)
    file = write_rows(tmp_path / "eng.tst", rows)
    for data in InflectionDataModule(path=tmp_path), InflectionDataModule(path=tmp_path, test=file):
        assert served(data, "test") == served(data, "predict") == expected(TEST, forms)


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("eng.trn", lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")),
        ("eng.trn", lambda text: text.rstrip().encode()),
        ("eng.trn", lambda text: ("\n" + text.replace("\n", "\n\n \t\n")).encode()),
        ("eng.trn.gz", lambda text: gzip.compress(text.encode())),
    ],
)
def test_files_as_people_save_them_give_the_same_rows(tmp_path, monkeypatch, name, save):
    monkeypatch.setattr(files, "BLOCK_BYTES", 7)
    (tmp_path / name).write_bytes(save("".join("\t".join(row) + "\n" for row in TRAIN)))
    (tmp_path / "._eng.trn").write_bytes(b"\x00\x05")
    assert served(InflectionDataModule(path=tmp_path), "train") == expected(TRAIN)


def test_a_prediction_file_keeps_its_blank_lines(folder):
    file = write_lines(folder / "ask.txt", ["", "go\tV", "", "see\tV"])
    sources = [row[0] for row in served(InflectionDataModule(path=folder, predict=file), "predict")]
    assert sources == ["", "go[V]", "", "see[V]"]


@pytest.mark.parametrize("lines", [[], [""]])
def test_a_file_with_no_rows_is_an_error_except_for_prediction(folder, lines):
    file = write_lines(folder / "empty.txt", lines)
    assert len(served(InflectionDataModule(path=folder, predict=file), "predict")) == len(lines)
    with pytest.raises(DataError, match="0 usable examples"):
        InflectionDataModule(train=file).setup("fit")


@pytest.mark.parametrize(
    ("split", "lines", "message"),
    [
        ("train", ["a\tb\tV", "", "a b V"], "line 3: expected lemma, form and tags, but found 1"),
        ("train", ["a\tb\tV\t"], "line 1: expected lemma, form and tags, but found 4"),
        ("val", ["a\tV"], "line 1: expected lemma, form and tags, but found 2"),
        ("test", ["a\tV", "a\tb\tV"], "line 2: expected lemma and tags, but found 3"),
        ("test", ["a\tb\tV", "a\tV"], "line 2: expected lemma, form and tags, but found 2"),
        ("predict", ["", "lemma"], "line 2: expected lemma, form and tags, but found 1"),
    ],
)
def test_a_row_with_other_columns_is_named(folder, split, lines, message):
    file = write_lines(folder / "bad.tsv", lines)
    with pytest.raises(DataError, match=f"bad.tsv, {message}"):
        InflectionDataModule(path=folder, **{split: file}).setup()


def test_an_unclear_language_lists_the_choices(folder):
    write_language(folder, "deu", TRAIN)
    write_rows(folder / "GOLD-TEST/fra.tst", TEST)
    with pytest.raises(DataError, match=r"several languages: deu, eng\."):
        InflectionDataModule(path=folder).setup("fit")
    with pytest.raises(DataError, match=r"'en' is unknown. Use one of: deu, eng\."):
        InflectionDataModule(path=folder, language="en").setup("fit")
    with pytest.raises(DataError, match=r"no <language>\.tst"):
        InflectionDataModule(path=folder, language="deu").setup("test")


def test_two_files_for_one_split_are_listed(folder):
    write_language(folder, "eng", TRAIN, inside="DEVELOPMENT-LANGUAGES/germanic")
    with pytest.raises(DataError, match=r"several candidates.*eng.trn.*germanic.eng.trn"):
        InflectionDataModule(path=folder).setup("fit")


def test_one_unsplit_file_is_carved(tmp_path):
    rows = random_rows(40)
    data = InflectionDataModule(path=write_rows(tmp_path / "aaa", rows), val_size=5, test_size=7)
    parts = [served(data, split) for split in ("train", "val", "test")]
    assert list(map(len, parts)) == [28, 5, 7]
    assert served(data, "predict") == parts[2]
    assert sorted(row for part in parts for row in part) == sorted(expected(rows))


@pytest.mark.parametrize("language", [["eng", "sco"], "all"])
def test_languages_train_together_with_a_tag_each(folder, language, caplog):
    write_language(folder, "sco", TRAIN)  # the same bytes, which the cache must tell apart
    data = InflectionDataModule(path=folder, language=language)
    tagged = expected(TRAIN, language="eng") + expected(TRAIN, language="sco")
    assert served(data, "train") == tagged
    assert served(data, "val") == expected(VAL, language="eng")
    assert "has no file for sco" in caplog.text
    untagged = InflectionDataModule(path=folder, language=language, language_tag=False)
    assert served(untagged, "train") == expected(TRAIN) * 2


def test_a_language_without_gold_forms_is_named(folder, caplog):
    write_rows(folder / "sco.tst", covered(TEST))
    data = InflectionDataModule(path=folder, language="all")
    assert [form for _, form in served(data, "test")] == [False] * 6
    assert "sco.tst has no forms" in caplog.text


def test_a_multilingual_checkpoint_tags_a_single_language(folder):
    write_language(folder, "sco", TRAIN)
    state = InflectionDataModule(path=folder, language="all").state_dict()
    file = write_rows(folder / "ask.txt", covered(VAL))

    def predicted(**options):
        data = InflectionDataModule(**options)
        data.setup("predict")  # as Lightning does, before it loads the checkpoint
        data.load_state_dict(state)
        return served(data, "predict")

    assert predicted(path=folder, language="eng") == expected(TEST, False, "eng")
    assert predicted(predict=file, language="sco") == expected(VAL, False, "sco")
    assert predicted(predict=folder / "eng.tst", language=["eng", "sco"])[0][0].count("=eng") == 1
    with pytest.raises(DataError, match=r"ask\.txt is named after none"):
        predicted(predict=file)


@pytest.mark.parametrize(
    ("language", "counts"), [("mao", [145, 21, 42]), ("kaz", [7852, 1063, 2113])]
)
def test_the_shared_tasks_files_are_served_whole(corpora, language, counts):
    path = corpora / "sigmorphon2020"
    data = InflectionDataModule(path=path, language=language)
    assert [data.feed.split(split).count for split in ("train", "val", "test")] == counts
    lines = (path / f"{language}.trn").read_text(encoding="utf-8").splitlines()
    assert served(data, "train") == expected([line.split("\t") for line in lines])
