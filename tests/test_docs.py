"""The manual's Python examples run, and print what it says they print."""

import os
import re
import runpy

import pytest

from tests.support import ROOT

EXAMPLE = re.compile(r"```python\n(.*?)```\n(?:\n?```\n(.*?)```)?", re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text()], ids=lambda p: p.stem
)
def test_a_pages_examples_run(page, tmp_path, monkeypatch, capsys):
    if page.stem == "pretrained" and not os.environ.get("LIT_BATCHING_HUB"):
        pytest.skip("downloads a model: set LIT_BATCHING_HUB=1")
    monkeypatch.chdir(tmp_path)
    names = {}
    for number, (code, printed) in enumerate(EXAMPLE.findall(page.read_text())):
        (script := tmp_path / f"example_{number}.py").write_text(code)
        names = runpy.run_path(script, names)
        assert capsys.readouterr().out.endswith(printed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
