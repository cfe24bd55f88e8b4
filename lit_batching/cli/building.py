"""A job's DataModule and model, from their options and any checkpoint."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import torch
from hydra.utils import instantiate
from lightning.pytorch import LightningModule
from omegaconf import DictConfig

from lit_batching.cli.checkpoints import load_weights
from lit_batching.cli.launch import typed
from lit_batching.cli.run import Run
from lit_batching.cli.toys import toy_options
from lit_batching.corpus.catalog import CHECKPOINTED
from lit_batching.corpus.trained import history_in, history_state
from lit_batching.errors import DataError, IdleOption
from lit_batching.lightning.text_datamodule import TextDataModule
from lit_batching.options import SPLITS

log = logging.getLogger("lit_batching")

T = TypeVar("T")

OF_THE_VOCABULARY = (
    *("tokenizer", "special_tokens", "lowercase", "normalize"),
    *("vocab_size", "min_count", "share_vocab", "special_ids"),
)
OF_THE_OLD_CORPUS = dict.fromkeys(("length_limits", "found_budget", "carving")) | {
    "columns": [None] * 2
}


def make_data(run: Run, folder: Path) -> TextDataModule[Any]:
    """With every split that the stage needs read and checked."""
    if published := run.use_published():
        log.info("No training data was given, so it is %s", published["train"])
    toy: dict[str, Any] = {}
    if all(run.options("data").get(location) is None for location in ("path", "corpora", *SPLITS)):
        toy = toy_options(str(run.choices["data"]), folder / "toy")
        if run.options("data")["batch_size"]:
            toy.pop("max_tokens", None)
        log.info("No data was given, so this is a toy corpus: %s. Set data.path.", toy["path"])

    def make(options: dict[str, Any]) -> TextDataModule[Any]:
        options |= {name: value for name, value in toy.items() if options[name] is None}
        data: TextDataModule[Any] = _partial(run.config.data)(**options)
        if checkpoint := run.start.checkpoint:
            _check_typed(run, data, options)
            state: dict[str, Any] = _state_in(checkpoint, data, run) | {
                "defaults": {}
            }  # the run's record has them
            state = state | history_state(history_in(state))  # which outlasts the old corpus
            data.load_state_dict(state if run.start.resumes else state | OF_THE_OLD_CORPUS)
        if (stage := run.config.stage) != "report":
            data.setup(stage)
        if stage == "fit" and data.feed.has("test"):
            data.setup("test")  # a bad file should not wait for the end of training
        return data

    return _without_idle_inheritance(run, "data", make)


def make_model(run: Run, data: TextDataModule[Any]) -> LightningModule:
    build = _partial(run.config.model)
    sizes = {name: len(vocab) for name, vocab in data.vocabs.items()}

    def make(options: dict[str, Any]) -> LightningModule:
        torch.manual_seed(data.seed)
        model: LightningModule = build(**options, vocab_sizes=sizes)
        return model

    model = _without_idle_inheritance(run, "model", make)
    if checkpoint := run.start.checkpoint:
        try:
            load_weights(model, checkpoint)
        except RuntimeError as error:
            first = str(error).splitlines()[1].strip()[:200]
            raise DataError(f"The model's options do not fit the checkpoint: {first}") from error
    return model


def _state_in(checkpoint: dict[str, Any], data: TextDataModule[Any], run: Run) -> dict[str, Any]:
    """A task's mixture, such as data=lm_mixture, shares its checkpoints."""
    mixtures = [kind for kind in type(data).__subclasses__() if kind.FOLDERS_ARE_CORPORA]
    related = type(data).__bases__ if data.FOLDERS_ARE_CORPORA else mixtures
    for kind in (type(data), *(() if run.start.resumes else related)):
        if kind.__qualname__ in checkpoint:
            return dict(checkpoint[kind.__qualname__])
    raise DataError(f"The checkpoint is for data={run.start.record['choices']['data']}. Use that.")


def _check_typed(run: Run, data: TextDataModule[Any], options: dict[str, Any]) -> None:
    saved = run.start.record["data"]
    for name in (*OF_THE_VOCABULARY, *CHECKPOINTED, *data.CHECKPOINTED):
        if f"data.{name}" in typed() and saved.get(name, options[name]) != options[name]:
            raise IdleOption(f"data.{name}", f"The model was trained with {name}={saved[name]}.")


def _without_idle_inheritance(run: Run, group: str, make: Callable[[dict[str, Any]], T]) -> T:
    """An option that would do nothing is refused only if it was typed, not if it was inherited."""
    while True:
        try:
            return make(run.options(group))
        except IdleOption as idle:
            if idle.option not in run.inherited[group]:
                raise
            del run.inherited[group][idle.option]


def _partial(config: DictConfig) -> Any:
    """Called outside `instantiate`, which would wrap errors and interpret the options."""
    return instantiate(config, _partial_=True, _convert_="all")
