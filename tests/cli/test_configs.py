"""Every shipped config composes, and every task runs from the command line."""

import json

import pytest
from hydra import compose, initialize_config_dir

from lit_batching.cli.main import CONF
from tests.support import train_py, write_lines

CHOICES = [f"{file.parent.name}={file.stem}" for file in sorted(CONF.glob("*/*.yaml"))]
TASKS = ["seq2seq", "abstractive", "extractive", "tree", "inflection", "textgen", "lm"]


@pytest.mark.parametrize("choice", CHOICES)
def test_a_shipped_config_composes(choice):
    with initialize_config_dir(str(CONF), version_base="1.3"):
        config = compose("config", [choice, "data.max_tokens=9", "trainer.fast_dev_run=true"])
    assert config.data._target_.endswith("DataModule") and config.model._target_


@pytest.mark.parametrize("task", TASKS)
def test_a_task_runs_each_stage_quietly_and_its_checkpoint_knows_it(tmp_path, task):
    limits = [f"trainer.limit_{split}_batches=2" for split in ("train", "val", "test", "predict")]
    train_py(tmp_path / "dev", f"data={task}", "trainer.fast_dev_run=true")
    done, metrics = train_py(tmp_path, f"data={task}", "trainer.max_epochs=1", *limits)
    assert {"val/loss", "test/loss"} <= set(metrics) and ".py:" not in done.stderr
    checkpoint = f"ckpt_path={tmp_path}/checkpoints/last.ckpt"
    train_py(tmp_path / "later", "stage=predict", checkpoint, *limits)
    assert (tmp_path / "later/predictions.txt").read_text().strip()


def test_a_report_needs_no_model_and_no_devices(tmp_path):
    done, _ = train_py(tmp_path, "stage=report", "trainer.devices=8", "model.width=nonsense")
    assert "3,000" in done.stdout and json.loads((tmp_path / "report.json").read_text())


def test_a_model_of_ones_own_joins_through_a_config_folder(tmp_path):
    lines = ["_target_: lit_batching.models.Translator", "width: 8", "heads: 1"]
    write_lines(tmp_path / "conf/model/mine.yaml", lines)
    short = ["trainer.fast_dev_run=true", "--config-dir", tmp_path / "conf"]
    _, metrics = train_py(tmp_path, "model=mine", *short)
    assert "width: 8" in (tmp_path / ".hydra/config.yaml").read_text() and metrics["test/loss"]


@pytest.mark.parametrize(
    ("overrides", "packed"),
    [
        ([], True),
        (["experiment=multi30k", "data.max_shapes=1"], True),
        (["data.pack=false"], False),
        (["data.copy=true"], False),
        (["data.order=fairseq"], False),
        (["data.batch_size=32"], False),
        (["data.left_pad_source=true"], False),
        (["model=pretrained"], False),
        (["model._target_=my_project.Model"], False),
    ],
    ids=str,
)
def test_translation_packs_unless_the_model_or_an_option_needs_padding(overrides, packed):
    with initialize_config_dir(str(CONF), version_base="1.3"):
        assert compose("config", ["data=seq2seq", *overrides]).data.pack is packed


def test_a_checkpoint_that_needs_padding_gets_it(tmp_path):
    short = ["model.width=16", "trainer.max_steps=2", "trainer.limit_test_batches=1"]
    last = "checkpoints/last.ckpt"
    train_py(tmp_path / "copying", "data.copy=true", *short)
    train_py(tmp_path / "tuned", f"init_from={tmp_path}/copying/{last}", *short)
    _, packed = train_py(tmp_path / "packed", *short[:2])
    left = ["stage=test", f"ckpt_path={tmp_path}/packed/{last}", "data.left_pad_source=true"]
    assert train_py(tmp_path, *left)[1]["test/loss"] == pytest.approx(packed["test/loss"], 1e-5)
