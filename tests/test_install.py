"""The wheel works away from the repository, alone and under a user's own Hydra application."""

import json
import re
import zipfile

import pytest

from tests.support import ROOT, python, write_lines

pytestmark = pytest.mark.xdist_group("wheel")

MODEL = """
import lightning, torch

class MyModel(lightning.LightningModule):
    def __init__(self, vocab_sizes, width):
        super().__init__()
        self.table = torch.nn.Embedding(vocab_sizes["source"], width)

    def training_step(self, batch, batch_idx):
        return self.table(batch.source).square().sum() * batch.loss_scale

    def validation_step(self, batch, batch_idx):
        self.log("val/loss", float(batch.source.ndim), batch_size=1)

    def test_step(self, batch, batch_idx):
        self.log("test/width", float(self.table.embedding_dim), batch_size=1)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())
"""
SHORT = ["trainer.accelerator=cpu", "trainer.fast_dev_run=true", "hydra.run.dir=run"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    python("-m", "hatchling", "build", "--target", "wheel", "--directory", folder)
    with zipfile.ZipFile(*folder.glob("*.whl")) as wheel:
        wheel.extractall(folder)
    return folder


@pytest.fixture
def run(site, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(site))

    def run(*arguments):
        python(*arguments, *SHORT, cwd=tmp_path)
        assert f"{site}/lit_batching/conf" in (tmp_path / "run/.hydra/hydra.yaml").read_text()
        return json.loads((tmp_path / "run/metrics.json").read_text())

    return run


def test_the_wheel_holds_the_types_and_every_config(site):
    def configs(root):
        return {file.relative_to(root) for file in root.glob("conf/**/*.yaml")}

    assert configs(site / "lit_batching") == configs(ROOT)
    assert (site / "lit_batching/py.typed").exists()


def test_its_command_runs_in_an_empty_folder(site, run):
    scripts = next(site.glob("*.dist-info/entry_points.txt")).read_text()
    module, function = re.search(r"lit-batching = (.+):(.+)", scripts).groups()
    assert "test/bleu" in run(
        "-c", f"from {module} import {function}; {function}()", "data=seq2seq"
    )


def test_the_manuals_own_application_trains_its_own_model(run, tmp_path):
    manual = (ROOT / "docs/configuration.md").read_text()
    for name, content in re.findall(r"```(?:yaml|py)\n# ([\w/.]+).*?\n(.*?)```", manual, re.DOTALL):
        write_lines(tmp_path / name, [content])
    write_lines(tmp_path / "my_project.py", [MODEL])
    assert run("app.py", "data=seq2seq", "model=mine") == {"val/loss": 2, "test/width": 256}
    assert "seed: 7" in (tmp_path / "run/.hydra/config.yaml").read_text()
