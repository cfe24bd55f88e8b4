"""Losses equal the model's own, computed an example at a time with its own tokenizer."""

import os

import pytest
import torch

from lit_batching import DataError, LanguageModelDataModule, Seq2SeqDataModule
from lit_batching.models.pretrained import PretrainedLanguageModel, PretrainedTranslator
from tests.support import flat, train_py, trainer, write_lines, write_pairs
from tests.text.subword_support import hugging_face_tokenizer, pairs, sentences

transformers = pytest.importorskip("transformers")
hub = pytest.mark.skipif(
    not os.environ.get("LIT_BATCHING_HUB"), reason="LIT_BATCHING_HUB=1 allows downloads"
)

PAIRS, LINES = pairs(12), sentences(12)


def save_tiny(style, folder):
    own = hugging_face_tokenizer(style)
    ids = {f"{role}_token_id": getattr(own, f"{role}_token_id") for role in ("pad", "bos", "eos")}
    ids["vocab_size"], kind = len(own), transformers.AutoModelForSeq2SeqLM
    if style == "t5":
        sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
        config = transformers.T5Config(**ids, **sizes, decoder_start_token_id=own.pad_token_id)
    elif style == "bart":
        half = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
        sizes = {f"{side}_{k}": n for side in ("encoder", "decoder") for k, n in half.items()}
        config = transformers.BartConfig(**ids, **sizes, d_model=16, init_std=0.5)
    else:
        sizes = {"n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 64}
        config = transformers.GPT2Config(**ids, **sizes, initializer_range=0.5)
        kind = transformers.AutoModelForCausalLM
    torch.manual_seed(0)
    kind.from_config(config).save_pretrained(folder)
    own.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return {s: save_tiny(s, tmp_path_factory.mktemp(s)) for s in ("t5", "bart", "gpt2")}


def model_for(kind, data, name, **options):
    return kind({side: len(vocab) for side, vocab in data.vocabs.items()}, name, **options)


def validation_loss(model, data):
    return trainer().validate(model, datamodule=data, verbose=False)[0]["val/loss"]


@torch.no_grad()
def own_pair_loss(name, examples):
    own = transformers.AutoTokenizer.from_pretrained(name)
    network = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    inputs = [own(a, text_target=b, return_tensors="pt") for a, b in examples]
    total = sum(network(**one).loss * one.labels.numel() for one in inputs)
    return float(total / sum(one.labels.numel() for one in inputs))


@torch.no_grad()
def own_causal_loss(name, lines):
    own = transformers.AutoTokenizer.from_pretrained(name)
    network = transformers.AutoModelForCausalLM.from_pretrained(name)
    inputs = [torch.tensor([own.encode(own.bos_token + line + own.eos_token)]) for line in lines]
    total = sum(network(ids, labels=ids).loss * (ids.numel() - 1) for ids in inputs)
    return float(total / sum(ids.numel() - 1 for ids in inputs))


@pytest.mark.parametrize("style", ["t5", "bart"])
def test_an_encoder_decoders_loss_is_its_own(tiny, tmp_path, style):
    write_pairs(tmp_path, "valid", PAIRS)
    data = Seq2SeqDataModule(path=tmp_path, tokenizer=tiny[style], max_tokens=100)
    ours = validation_loss(model_for(PretrainedTranslator, data, tiny[style]), data)
    assert ours == pytest.approx(own_pair_loss(tiny[style], PAIRS), rel=1e-5)


@pytest.mark.parametrize("pack", [False, True])
def test_a_causal_models_loss_is_its_own(tiny, tmp_path, pack):
    name, path = tiny["gpt2"], write_lines(tmp_path / "valid.txt", LINES)
    data = LanguageModelDataModule(val=path, tokenizer=name, max_tokens=100, pack=pack)
    model = model_for(PretrainedLanguageModel, data, name).eval()
    expected = pytest.approx(own_causal_loss(name, LINES), rel=1e-5)
    assert validation_loss(model, data) == expected
    batches = list(data.val_dataloader())
    total = sum(model.network(**b.as_transformers()).loss.item() * b.num_tokens for b in batches)
    assert total / sum(batch.num_tokens for batch in batches) == expected


def test_a_batch_is_what_the_collator_of_transformers_gives(tiny, tmp_path):
    own = transformers.AutoTokenizer.from_pretrained(tiny["bart"])
    data = Seq2SeqDataModule(
        path=write_pairs(tmp_path, "train", PAIRS), tokenizer=own, order="file"
    )
    [batch] = data.train_dataloader()
    collated = transformers.DataCollatorForSeq2Seq(own)([own(a, text_target=b) for a, b in PAIRS])
    torch.testing.assert_close(batch.as_transformers(), dict(collated))


@pytest.mark.parametrize("beam", [1, 2])
@pytest.mark.parametrize("style", ["bart", "gpt2"])
def test_a_prediction_does_not_depend_on_its_batch(tiny, tmp_path, style, beam):
    path, name, outputs = write_lines(tmp_path / "input.txt", LINES[:5]), tiny[style], []
    for size in (1, 5):
        if style == "gpt2":
            data = LanguageModelDataModule(predict=path, tokenizer=name, batch_size=size)
            model = model_for(PretrainedLanguageModel, data, name, beam=beam, max_new_tokens=4)
        else:
            data = Seq2SeqDataModule(predict=path, tokenizer=name, batch_size=size)
            limits = {"length_ratio": 0.3, "length_margin": 1}
            model = model_for(PretrainedTranslator, data, name, beam=beam, **limits)
        outputs.append(flat(trainer().predict(model, datamodule=data)))
    assert outputs[0] == outputs[1] and len(set(outputs[0])) > 1


def test_fine_tuning_has_dropout_on(tiny):
    assert all(part.training for part in PretrainedTranslator({"target": 4}, tiny["t5"]).modules())


def test_data_that_does_not_fit_the_model_is_explained(tiny, tmp_path):
    name, path = tiny["gpt2"], write_lines(tmp_path / "valid.txt", ["dog " * 100])
    model = PretrainedLanguageModel({"target": 4}, name)
    with pytest.raises(DataError, match=r"Set data\.max_length=64"):
        validation_loss(model, LanguageModelDataModule(val=path, tokenizer=name))
    with pytest.raises(DataError, match="needs its own tokenizer"):
        validation_loss(model, LanguageModelDataModule(train=path, val=path))
    with pytest.raises(DataError, match="names no pretrained model"):
        PretrainedTranslator({"target": 4}, "whitespace")
    with pytest.raises(DataError, match="vocabulary is larger"):
        PretrainedTranslator({"target": 10_000}, tiny["t5"])
    with pytest.raises(DataError, match="cannot be loaded by AutoModelForSeq2SeqLM"):
        PretrainedTranslator({"target": 4}, name)


def test_the_command_line_fine_tunes_and_scores(tiny, tmp_path):
    for split in ("train", "valid", "test"):
        write_pairs(tmp_path, split, PAIRS)
    data = [f"data.path={tmp_path}", f"data.tokenizer={tiny['t5']}"]
    model = ["model=pretrained", "model.learning_rate=0.03", "model.warmup_steps=1"]
    _, metrics = train_py(tmp_path / "run", *data, *model, "trainer.max_epochs=5")
    assert metrics["test/loss"] < own_pair_loss(tiny["t5"], PAIRS) - 0.3
    assert "test/bleu" in metrics
    assert len((tmp_path / "run/predictions.txt").read_text().splitlines()) == len(PAIRS)


def test_the_command_line_summarises_with_a_prefix_and_scores_rouge(tiny, tmp_path):
    for split in ("train", "valid", "test"):
        write_pairs(tmp_path, split, PAIRS)
    data = [f"data.path={tmp_path}", f"data.tokenizer={tiny['t5']}", "data.source_prefix='a: '"]
    options = "data=abstractive", "model=pretrained", "trainer.max_epochs=1"
    _, metrics = train_py(tmp_path / "run", *options, *data)
    assert "test/rouge1" in metrics and "test/bleu" not in metrics


@hub
def test_t5_small_has_its_own_loss_on_multi30k(corpora):
    name, prefix = "google-t5/t5-small", "translate English to German: "
    options = {"source": "en", "target": "de", "tokenizer": name, "source_prefix": prefix}
    whole = Seq2SeqDataModule(path=corpora / "multi30k_de_en/raw", **options)
    sources, targets = (whole.texts("val", side, range(40)) for side in ("source", "target"))
    table = pytest.importorskip("pyarrow").table({"en": sources, "de": targets})
    data = Seq2SeqDataModule(val=table, **options)
    expected = own_pair_loss(name, zip([prefix + s for s in sources], targets, strict=True))
    ours = validation_loss(model_for(PretrainedTranslator, data, name), data)
    assert ours == pytest.approx(expected, rel=1e-5)


@hub
@pytest.mark.parametrize("pack", [False, True])
def test_distilgpt2_has_its_own_loss_on_wikitext2(corpora, tmp_path, pack):
    name, text = "distilbert/distilgpt2", (corpora / "wikitext2/valid.txt").read_text("utf-8")
    lines = [line for line in text.split("\n") if line.strip()][:12]
    path = write_lines(tmp_path / "valid.txt", lines)
    data = LanguageModelDataModule(val=path, tokenizer=name, pack=pack, max_tokens=1024)
    ours = validation_loss(model_for(PretrainedLanguageModel, data, name), data)
    assert ours == pytest.approx(own_causal_loss(name, lines), rel=1e-5)


def save_multilingual(folder, architecture, template, **generation):
    own = hugging_face_tokenizer("mbart")
    specials = [(token, own.convert_tokens_to_ids(token)) for token in ("</s>", "<de>")]
    processors = pytest.importorskip("tokenizers").processors
    own.backend_tokenizer.post_processor = processors.TemplateProcessing(
        template, special_tokens=specials
    )
    half = {"layers": 1, "attention_heads": 2, "ffn_dim": 16}
    config = transformers.AutoConfig.for_model(
        architecture,
        **{f"{side}_{k}": n for side in ("encoder", "decoder") for k, n in half.items()},
        **dict.fromkeys(("eos_token_id", "decoder_start_token_id"), own.eos_token_id),
        pad_token_id=own.pad_token_id,
        vocab_size=len(own),
        d_model=16,
        init_std=0.5,
    )
    torch.manual_seed(0)
    network = transformers.AutoModelForSeq2SeqLM.from_config(config)
    network.generation_config.update(**generation)
    network.save_pretrained(folder)
    own.save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("beam", [1, 2])
@pytest.mark.parametrize(
    ("architecture", "template", "opening"),
    [
        ("m2m_100", "<de> $A </s>", ["</s>", "<de>"]),
        ("mbart", "<de> $A </s>", ["</s>", "<de>"]),
        ("mbart", "$A </s> <de>", ["<de>"]),
    ],
)
def test_generation_opens_as_training_does(tmp_path, architecture, template, opening, beam):
    name, seen = save_multilingual(tmp_path / "model", architecture, template), []
    data = Seq2SeqDataModule(predict=write_lines(tmp_path / "in.txt", LINES[:2]), tokenizer=name)
    model = model_for(PretrainedTranslator, data, name, beam=beam, length_ratio=0)
    model.network.get_decoder().embed_tokens.register_forward_pre_hook(
        lambda _, inputs: seen.append(inputs[0])
    )
    assert not any("<de>" in text[:4] for text in flat(trainer().predict(model, datamodule=data)))
    read = [[data.target_vocab.tokens[i] for i in row] for row in seen[0].tolist()]
    assert read == [opening] * 2 * beam


def test_a_models_own_least_length_holds_until_it_learns_shorter_targets(tmp_path):
    name = save_multilingual(tmp_path / "model", "bart", "$A </s>", min_length=40)
    for split in ("train", "test"):
        write_pairs(tmp_path, split, PAIRS[:3])
    data = Seq2SeqDataModule(path=tmp_path, tokenizer=name)
    model = model_for(PretrainedTranslator, data, name, learning_rate=0)
    model.network.final_logits_bias[0, data.target_vocab.end_id] = 100
    assert all(len(text) > 20 for text in flat(trainer().predict(model, datamodule=data)))
    trainer(max_steps=1).fit(model, datamodule=data)
    assert flat(trainer().predict(model, datamodule=data)) == [""] * 3


@pytest.mark.parametrize("option", ["copy", "pack", "left_pad_source", "left_pad_target"])
def test_batches_that_a_pretrained_model_cannot_take_are_refused(tiny, tmp_path, option):
    write_pairs(tmp_path, "train", PAIRS)
    data = Seq2SeqDataModule(path=tmp_path, tokenizer=tiny["bart"], **{option: True})
    with pytest.raises(DataError, match="off"):
        trainer(max_steps=1).fit(model_for(PretrainedTranslator, data, tiny["bart"]), data)


def test_a_causal_model_refuses_pairs(tiny, tmp_path):
    data = Seq2SeqDataModule(path=write_pairs(tmp_path, "train", PAIRS), tokenizer=tiny["gpt2"])
    with pytest.raises(DataError, match="takes LanguageModelBatches"):
        trainer(max_steps=1).fit(model_for(PretrainedLanguageModel, data, tiny["gpt2"]), data)
