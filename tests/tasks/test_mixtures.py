"""Mixtures of corpora, beyond the contract."""

import re
from collections import Counter

import numpy as np
import pytest
import torch

from lit_batching import DataError, MixtureDataModule, Seq2SeqDataModule, log_by_corpus
from tests.formats.databin_files import write_databin, write_dictionary
from tests.support import (
    Probe,
    SaveEverywhere,
    flat,
    indices,
    random_pairs,
    rows_by_index,
    train_py,
    trainer,
    write_corpus,
    write_lines,
    write_pairs,
)


@pytest.fixture
def mixture(tmp_path):
    write_corpus(tmp_path / "data/large", 90, 11, 5)
    write_corpus(tmp_path / "data/small", 10, 1, 3)
    return lambda **options: MixtureDataModule(
        **{"path": tmp_path / "data", "max_tokens": 64, **options}
    )


def drawn(data, epoch=0):
    loader = data.train_dataloader()
    loader.set_epoch(epoch)
    return Counter(flat(indices(loader)))


def test_thirty_corpora_get_their_shares_and_are_covered_before_they_repeat(tmp_path):
    sizes = np.geomspace(5, 5000, 30).round().astype(int)
    for number, size in enumerate(sizes):
        write_pairs(tmp_path / f"{number:02}", "train", random_pairs(size, number, longest=5))
    data = MixtureDataModule(path=tmp_path, temperature=5)
    loader, formula = data.train_dataloader(), sizes**0.2 / (sizes**0.2).sum()
    times, length = np.zeros(sizes.sum(), int), len(loader)
    for _ in range(6):
        batches = list(loader)
        corpora = torch.cat([batch.corpus for batch in batches]).numpy()
        assert len(batches) == length
        assert np.bincount(corpora) / len(corpora) == pytest.approx(formula, abs=1e-4)
        np.add.at(times, flat(indices(batches)), 1)
        assert all(np.ptp(own) <= 1 for own in np.split(times, sizes.cumsum()[:-1]))
    assert times.all() and list(data.shares().values()) == pytest.approx(formula, abs=1e-4)
    assert np.median([len(batch.corpus.unique()) for batch in batches]) > 20


def test_weights_and_epoch_size_fix_the_draws(mixture):
    times = drawn(mixture(weights={"large": 1, "small": 3}, epoch_size=40))
    assert sorted(n for row, n in times.items() if row < 90) == [1] * 10
    assert [times[row] for row in range(90, 100)] == [3] * 10
    assert drawn(mixture(epoch_size=40)) != drawn(mixture(epoch_size=40, seed=1))


def test_corpora_of_any_format_share_a_vocabulary_and_keep_their_text(tmp_path):
    table = write_lines(tmp_path / "all.csv", ["en,de,fr", "cat,Katze,chat", "dog,Hund,chien"])
    write_pairs(tmp_path / "nl", "train", [("a cow", "een koe")], ("en", "nl"))
    data = MixtureDataModule(
        source="en",
        corpora={
            "de": {"path": table, "target": "de"},
            "nl": {"train": tmp_path / "nl/train", "target": "nl"},
            "fr": {"path": table, "target": "fr"},
        },
        tags={"de": "2de", "fr": "2fr", "nl": "2nl"},
        raw_text=True,
        order="file",
    )
    [batch] = data.train_dataloader()
    sources = ["2de cat", "2de dog", "2nl a cow", "2fr cat", "2fr dog"]
    assert list(map(data.source_vocab.decode, batch.source)) == sources
    targets = ["Katze", "Hund", "een koe", "chat", "chien"]
    assert list(map(data.target_vocab.decode, batch.target_out)) == batch.target_text == targets
    assert batch.corpus.tolist() == [0, 0, 1, 2, 2]
    assert data.feed.supply.input("train").locate(4) == f"{table}, line 3"


@pytest.mark.parametrize(
    "options",
    [
        {"vocab_size": 9, "copy": True},
        {"left_pad_source": True, "source_end": False},
        {"tokenizer": "bpe", "vocab_size": 30, "share_vocab": True, "max_tokens": 200},
    ],
    ids=str,
)
def test_a_tag_is_one_token_before_the_untagged_source(mixture, options):
    tagged = mixture(tags=True, **options)
    large, small = map(tagged.source_vocab.tokens.index, ("<large>", "<small>"))
    plain = rows_by_index(mixture(**options).train_dataloader())
    expected = {row: [large if row < 90 else small, *ids] for row, ids in plain.items()}
    assert rows_by_index(tagged.train_dataloader()) == expected


