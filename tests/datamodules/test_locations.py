"""Tables, zips, URLs and in-memory datasets give what the same pairs give as plain files."""

import gzip
import json
import pickle
import shutil
import zipfile

import fsspec
import pyarrow as pa
import pyarrow.parquet
import pytest

from lit_batching import Cache, DataError, Seq2SeqDataModule
from lit_batching.corpus import servers
from tests.support import random_pairs, web_server, write_lines, write_pairs

PAIRS = random_pairs(40)
SPLITS = {"train": PAIRS[:30], "validation": PAIRS[30:36], "test": PAIRS[36:]}


def served(split="train", **options):
    data = Seq2SeqDataModule(order="file", **options)
    return [
        (data.source_vocab.decode(source), data.target_vocab.decode(target))
        for batch in getattr(data, f"{split}_dataloader")()
        for source, target in zip(batch.source, batch.target_out, strict=True)
    ]


def arrow(pairs):
    return pa.Table.from_pylist([{"translation": {"de": a, "en": b}} for a, b in pairs])


NESTED = {"source": "translation.de", "target": "translation.en"}


@pytest.fixture
def corpus(tmp_path):
    write_pairs(tmp_path / "corpus", "train", PAIRS, ("de", "en"))
    write_lines(tmp_path / "corpus/pairs.tsv", ["de\ten", *map("\t".join, PAIRS)])
    shutil.make_archive(tmp_path / "corpus", "zip", tmp_path, "corpus")
    return tmp_path


LANGUAGES = {"source": "de", "target": "en"}


def test_a_folder_of_table_shards_is_read_in_order(tmp_path):
    for number in range(11):
        part = arrow(PAIRS[4 * number :][:4]).cast(arrow(PAIRS).schema) if number < 10 else None
        path = tmp_path / f"train-{number:05}-of-00011.parquet"
        pyarrow.parquet.write_table(arrow(PAIRS)[:0] if part is None else part, path)
    assert served(path=tmp_path, **NESTED) == PAIRS
    assert served(train=tmp_path / "*.parquet", **NESTED) == PAIRS


def test_column_numbers_make_any_file_a_table(tmp_path):
    path = write_lines(tmp_path / "deu.txt", [f"{b}\t{a}" for a, b in PAIRS])
    assert served(path=path, source=1, target=0) == PAIRS
    plain = write_lines(tmp_path / "input.txt", ["w1", "", "w2"])
    for file, count in ((plain, 3), (path, 40)):
        data = Seq2SeqDataModule(path=path, predict=file, source=1, target=0)
        assert len(data.feed.supply.input("predict")) == count
    assert data.texts("predict", "source", [0]) == [PAIRS[0][0]]


def test_lists_of_tokens_are_joined(tmp_path):
    records = [json.dumps({"source": a.split(), "target": b.split()}) for a, b in PAIRS]
    data = Seq2SeqDataModule(path=write_lines(tmp_path / "pairs.jsonl", records))
    assert data.texts("train", "target", range(40)) == [target for _, target in PAIRS]


def test_only_test_and_prediction_tables_may_lack_targets(corpus):
    sources = write_lines(corpus / "sources.csv", ["de", "w1 w2"])
    data = Seq2SeqDataModule(path=corpus / "corpus", predict=sources, val=sources, **LANGUAGES)
    [batch] = data.predict_dataloader()
    assert (data.source_vocab.decode(batch.source[0]), batch.target_out) == ("w1 w2", None)
    with pytest.raises(DataError, match=r"sources\.csv has no column 'en'"):
        data.setup("fit")


def test_a_table_beside_text_files_is_a_second_candidate(corpus):
    shutil.copy(corpus / "corpus/pairs.tsv", corpus / "corpus/train.tsv")
    with pytest.raises(DataError, match=r"several candidates .* train\.tsv, train\.de"):
        served(path=corpus / "corpus", **LANGUAGES)


