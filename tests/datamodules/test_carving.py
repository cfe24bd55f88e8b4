import gzip
import random
from dataclasses import replace

import numpy as np
import pytest

from lit_batching import (
    DataError,
    InflectionDataModule,
    LanguageModelDataModule,
    LanguageModelMixtureDataModule,
    MixtureDataModule,
    Seq2SeqDataModule,
)
from lit_batching.corpus import trained as records
from tests.support import Probe, flat, indices, train_py, trainer, write_lines, write_pairs

PAIRS = [(f"source {i % 60}", f"target{i}") for i in range(100)]


def carved(folder, **options):
    data = Seq2SeqDataModule(path=write_pairs(folder, "all", PAIRS) / "all", **options)
    loaders = data.train_dataloader(), data.val_dataloader(), data.test_dataloader()
    return data, [sorted(flat(indices(loader))) for loader in loaders]


def test_carved_splits_share_no_source_and_lose_nothing(tmp_path):
    data, (train, val, test) = carved(tmp_path, val_size=0.2, test_size=11)
    assert (len(val), len(test)) == (20, 11) and sorted(train + val + test) == list(range(100))
    sources = [{PAIRS[i][0] for i in split} for split in (train, val, test)]
    assert sum(map(len, sources)) == 60
    assert set(data.target_vocab.tokens[4:]) == {PAIRS[i][1] for i in train}


def test_only_split_seed_moves_the_carving(tmp_path):
    sizes = {"val_size": 10, "test_size": 10}
    held_out = carved(tmp_path, **sizes)[1][1:]
    assert (
        carved(tmp_path, **sizes, seed=7, tokenizer="characters", max_examples=5)[1][1:] == held_out
    )
    assert carved(tmp_path, **sizes, split_seed=1)[1][1:] != held_out


def test_carving_must_leave_training_data(tmp_path):
    with pytest.raises(DataError, match="val_size=100 leaves none"):
        carved(tmp_path, val_size=100)


def test_a_checkpoint_repeats_its_carving_or_refuses_to_leak(tmp_path):
    trained, (*_, held_out) = carved(tmp_path, val_size=10, test_size=10, split_seed=1)
    later = Seq2SeqDataModule(path=tmp_path / "all", test_size=20)
    later.setup("test")
    later.load_state_dict(trained.state_dict())
    assert sorted(flat(indices(later.test_dataloader()))) == held_out
    edited = Seq2SeqDataModule(path=write_pairs(tmp_path, "all", PAIRS[1:]) / "all", test_size=10)
    edited.load_state_dict(trained.state_dict())
    with pytest.raises(DataError, match="carved from other data"):
        edited.setup("test")
    edited = replace(edited, on_changed_data="next_epoch")
    edited.load_state_dict(trained.state_dict())
    edited.setup("test")
    again = Seq2SeqDataModule(path=tmp_path / "all", test_size=10)
    again.load_state_dict(edited.state_dict())
    assert indices(again.test_dataloader()) == indices(edited.test_dataloader())


DISTINCT = [(f"quelle {i} hier", f"Source {i} here") for i in range(200)]
UNRELATED = [(f"andere {i}", f"other {i}") for i in range(50)]
TRAINED_ON = "was trained on"


class Examined(Probe):
    def test_step(self, batch, batch_idx):
        self.tested += batch.index.tolist()

    predict_step = test_step

    def on_test_start(self):
        self.tested = []


def table(file, pairs=DISTINCT):
    return write_lines(file, ["source\ttarget", *map("\t".join, pairs)])


def rows(data, split):
    return set(flat(indices(getattr(data, f"{split}_dataloader")())))


def after(earlier, later, **changes):
    """`later`, with the state that training on `earlier` leaves."""
    earlier.setup("fit")
    later.load_state_dict(earlier.state_dict() | changes)
    return later


def fitted(folder, data, epochs=1, **options):
    runner, model = trainer(max_epochs=epochs), Examined()
    runner.fit(model, data, **options)
    runner.save_checkpoint(path := folder / f"{epochs}.ckpt", weights_only=False)
    return model, path


@pytest.mark.parametrize("options", [{}, {"val_size": 20}], ids=["uncarved", "val-only"])
def test_a_split_that_training_did_not_hold_out_is_refused(tmp_path, options):
    file = table(tmp_path / "all.tsv")
    model, path = fitted(tmp_path, Seq2SeqDataModule(path=file, **options))
    for stage, weights, checkpoint in [
        ("test", Examined(), path),
        ("predict", Examined(), path),
        ("fit", Examined(), path),
        ("test", model, None),
    ]:
        later = Seq2SeqDataModule(path=file, test_size=20)
        with pytest.raises(DataError, match=TRAINED_ON):
            getattr(trainer(max_epochs=2), stage)(weights, datamodule=later, ckpt_path=checkpoint)


