"""Packed examples never see each other, in any architecture and on any GPU."""

import lightning as L
import pytest
import torch

from lit_batching import DataError, LanguageModelDataModule, Seq2SeqDataModule
from lit_batching.lightning.leaks import keeps_documents_apart
from lit_batching.models import PretrainedLanguageModel, Translator, packed_attention
from tests.support import needs_gpu, trainer, write_corpus, write_lines
from tests.text.subword_support import hugging_face_tokenizer, sentences

transformers = pytest.importorskip("transformers")

LINES = [*sentences(9), " ".join(sentences(5))]
SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
LLAMA = {**SMALL, "intermediate_size": 16, "num_key_value_heads": 2}
LINEAR = {f"linear_{side}_head_dim": 8 for side in ("key", "value")}
ARCHITECTURES = {
    "gpt2": SMALL,
    "llama": LLAMA,
    "bloom": SMALL,
    "mamba": {"hidden_size": 16, "num_hidden_layers": 2, "state_size": 4},
    "lfm2": {**LLAMA, "layer_types": ["conv", "full_attention"]},
    "qwen3_5_text": {
        **LLAMA,
        **LINEAR,
        **{f"linear_num_{side}_heads": 2 for side in ("key", "value")},
        "head_dim": 8,
        "layer_types": ["linear_attention", "full_attention"],
    },
}


@pytest.fixture(scope="module")
def own():
    return hugging_face_tokenizer("gpt2")


def tiny(architecture, own, **options):
    ids = {f"{role}_token_id": own.eos_token_id for role in ("bos", "eos")}
    config = transformers.AutoConfig.for_model(
        architecture, vocab_size=len(own), **ids, **ARCHITECTURES[architecture], **options
    )
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(config)


def documents(folder, own, **options):
    file = write_lines(folder / "train.txt", LINES)
    return LanguageModelDataModule(train=file, tokenizer=own, max_tokens=200, **options)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_packs_loss_and_gradient_are_those_of_its_documents_alone(tmp_path, own, architecture):
    tiny(architecture, own, initializer_range=0.3).save_pretrained(tmp_path / "model")
    model = PretrainedLanguageModel({"target": len(own)}, str(tmp_path / "model")).eval()
    results = []
    for options in ({"batch_size": 1}, {"pack": True}, {"pack": True, "max_shapes": 1}):
        batches = documents(tmp_path, own, **options).train_dataloader()
        loss = sum(map(model.summed_loss, batches))
        results.append(
            (loss, torch.autograd.grad(loss, model.network.get_input_embeddings().weight))
        )
    torch.testing.assert_close(results[1:], results[:1] * 2, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    ("architecture", "trusted"),
    [("gpt2", True), ("llama", True), ("bloom", False), ("mamba", False)],
)
def test_the_trial_sees_even_a_faint_leak_and_changes_nothing(own, architecture, trusted, dtype):
    network, state = tiny(architecture, own).to(dtype).train(), torch.get_rng_state()
    assert keeps_documents_apart(network) == trusted
    assert all(part.training for part in network.modules())
    assert torch.equal(torch.get_rng_state(), state)


class FineTuner(L.LightningModule):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def training_step(self, batch):
        return self.network(**batch.as_transformers()).loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


@pytest.mark.parametrize("architecture", ["gpt2", "llama"])
def test_a_users_model_that_keeps_documents_apart_takes_packs(tmp_path, own, architecture):
    run = trainer(max_steps=2)
    run.fit(FineTuner(tiny(architecture, own)), documents(tmp_path, own, pack=True))
    assert run.global_step == 2


@pytest.mark.parametrize("architecture", ["bloom", "mamba"])
def test_a_users_model_that_leaks_is_refused(tmp_path, own, architecture):
    data = documents(tmp_path, own, pack=True)
    with pytest.raises(DataError, match="Set pack=False"):
        next(iter(data.train_dataloader())).as_transformers(tiny(architecture, own))
    with pytest.raises(DataError, match="Set pack=False"):
        trainer(max_steps=1).fit(FineTuner(tiny(architecture, own)), data)


def test_a_pack_has_the_boundaries_that_the_collator_of_transformers_gives(tmp_path, own):
    batch = next(iter(documents(tmp_path, own, pack=True).train_dataloader()))
    rows = batch.target_in.split(batch.target_lengths.tolist())
    collate = transformers.DataCollatorWithFlattening(
        return_flash_attn_kwargs=True, return_seq_idx=True
    )
    wanted, ours = collate([{"input_ids": row} for row in rows]), batch.as_transformers()
    torch.testing.assert_close({key: ours[key] for key in wanted}, wanted)


@pytest.mark.parametrize(
    ("capability", "dtype", "head_width", "flash"),
    [
        ((8, 0), torch.float16, 64, True),
        ((9, 0), torch.bfloat16, 8, True),
        ((7, 0), torch.float16, 64, False),
        ((7, 5), torch.float16, 64, False),
        ((9, 0), torch.float32, 64, False),
        ((9, 0), torch.bfloat16, 12, False),
        ((9, 0), torch.bfloat16, 512, False),
    ],
)
def test_the_flash_kernel_is_chosen_only_where_it_runs(
    monkeypatch, capability, dtype, head_width, flash
):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    monkeypatch.setattr(torch.backends.cuda, "is_flash_attention_available", lambda: True)
    assert packed_attention.flash_takes(torch.device("cuda"), dtype, head_width) == flash
    assert not packed_attention.flash_takes(torch.device("cpu"), dtype, head_width)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("head_width", [5, 12, 16, 264])
def test_heads_of_any_width_take_packs_in_half_precision(tmp_path, device, compiled, head_width):
    results = []
    for pack in (False, True):
        data = Seq2SeqDataModule(path=write_corpus(tmp_path, train=12), pack=pack)
        torch.manual_seed(0)
        sizes = {name: len(vocab) for name, vocab in data.vocabs.items()}
        model = Translator(sizes, 1, 2 * head_width, heads=2, dropout=0).to(device)
        if pack and compiled:
            torch.compiler.reset()
            model.network.compile(backend="eager", fullgraph=True)
        with torch.autocast(device, torch.bfloat16):
            loss = sum(model.summed_loss(batch.to(device)) for batch in data.train_dataloader())
        results.append(
            (loss, torch.autograd.grad(loss, model.network.source_embedding.table.weight))
        )
    (loss, [gradient]), (packed_loss, [packed_gradient]) = results
    assert packed_loss.item() == pytest.approx(loss.item(), rel=5e-3)
    assert (packed_gradient - gradient).norm() < 0.1 * gradient.norm()