def test_a_message_gives_the_line_of_a_row_that_follows_a_long_cell(tmp_path):
    path = write_lines(tmp_path / "a.csv", ["source,target", '"a\n\nb",c', "d e f g,h"])
    with pytest.raises(DataError, match=r"a\.csv, line 5: the source has length 5"):
        served(path=path, max_length=4, overlong="error")


def test_shards_may_not_mix_text_and_lists(tmp_path):
    write_lines(tmp_path / "train1.jsonl", ['{"source": "a", "target": "b"}'])
    write_lines(tmp_path / "train2.jsonl", ['{"source": ["a"], "target": "b"}'])

    class Sentences(Seq2SeqDataModule):
        def at(self, location, split):
            return self.table(sorted(tmp_path.glob("*.jsonl")), {"source": "source"})

    with pytest.raises(DataError, match=r"train2\.jsonl, line 1: lists are mixed with text"):
        Sentences(train="any").setup()


@pytest.mark.parametrize(
    "location",
    [
        {"path": "{}/corpus.zip"},
        {"train": "{}/corpus.zip/corpus/train"},
        {"train": "{}/corpus.zip/corpus/*.tsv"},
        {"train": "zip://corpus/pairs.tsv::{}/corpus.zip"},
        {"path": "file://{}/corpus"},
    ],
    ids=str,
)
def test_a_zip_is_read_like_the_folder_inside_it(corpus, location):
    options = {name: text.format(corpus) for name, text in location.items()}
    assert served(**options, **LANGUAGES) == PAIRS


def test_a_changed_zip_is_unpacked_again(tmp_path):
    for pairs in (PAIRS[:5], PAIRS[5:10]):
        with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
            archive.writestr("pairs.txt", "\n".join(map("\t".join, pairs)))
            archive.writestr("__MACOSX/._pairs.txt", "")
        assert served(path=tmp_path / "a.zip", source=0, target=1) == pairs