def test_a_fitted_model_keeps_its_splits_under_another_data_module(tmp_path):
    file = table(tmp_path / "all.tsv")
    model, _ = fitted(tmp_path, first := Seq2SeqDataModule(path=file, val_size=9, test_size=10))
    trainer().test(model, Seq2SeqDataModule(path=file, test_size=30, split_seed=5))
    assert set(model.tested) == rows(first, "test")
    _, path = fitted(tmp_path, other := Seq2SeqDataModule(path=file, test_size=10, split_seed=2))
    trainer().test(model, Seq2SeqDataModule(path=file, test_size=10), ckpt_path=path)
    assert set(model.tested) == rows(other, "test") != rows(first, "test")


def test_rows_that_a_resumed_run_trained_on_are_no_longer_held_out(tmp_path):
    file = table(tmp_path / "all.tsv")
    _, path = fitted(tmp_path, Seq2SeqDataModule(path=file, test_size=10))
    _, path = fitted(tmp_path, Seq2SeqDataModule(path=file), epochs=2, ckpt_path=path)
    with pytest.raises(DataError, match=TRAINED_ON):
        trainer().test(Examined(), Seq2SeqDataModule(path=file, test_size=10), ckpt_path=path)


def test_a_named_split_wins_over_the_checkpoints_carved_one(tmp_path):
    file, val = table(tmp_path / "all.tsv"), table(tmp_path / "val.tsv", UNRELATED)
    first = Seq2SeqDataModule(path=file, val_size=9, test_size=10)
    later = after(first, Seq2SeqDataModule(path=file, val=val, test_size=10))
    assert rows(later, "train") == rows(first, "train") and rows(later, "val") == set(range(50))
    assert rows(after(first, Seq2SeqDataModule(path=file, test_size=10)), "val") == rows(
        first, "val"
    )


@pytest.mark.parametrize("sample", [4096, 40], ids=["small", "large"])
@pytest.mark.parametrize("module", [Seq2SeqDataModule, LanguageModelDataModule])
def test_a_corpus_is_known_in_any_file_and_order(tmp_path, monkeypatch, module, sample):
    monkeypatch.setattr(records, "SAMPLE", sample)
    file, shuffled = table(tmp_path / "all.tsv"), random.Random(0).sample(DISTINCT, 200)
    (zipped := tmp_path / "all.tsv.gz").write_bytes(gzip.compress(file.read_bytes()))
    versions = {zipped: DISTINCT, table(tmp_path / "shuffled.tsv", shuffled): shuffled}
    versions[table(tmp_path / "grown.tsv", UNRELATED + DISTINCT)] = UNRELATED + DISTINCT

    def make(path, **options):
        return module(path=path, target="target", on_changed_data="next_epoch", **options)

    first = make(file, val_size=10, test_size=10)
    for version, pairs in versions.items():
        with pytest.raises(DataError, match=TRAINED_ON):
            after(make(file), make(version, test_size=10)).setup("test")
        tested = rows(after(first, make(version, test_size=20)), "test")
        assert {pairs[i] for i in tested} == {DISTINCT[i] for i in rows(first, "test")}


def test_an_unrelated_corpus_is_carved_around_what_it_shares(tmp_path, monkeypatch):
    first = table(tmp_path / "all.tsv")
    file = table(tmp_path / "other.tsv", DISTINCT[:1] + UNRELATED)
    later = after(Seq2SeqDataModule(path=first), Seq2SeqDataModule(path=file, test_size=50))
    assert rows(later, "train") == {0}
    monkeypatch.setattr(records, "SAMPLE", 100)
    later = after(Seq2SeqDataModule(path=first), Seq2SeqDataModule(path=file, test_size=50))
    with pytest.raises(DataError, match=r"other\.tsv, line 2.*next_epoch"):
        later.setup("test")
    later = after(Seq2SeqDataModule(path=first), replace(later, on_changed_data="next_epoch"))
    assert rows(later, "train") == {0}


def test_the_hashes_in_checkpoints_never_change(tmp_path):
    data = Seq2SeqDataModule(path=table(tmp_path / "a.tsv", [("grüß dich", "hello " * 300)]))
    assert data.state_dict()["trained_on"][0]["hashes"] == {"train": "K01Q39JkDcc="}


