import pytest
import torch

from lit_batching import AbstractiveDataModule, ExtractiveDataModule, PredictionWriter
from lit_batching.cli.toys import abstractive as toy
from lit_batching.models.extractor import Extractor
from lit_batching.models.pointer import Copyable, PointerGenerator
from lit_batching.models.summariser import Summariser
from lit_batching.scoring.rouge import rouge
from tests.support import trainer
from tests.tasks.summaries import random_documents, write_documents, write_records


@pytest.fixture(scope="module")
def news(tmp_path_factory):
    toy.write(folder := tmp_path_factory.mktemp("news"))
    return {"path": folder, **toy.OPTIONS, "max_tokens": 512}


def build(kind, data, **options):
    torch.manual_seed(0)
    return kind({name: len(vocab) for name, vocab in data.vocabs.items()}, **options)


def test_the_pointer_generator_mixes_as_a_plain_loop_does():
    torch.manual_seed(0)
    head, states = PointerGenerator(4).double(), torch.randn(2, 7, 4).double()
    ids = torch.tensor([[5, 2, 5, 6], [3, 5, 1, 1]])
    padding = torch.arange(4) >= torch.tensor([[4], [2]])
    source = Copyable(torch.randn(2, 4, 4).double(), padding[:, None], ids, 7)
    written = torch.randn(2, 7, 5).double().log_softmax(-1)
    wanted = torch.zeros(2, 7, 7).double()
    for row, length in enumerate((4, 2)):
        for step, state in enumerate(states[row]):
            attention = (source.states[row, :length] @ head.query(state) / 2).softmax(0)
            gate = head.gate(torch.cat([state, attention @ source.states[row, :length]])).sigmoid()
            wanted[row, step, :5] = gate * written[row, step].exp()
            for word, weight in zip(ids[row], attention, strict=False):
                wanted[row, step, word] += (1 - gate[0]) * weight
    torch.testing.assert_close(head(states, written, source).exp(), wanted)
    targets = torch.tensor([[0, 1, 2, 3, 4, 5, 6], [0, 1, 2, 3, 4, 5, 5]])
    losses = head.losses(states, written, source, targets, smoothing=0)
    torch.testing.assert_close(losses, -wanted.gather(-1, targets[..., None])[..., 0].log())
    losses.sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in head.parameters())


def test_rouge_stems_takes_the_closest_reference_and_sees_sentences():
    scores = rouge(["Cats ran. Dogs sat."], [["no match", "dog sat\ncat ran"]], "en")
    assert scores == pytest.approx(
        {"rouge1": 100, "rouge2": 200 / 3, "rougeL": 50, "rougeLsum": 100}
    )


def test_scores_and_baselines_use_the_uncut_texts(tmp_path):
    record = {"source": ["a x", "y z", "b w", "a b c d"], "target": ["a b c d"]}
    file = write_records(tmp_path / "one.jsonl", [record])
    data = ExtractiveDataModule(train=file, test=file, max_length={"source": 1, "sentences": 1})
    [scores] = trainer().test(build(Extractor, data), datamodule=data, verbose=False)
    rouge1 = [scores[f"test/{system}rouge1"] for system in ("", "lead1_", "lead3_", "oracle_")]
    assert rouge1 == pytest.approx([100 / 3, 100 / 3, 40, 100])


@pytest.mark.parametrize("head", ["pointer", "flags"])
def test_the_extractor_does_not_depend_on_batch_mates(tmp_path, head):
    write_documents(tmp_path, random_documents(12, article=(1, 6)))
    alone, together = (
        ExtractiveDataModule(path=tmp_path, batch_size=size, order="file") for size in (1, 12)
    )
    model, [whole] = build(Extractor, alone, head=head).eval(), together.train_dataloader()
    singles = list(alone.train_dataloader())
    torch.testing.assert_close(sum(map(model.summed_loss, singles)), model.summed_loss(whole))
    assert model.choose(whole) == [model.choose(batch)[0] for batch in singles]
    assert [len(set(row)) for row in model.choose(whole)] == whole.sentences_lengths.clip(
        max=3
    ).tolist()


def test_both_heads_of_the_extractor_learn_the_toy(news):
    data = ExtractiveDataModule(**news)
    model, run = build(Extractor, data, warmup_steps=20), trainer(max_epochs=1)
    run.fit(model, datamodule=data)
    for model.hparams["head"] in ("pointer", "flags"):
        [scores] = run.test(model, datamodule=data, verbose=False)
        assert scores["test/rouge1"] > scores["test/oracle_rouge1"] - 2
        assert scores["test/rouge1"] > scores["test/lead3_rouge1"] + 20


def test_the_summariser_copies_unseen_names_and_answers_each_document_once(news, tmp_path):
    data = AbstractiveDataModule(unit="sentence", **news)
    options = {"layers": 1, "width": 32, "warmup_steps": 20, "learning_rate": 0.01}
    model = build(Summariser, data, copy=True, **options)
    run = trainer(max_epochs=2, callbacks=[PredictionWriter(tmp_path / "summaries.txt")])
    run.fit(model, datamodule=data)
    [scores] = run.test(model, datamodule=data, verbose=False)
    assert scores["test/rouge2"] > 90
    lines = (tmp_path / "summaries.txt").read_text().splitlines()
    references = data.texts("test", "target", range(len(lines)))
    right = [line.split() == " ".join(r).split() for line, r in zip(lines, references, strict=True)]
    assert len(lines) == 100 and sum(right) > 90


def test_filler_adds_nothing_to_the_loss_of_a_copy_batch(tmp_path):
    write_documents(tmp_path, random_documents(20))
    options = {"path": tmp_path, "unit": "sentence", "vocab_size": 12, "max_tokens": 64}
    plain, filled = (AbstractiveDataModule(max_shapes=most, **options) for most in (None, 1))
    model = build(Summariser, plain, copy=True, width=16).eval()
    wanted, loss = (sum(map(model.summed_loss, d.train_dataloader())) for d in (plain, filled))
    torch.testing.assert_close(loss, wanted)
    loss.backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