def test_packed_and_truncated_sources_keep_their_tags(mixture):
    options = {"tags": True, "max_length": 4, "overlong": "truncate"}
    padded = rows_by_index(mixture(**options).train_dataloader())
    assert max(map(len, padded.values())) == 4
    for batch in mixture(pack=True, **options).train_dataloader():
        assert batch.source.tolist() == flat(padded[row] for row in batch.index.tolist())


def test_upsampling_the_primary_data_bin_repeats_it_exactly(tmp_path):
    corpora = {name: tmp_path / name for name in ("primary", "extra")}
    for folder, count in zip(corpora.values(), (7, 9), strict=True):
        write_databin(folder, "train", [([4 + count % 6] * n, [5]) for n in range(1, count + 1)])
    data = MixtureDataModule(corpora=corpora, upsample={"primary": 3}, max_tokens=20)
    for epoch in range(2):
        assert drawn(data, epoch) == {row: 3 if row < 7 else 1 for row in range(16)}
    alone = [Seq2SeqDataModule(path=path).train_dataloader() for path in corpora.values()]
    rows = flat(rows_by_index(loader).values() for loader in alone)
    assert list(rows_by_index(data.train_dataloader()).values()) == rows
    write_dictionary(tmp_path / "extra/dict.de.txt", "fedcba")
    with pytest.raises(DataError, match="one vocabulary"):
        MixtureDataModule(corpora=corpora).setup()


def test_the_report_counts_a_mixtures_draws(mixture):
    data = mixture(upsample={"small": 7})
    assert re.search(r"examples served +160 ", str(data.report(devices=2)))


class Validator(Probe):
    def validation_step(self, batch, batch_idx):
        log_by_corpus(self, "val/index", batch.index.sum(), batch, len(batch.index))


def test_validation_is_reported_for_each_corpus(mixture):
    runner = trainer(max_epochs=2, num_sanity_val_steps=1)
    runner.fit(Validator(), datamodule=mixture())
    assert runner.callback_metrics == {"val/index/large": 5, "val/index/small": 11}


