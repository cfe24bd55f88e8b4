"""A model refuses data that it cannot take, and options that would do nothing."""

import pytest

from lit_batching import (
    AbstractiveDataModule,
    DataError,
    ExtractiveDataModule,
    LanguageModelDataModule,
    Seq2SeqDataModule,
    TextGenDataModule,
    models,
)
from tests.support import trainer, write_corpus

PAIRS, TEXTGEN = Seq2SeqDataModule, TextGenDataModule


@pytest.mark.parametrize(
    ("module", "of_data", "kind", "of_model", "message"),
    [
        (PAIRS, {}, "LanguageModel", {}, "takes LanguageModelBatches"),
        (PAIRS, {}, "Extractor", {}, "takes ExtractiveBatches"),
        (PAIRS, {}, "Inflector", {}, "takes InflectionBatches"),
        (PAIRS, {}, "Summariser", {}, "takes AbstractiveBatches"),
        (PAIRS, {}, "TextGenerator", {}, "takes TextGenBatches"),
        (PAIRS, {}, "TreeModel", {}, "takes TreeBatches"),
        (ExtractiveDataModule, {}, "Translator", {}, "takes PairBatches"),
        (LanguageModelDataModule, {}, "Translator", {}, "needs a source vocabulary"),
        (TEXTGEN, {"tokenizer": "raw"}, "Translator", {}, "needs ids"),
        (TEXTGEN, {"source_format": "sentences"}, "Translator", {}, "model=generator"),
        (TEXTGEN, {"target_format": "sentences"}, "Translator", {}, "model=generator"),
        (AbstractiveDataModule, {}, "Summariser", {}, "model.copy=False needs"),
        (PAIRS, {}, "Translator", {"copy": True}, "model.copy=True needs"),
        (PAIRS, {}, "Translator", {"share_embeddings": True}, "share_vocab"),
        (PAIRS, {}, "Translator", {"length_ratio": -1}, "length_ratio must be"),
        (PAIRS, {}, "Translator", {"width": 9, "heads": 3}, "must be even"),
        (AbstractiveDataModule, {}, "Summariser", {"bleu_lowercase": True}, "scores no BLEU"),
        (LanguageModelDataModule, {}, "LanguageModel", {"beam": 0}, "beam must be"),
    ],
)
def test_a_mismatch_is_refused_before_training(tmp_path, module, of_data, kind, of_model, message):
    data, run = module(path=write_corpus(tmp_path), **of_data), trainer(max_steps=1)
    sizes = {name: len(vocab) for name, vocab in data.vocabs.items()}
    with pytest.raises(DataError, match=message):
        run.fit(getattr(models, kind)(sizes, **of_model), datamodule=data)
    assert run.global_step == 0


@pytest.mark.parametrize("stage", ["validate", "test", "predict"])
def test_every_stage_refuses_another_tasks_batches(tmp_path, stage):
    data = Seq2SeqDataModule(path=write_corpus(tmp_path))
    with pytest.raises(DataError, match="LanguageModelBatch"):
        getattr(trainer(), stage)(models.LanguageModel({"target": 50}), datamodule=data)


@pytest.mark.parametrize("layout", ["as_transformers", "as_fairseq"])
def test_attributes_are_not_passed_off_as_a_sequence(tmp_path, layout):
    data = TextGenDataModule(path=write_corpus(tmp_path), source_format="attributes")
    with pytest.raises(DataError, match="one sequence a row"):
        getattr(next(iter(data.train_dataloader())), layout)()
