"""One job: build the data, model and Trainer, run the stage, and write the metrics."""

import json
import logging
from pathlib import Path
from typing import Any

import torch
from hydra.core.hydra_config import HydraConfig
from hydra.utils import instantiate
from lightning.pytorch import LightningModule
from omegaconf import DictConfig

from lit_batching.cli.checkpoints import KEY, Run, metrics_of, read_checkpoint
from lit_batching.cli.fitting import fit
from lit_batching.cli.report import write_report
from lit_batching.cli.toys import toy_options
from lit_batching.cli.trainer import count_ranks, make_trainer
from lit_batching.errors import DataError, check_choice
from lit_batching.loading.options import SPLITS
from lit_batching.loading.text_datamodule import TextDataModule

log = logging.getLogger("lit_batching")

STAGES = ("fit", "test", "predict", "report")
OF_THE_OLD_CORPUS = dict.fromkeys(("length_limits", "found_budget", "carving")) | {
    "columns": [None] * 2
}


def run_job(config: DictConfig) -> float | None:
    stage, resumed, initial = config.stage, config.ckpt_path, config.init_from
    check_choice("stage", stage, STAGES)
    if resumed and initial:
        raise DataError("Give ckpt_path to resume or init_from to start afresh, not both.")
    if stage in ("test", "predict") and not (resumed or initial):
        raise DataError(f"stage={stage} needs a trained model. Give ckpt_path=FILE.")
    checkpoint = read_checkpoint(resumed or initial) if resumed or initial else {}
    run = Run(config, checkpoint.get(KEY), ("data", "model", "trainer") if resumed else ("model",))
    folder = Path(HydraConfig.get().runtime.output_dir)

    data = _make_data(run, folder, checkpoint, resuming=bool(resumed))
    if stage == "report":
        write_report(
            data, count_ranks(config.trainer), folder, config.trainer.accumulate_grad_batches
        )
        return None
    data.setup(stage)
    model = _make_model(run, data, checkpoint)
    trainer = make_trainer(run, data, folder)
    metrics: dict[str, float] = {}
    if stage == "fit":
        if data.input("test") is not None:
            data.setup("test")  # a bad file should not wait for the end of training
        metrics = fit(run, trainer, model, data, checkpoint if resumed else {}, folder)
    if stage == "predict":
        trainer.predict(model, datamodule=data, return_predictions=False)
    elif stage == "test" or data.input("test") is not None:
        trainer.test(model, datamodule=data)
        metrics |= metrics_of(trainer)
    if trainer.is_global_zero:
        file = folder / "metrics.json"
        same_model = file.exists() and (stage != "fit" or resumed)
        earlier = json.loads(file.read_text()) if same_model else {}
        file.write_text(json.dumps(earlier | metrics, indent=2) + "\n")
        log.info("Results are in %s", folder)
    return metrics.get(run.config.monitor)


def _make_data(
    run: Run, folder: Path, checkpoint: dict[str, Any], resuming: bool
) -> TextDataModule[Any]:
    if published := run.use_published():
        log.info("No training data was given, so it is %s", published["train"])
    options = run.options("data")
    if all(options.get(location) is None for location in ("path", "corpora", *SPLITS)):
        toy = toy_options(str(run.choices["data"]), folder / "toy")
        if options["batch_size"]:
            toy.pop("max_tokens", None)
        options |= {name: value for name, value in toy.items() if options[name] is None}
        log.info("No data was given, so this is a toy corpus: %s. Set data.path.", toy["path"])
    data: TextDataModule[Any] = _build(run.config.data, options)
    if checkpoint:
        if (state := checkpoint.get(type(data).__qualname__)) is None:
            raise DataError(f"The checkpoint is for data={checkpoint[KEY]['choices']['data']}.")
        data.load_state_dict(state if resuming else state | OF_THE_OLD_CORPUS)
    return data


def _make_model(run: Run, data: TextDataModule[Any], checkpoint: dict[str, Any]) -> LightningModule:
    torch.manual_seed(data.seed)
    sizes = {name: len(vocab) for name, vocab in data.vocabs.items()}
    model: LightningModule = _build(run.config.model, run.options("model") | {"vocab_sizes": sizes})
    if checkpoint:
        try:
            model.load_state_dict(checkpoint["state_dict"])
        except RuntimeError as error:
            first = str(error).splitlines()[1].strip()[:200]
            raise DataError(f"The model's options do not fit the checkpoint: {first}") from error
    return model


def _build(config: DictConfig, options: dict[str, Any]) -> Any:
    """Called outside `instantiate`, which would wrap errors and interpret the options."""
    return instantiate(config, _partial_=True, _convert_="all")(**options)