def test_a_checkpoint_that_records_no_data_is_not_carved_for_unasked(tmp_path):
    file = table(tmp_path / "all.tsv")
    state = Seq2SeqDataModule(path=file).state_dict()
    del state["trained_on"]
    (later := Seq2SeqDataModule(path=file, test_size=20)).load_state_dict(state)
    with pytest.raises(DataError, match="does not say which examples"):
        later.setup("test")
    (later := replace(later, on_changed_data="next_epoch")).load_state_dict(state)
    assert len(rows(later, "test")) == 20


def test_the_command_refuses_to_test_on_what_it_trained_on(tmp_path):
    tiny = ["model.width=8", "model.heads=2", "model.layers=1", "trainer.max_steps=1"]
    data = f"data.path={table(tmp_path / 'all.tsv')}"
    train_py(tmp_path / "first", data, *tiny)
    for way in (["stage=test", "ckpt_path={}"], ["init_from={}", data, *tiny]):
        options = [option.format(tmp_path / "first/checkpoints/last.ckpt") for option in way]
        done, _ = train_py(tmp_path / way[0][:4], *options, "data.test_size=20", check=False)
        assert done.returncode and TRAINED_ON in done.stderr


def both_ways(file, **options):
    back = {"path": file, "source": "target", "target": "source"}
    return MixtureDataModule(corpora={"there": file, "back": back}, **options)


@pytest.mark.parametrize(
    "options",
    [{}, {"source_prefix": "say: ", "tags": True}, {"tokenizer": "bpe", "vocab_size": 60}],
    ids=["plain", "prefix", "bpe"],
)
def test_no_held_out_pair_is_trained_on_in_reverse(tmp_path, options):
    data = both_ways(table(tmp_path / "all.tsv"), val_size=40, **options)
    val = rows(data, "val")
    assert len(val) == 40 and not {i % 200 for i in val} & {i % 200 for i in rows(data, "train")}


def test_reversed_and_respelt_pairs_of_one_corpus_stay_together(tmp_path):
    again = [(target.upper(), source.replace(" ", "  ")) for source, target in DISTINCT]
    file = table(tmp_path / "all.tsv", DISTINCT + again)
    val = rows(Seq2SeqDataModule(path=file, lowercase=True, val_size=40), "val")
    assert len(val) == 40 and len({i % 200 for i in val}) == 20


def test_a_sentence_that_corpora_share_stays_on_one_side_and_a_label_ties_nothing(tmp_path):
    def held_out(german):
        french = [(f"source {i} ici", target) for i, (_, target) in enumerate(german)]
        corpora = {
            "de": table(tmp_path / "de.tsv", german),
            "fr": table(tmp_path / "fr.tsv", french),
        }
        return rows(MixtureDataModule(corpora=corpora, val_size=40), "val")

    assert len({i % 200 for i in held_out(DISTINCT)}) == 20
    assert len(held_out([(s, "ab"[i % 2]) for i, (s, _) in enumerate(DISTINCT)])) == 40


def test_documents_and_inflections_that_repeat_stay_on_one_side(tmp_path):
    file = write_lines(tmp_path / "a.txt", [source for source, _ in DISTINCT])
    mixture = LanguageModelMixtureDataModule(corpora={"a": file, "b": file}, val_size=40)
    forms = [f"go{i}\tgo{i}{end}\tV;PST" for end in ("t", "ed") for i in range(200)]
    inflection = InflectionDataModule(path=write_lines(tmp_path / "aaa", forms), val_size=40)
    for data in (mixture, inflection):
        assert np.bincount([i % 200 for i in rows(data, "val")]).tolist().count(2) == 20


def test_a_mixtures_carving_does_not_depend_on_its_shares(tmp_path):
    file = table(tmp_path / "all.tsv")
    first = both_ways(file, test_size=20, temperature=5, upsample={"back": 2})
    later = after(first, both_ways(file, test_size=20))
    assert rows(later, "test") == rows(first, "test")
    next(iter(loader := first.train_dataloader()))
    with pytest.raises(DataError, match="has changed"):
        later.train_dataloader().load_state_dict(loader.state_dict())


def test_a_version_1_mixture_keeps_the_splits_that_it_began_with(tmp_path):
    file = table(tmp_path / "all.tsv")
    state = both_ways(file).state_dict()
    del state["trained_on"]
    state["carving"] = {
        "content": "ba62e75e7eeba98ef8211e7a7ec4c4d3",
        "sizes": {"test": 6},
        "seed": 0,
    }
    (later := both_ways(file, test_size=6, temperature=5)).load_state_dict(state)
    assert rows(later, "test") == {11, 92, 150, 196, 269, 340}
    assert rows(after(later, both_ways(file, test_size=6)), "test") == rows(later, "test")
