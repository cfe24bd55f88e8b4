"""Web servers as they are: with queries, failures, encodings and listings of their own."""

import gzip
import threading
import time
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from lit_batching import DataError, Seq2SeqDataModule
from lit_batching.corpus import servers
from tests.formats.test_whole_files import CODECS, LINES, TEXT, documents, tar_of, texts, write
from tests.support import write_lines, write_pairs


@pytest.fixture
def web(tmp_path, monkeypatch):
    """Serves `tmp_path`. `answer` may give a request a status, or headers and a body."""
    monkeypatch.setattr(servers, "PAUSES", (0, 0, 0))
    site = SimpleNamespace(answer=lambda path: None)

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            if (answer := site.answer(self.path)) is None:
                return super().send_head()
            if isinstance(answer, int):
                return self.send_error(answer)
            self.send_response(200)
            for name, value in {"Content-Length": len(answer[1]), **answer[0]}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(answer[1] * (self.command == "GET"))
            return None

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        site.url = f"http://127.0.0.1:{server.server_port}"
        yield site
        server.shutdown()


def targets(url):
    return texts(Seq2SeqDataModule(test=url, source="de", target="en"), "test")


@pytest.mark.parametrize("query", ["?download=1", "?key=a/b%2B.zip&raw", "?raw"])
def test_a_query_changes_nothing_but_the_requests(tmp_path, web, query):
    web.answer = lambda path: None if query[1:4] in path else 403
    with zipfile.ZipFile(tmp_path / "c.zip", "w") as archive:
        archive.writestr("README.md", "no data")
        archive.writestr("train.txt", TEXT)
    write(tmp_path / "c.tgz", gzip.compress(tar_of({"README.md": b"no", "train.txt": TEXT})))
    write(tmp_path / "c/train.txt", TEXT)
    for name in "c.zip", "c.tgz", "c.zip/train.txt", "c/train.txt", "c/", "c/*.txt":
        assert documents(path=f"{web.url}/{name}{query}") == LINES
    assert documents(train=f"{web.url}/c.zip{query}") == LINES
    write_pairs(tmp_path, "test", [("a", "b")], ("de", "en"))
    assert targets(f"{web.url}/test{query}") == ["b"]


@pytest.mark.parametrize("suffix", [".zst", ".lz4"])
def test_a_prefix_is_tried_with_every_codec(tmp_path, web, suffix):
    for language in "de", "en":
        write(tmp_path / f"test.{language}{suffix}", CODECS[suffix](TEXT))
    web.answer = lambda path: None if path.endswith(suffix) else 403  # as a bucket does
    assert targets(f"{web.url}/test") == LINES


@pytest.mark.parametrize("failure", [429, 503, "silence", ({"Content-Length": 9}, b"cut")], ids=str)
@pytest.mark.parametrize("request_number", range(3))
def test_a_passing_failure_is_retried(tmp_path, web, monkeypatch, failure, request_number):
    monkeypatch.setattr(servers, "SILENCE", 0.3 if failure == "silence" else 9)
    write_pairs(tmp_path, "test", [("a", "b")], ("de", "en"))
    answers = iter([None] * request_number + [failure] * 2)

    def answer(path):
        given = next(answers, None) if path == "/test.en" else None
        return time.sleep(0.4) if given == "silence" else given

    web.answer = answer
    assert targets(f"{web.url}/test") == ["b"]


@pytest.mark.parametrize("status", [401, 403, 429, 503])
@pytest.mark.parametrize("name", ["c/test", "c", "c/test.*", "**/test.*"])
def test_a_lasting_failure_is_named_and_never_cached(tmp_path, web, status, name):
    write_pairs(tmp_path / "c", "test", [("a", "b")], ("de", "en"))
    for failing in "/c/test.en", "/c/":
        web.answer = lambda path, failing=failing: status if path.startswith(failing) else None
        with pytest.raises(DataError, match=f"cannot be fetched .*{status}"):
            targets(f"{web.url}/{name}")
    web.answer = lambda path: None
    assert targets(f"{web.url}/{name}") == ["b"]


@pytest.mark.parametrize(("name", "layers"), [("a.txt.gz", 1), ("a.txt.gz", 2), ("a.txt", 1)])
def test_content_encoding_changes_nothing(web, name, layers):
    body = gzip.compress(TEXT if layers == 1 else gzip.compress(TEXT))
    web.answer = lambda path: ({"Content-Encoding": "gzip"}, body)
    assert documents(train=f"{web.url}/{name}") == LINES


def test_only_a_listings_own_files_are_fetched(tmp_path, web):
    write(tmp_path / "c/train a.txt", TEXT)
    links = ["?C=N;O=D", "/", "../", "./", "#top", "mailto:a", "/icons/a.gif", "./train%20a.txt"]
    page = "".join(f'<a href="{link}">link</a>' for link in links).encode()
    web.answer = lambda path: ({"Content-Type": "text/html"}, page) if path == "/c/" else None
    assert documents(path=f"{web.url}/c") == documents(train=f"{web.url}/c/*") == LINES


def test_remote_subfolders_are_read_as_local_ones(tmp_path, web):
    for name in "c/train/a/1", "c/train/b", "c/dev/c":
        write_lines(tmp_path / f"{name}.txt", [name[-1]])
    assert documents(path=f"{web.url}/c") == ["1", "b"]
    assert documents("val", path=f"{web.url}/c") == ["c"]
    assert documents(train=[f"{web.url}/c/train/**/*.txt", tmp_path / "c/dev"]) == list("1bc")
