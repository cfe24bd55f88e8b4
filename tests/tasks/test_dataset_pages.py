import re

import pytest

from tests.support import ROOT


@pytest.mark.parametrize("page", ["your-own-dataset", "mixtures"])
def test_the_pages_examples_run_and_their_assertions_hold(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / f"docs/{page}.md").read_text(encoding="utf-8")
    code = "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    assert "assert" in code
    exec(code, {})