def test_a_faulty_zip_is_refused_and_writes_nothing_outside_the_cache(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("../../../../escaped.txt", "a")
    with pytest.raises(DataError, match="lies outside it"):
        served(path=tmp_path / "a.zip", cache_dir=tmp_path / "cache")
    assert not list(tmp_path.rglob("escaped.txt"))
    (tmp_path / "a.zip").write_text("not a zip")
    with pytest.raises(DataError, match=r"a\.zip cannot be unpacked"):
        served(path=tmp_path / "a.zip")


@pytest.fixture
def memory(corpus):
    files = fsspec.filesystem("memory")
    files.put(str(corpus), root := f"/{corpus.name}", recursive=True)
    yield f"memory:/{root}", lambda: files.rm(root, recursive=True)
    files.store.clear()


@pytest.fixture
def http(corpus):
    with web_server(corpus) as server:
        yield server


@pytest.mark.parametrize("protocol", ["memory", "http"])
@pytest.mark.parametrize(
    "location",
    [
        lambda url: {"path": f"{url}/corpus"},
        lambda url: {"path": f"{url}/corpus/"},
        lambda url: {"path": f"{url}/corpus.zip"},
        lambda url: {"path": f"zip://corpus/pairs.tsv::{url}/corpus.zip"},
        lambda url: {"train": f"{url}/corpus/pairs.tsv"},
        lambda url: {"train": f"{url}/corpus/train"},
        lambda url: {"train": f"{url}/corpus/train.*"},
        lambda url: {"train": {s: f"{url}/corpus/train.{end}" for s, end in LANGUAGES.items()}},
    ],
    ids=lambda location: str(location("")),
)
def test_a_url_is_fetched_once(request, monkeypatch, protocol, location):
    monkeypatch.setattr(servers, "PAUSES", ())
    url, take_away = request.getfixturevalue(protocol)
    assert served(**location(url), **LANGUAGES) == PAIRS
    take_away()
    assert served(**location(url), source="en", target="de")
    assert served(**location(url), **LANGUAGES) == PAIRS
    Cache().clear()
    with pytest.raises(DataError, match=r"No file was found at|cannot be fetched"):
        served(**location(url), **LANGUAGES)


def test_a_server_need_not_list_its_folders(corpus, http):
    folder = corpus / "corpus"
    (folder / "index.html").write_text("Nothing to see.")
    (folder / "train.de.gz").write_bytes(gzip.compress((folder / "train.de").read_bytes()))
    (folder / "train.de").unlink()
    assert served(train=f"{http[0]}/corpus/train", **LANGUAGES) == PAIRS
    assert served(train=f"{http[0]}/corpus/pairs.tsv?download=true", **LANGUAGES) == PAIRS


def test_inferring_the_languages_fetches_nothing_again(tmp_path, memory):
    write_pairs(tmp_path / "bare", "train", PAIRS)
    fsspec.filesystem("memory").put(str(tmp_path / "bare"), "/bare", recursive=True)
    data = Seq2SeqDataModule(path="memory://bare")
    data.setup()
    fsspec.filesystem("memory").rm("/bare", recursive=True)
    assert served(path="memory://bare", source="src", target="tgt") == PAIRS


def test_an_unknown_protocol_is_named():
    with pytest.raises(DataError, match="Protocol not known: nothing"):
        served(path="nothing://corpus")


def test_an_arrow_table_is_found_again_by_its_content():
    assert served(path=arrow(PAIRS), **NESTED) == PAIRS
    entries = Cache().entries()
    assert served(train=arrow(PAIRS), **NESTED) == PAIRS
    assert Cache().entries() == entries
    assert served(train=arrow(PAIRS)[1:], **NESTED) == PAIRS[1:]
    for word in "ab":
        coded = pa.array([word]).dictionary_encode()
        assert served(train=pa.table({"source": coded, "target": coded})) == [(word, word)]


def test_a_hugging_face_dataset_is_read_as_selected_and_shuffled():
    datasets = pytest.importorskip("datasets")
    dataset = datasets.Dataset(arrow(PAIRS)).shuffle(seed=0).select(range(20)).with_format("torch")
    expected = [tuple(row["translation"].values()) for row in dataset]
    assert served(train=dataset, **NESTED) == expected != PAIRS[:20]


def test_a_dataset_dict_gives_every_split():
    datasets = pytest.importorskip("datasets")
    splits = datasets.DatasetDict({s: datasets.Dataset(arrow(p)) for s, p in SPLITS.items()})
    data = pickle.loads(pickle.dumps(Seq2SeqDataModule(path=splits, **NESTED)))
    for split, pairs in zip(("train", "val", "test"), SPLITS.values(), strict=True):
        assert data.texts(split, "source", range(len(pairs))) == [source for source, _ in pairs]
    with pytest.raises(DataError, match="one split here"):
        served(train=splits, **NESTED)


@pytest.mark.parametrize(
    ("location", "columns", "counts"),
    [
        ("scitldr", ("source", "target.0"), [1992, 619, 618]),
        ("bbc_news_summary/Train Val Test Split.zip", ("document", "summary"), [1335, 445, 445]),
        ("tatoeba_de_en/deu-eng.zip/deu.txt", (0, 1), [169_197]),
        ("e2e/devset.csv", ("mr", "ref"), [4672]),
        ("cnndm_samples/train_sample.zip", ("article", "highlights"), [100]),
        ("cnndm_samples/cnndm_sample.train.0.json", ("src", "tgt"), [6]),
    ],
)
def test_real_tables_have_their_published_counts(corpora, location, columns, counts):
    data = Seq2SeqDataModule(path=corpora / location, source=columns[0], target=columns[1])
    assert [
        len(rows) for s in ("train", "val", "test") if (rows := data.feed.supply.input(s))
    ] == counts