@pytest.mark.parametrize("change", [{}, {"accumulate_grad_batches": 3}], ids=str)
def test_a_trainer_resumes_a_down_sampled_epoch(mixture, tmp_path, change):
    options = {"temperature": 3, "epoch_size": 45}
    unbroken, saver = Probe(), SaveEverywhere(tmp_path, ["batch"])
    trainer(max_epochs=3, callbacks=[saver]).fit(unbroken, datamodule=mixture(**options))
    path, steps = saver.saved[len(saver.saved) // 2]
    resumed = Probe()
    trainer(max_epochs=3, **change).fit(
        resumed, datamodule=mixture(**options), ckpt_path=path, weights_only=True
    )
    if not change:
        assert resumed.seen == unbroken.seen[steps:]
    draws = [
        Counter((epoch, row) for epoch, rows in model for row in rows)
        for model in (unbroken.seen[steps:], resumed.seen)
    ]
    assert draws[0] == draws[1] and len(resumed.validations) == 2
    with pytest.raises(DataError, match="has changed"):
        trainer(max_epochs=3).fit(Probe(), datamodule=mixture(temperature=2), ckpt_path=path)


def test_a_checkpoint_and_a_corpus_name_are_enough_to_predict(mixture, tmp_path):
    trained, file = mixture(tags=True), write_lines(tmp_path / "input.txt", ["w1 w2"])

    def sources(**options):
        data = MixtureDataModule(predict=file, **options)
        data.setup("predict")
        data.load_state_dict(trained.state_dict())
        return [data.source_vocab.decode(batch.source[0]) for batch in data.predict_dataloader()]

    assert sources(predict_corpus="small") == ["<small> w1 w2"]
    for options, message in (({}, "needs a tag"), ({"predict_corpus": "tiny"}, "no tag <tiny>")):
        with pytest.raises(DataError, match=message):
            sources(**options)


def test_a_corpus_may_be_for_evaluation_alone_and_carving_leaks_nothing(mixture, tmp_path):
    write_pairs(tmp_path / "data/unseen", "test", [("w1", "w2")])
    with pytest.raises(DataError, match="unseen has no train split"):
        mixture().setup()
    data = mixture(upsample={"unseen": 0}, val_size=20)
    assert 2 in flat(batch.corpus.tolist() for batch in data.test_dataloader())
    sources = [rows_by_index(loader) for loader in (data.train_dataloader(), data.val_dataloader())]
    assert sorted(flat(sources)) == list(range(100))
    assert not set(map(tuple, sources[0].values())) & set(map(tuple, sources[1].values()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": {"large": 1}}, "none for small"),
        ({"weights": {"large": 0, "small": 0}}, "share of 0"),
        ({"weights": {"large": 1, "small": 1}, "temperature": 2}, "fix the shares"),
        ({"weights": [1, 2]}, "by corpus name"),
        ({"upsample": {"tiny": 2}}, "Use one of: large, small"),
        ({"upsample": {"small": -1}}, "from 0 up"),
        ({"temperature": 0}, "above 0"),
        ({"tags": {"large": "L"}}, "none for small"),
        ({"train": "file"}, "belongs to a corpus"),
        ({"corpora": {"a": {"weight": 2}}}, "an option of the corpus a='weight'"),
        ({"path": None}, "No corpora"),
        ({"max_examples": 5}, "epoch_size"),
        ({"epoch_size": 2, "accumulate_grad_batches": 4}, "Raise epoch_size"),
    ],
)
def test_mistakes_are_named(mixture, options, message):
    with pytest.raises(DataError, match=message):
        len(mixture(**options).train_dataloader())


def test_the_command_line_trains_a_mixture_on_two_ranks(mixture, tmp_path):
    """The small corpus has one validation example, so a rank never meets it."""
    corpora = ",".join(f"{name}:{tmp_path / 'data' / name}" for name in ("large", "small"))
    data = [f"data.corpora={{{corpora}}}", "data.weights={large:2,small:1}", "data.tags=true"]
    brief = ["trainer=ddp_cpu", "trainer.max_epochs=1", "model.layers=1", "model.width=16"]
    _, metrics = train_py(tmp_path / "run", "data=mixture", "data.max_tokens=128", *data, *brief)
    for split in ("val", "test"):
        tokens = Counter()
        for batch in getattr(mixture(), f"{split}_dataloader")():
            tokens[("large", "small")[batch.corpus[0]]] += batch.num_tokens
        summed = sum(metrics[f"{split}/loss/{name}"] * count for name, count in tokens.items())
        assert summed / tokens.total() == pytest.approx(metrics[f"{split}/loss"], rel=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"vocab_size": 9, "copy": True},
        {"left_pad_source": True, "source_end": False},
        {"max_length": 4, "overlong": "truncate"},
        {"batch_size": 1},
    ],
    ids=str,
)
def test_a_corpus_whose_tag_is_none_has_no_tag(mixture, options):
    tags = {"large": None, "small": "<BT>"}
    data, plain = mixture(tags=tags, **options), mixture(**options)
    assert data.source_vocab.tokens == type(data.source_vocab.tokens)(
        [*plain.source_vocab.tokens, "<BT>"]
    )
    untagged = rows_by_index(plain.train_dataloader())
    tagged = rows_by_index(mixture(tags=dict.fromkeys(tags, "<BT>"), **options).train_dataloader())
    expected = {row: (untagged if row < 90 else tagged)[row] for row in range(100)}
    assert rows_by_index(data.train_dataloader()) == expected
    for batch in data.train_dataloader():
        assert batch.source.shape[1] == batch.source_lengths.max()
        assert (batch.source[batch.source_mask] == data.source_vocab.pad_id).all()


def test_packs_mix_tagged_and_untagged_sources(mixture):
    tags = {"large": None, "small": "<BT>"}
    padded = rows_by_index(mixture(tags=tags).train_dataloader())
    for batch in mixture(tags=tags, pack=True).train_dataloader():
        assert batch.source.tolist() == flat(padded[row] for row in batch.index.tolist())


def test_a_checkpoint_whose_tag_is_the_word_none_keeps_it(mixture):
    later = mixture(tags={"large": None, "small": "<BT>"})
    later.load_state_dict(mixture(tags={"large": "None", "small": "<BT>"}).state_dict())
    assert later.source_vocab.decode(rows_by_index(later.train_dataloader())[0]).startswith("None ")
