"""Features combine: for every task, they change a batch's layout and never its examples."""

from collections import Counter
from itertools import product

import pytest
import torch

import lit_batching as lb
from lit_batching import models
from tests.contract.cases import all_cases
from tests.support import trainer

CASES = {case.name: case for case in all_cases()}
MODELS = {
    "seq2seq": models.Translator,
    "lm": models.LanguageModel,
    "abstractive-document": models.Summariser,
    "abstractive-sentence": models.Summariser,
    "extractive": models.Extractor,
    "inflection": models.Inflector,
    "tree": models.TreeModel,
    "tree-aligned": models.TreeModel,
    **{
        f"textgen-{kind}": models.TextGenerator
        for kind in ("text", "sentences", "dialogue", "attributes", "records")
    },
}
CONTENTS = {
    "plain": {},
    "copy": {"copy": True, "vocab_size": 20},
    "subwords": {"tokenizer": "bpe", "vocab_size": 24},
    "prefix": {"source_prefix": "w1 w2 "},
    "cut": {"max_length": 5, "overlong": "truncate"},
    "cut-copy": {"max_length": 4, "overlong": "truncate", "copy": True, "vocab_size": 12},
}
WITHOUT = {
    "copy": {"lm", "extractive", "tree", "tree-aligned", "textgen-sentences", "textgen-attributes"},
    "subwords": {"inflection", "tree"},
    "prefix": {"lm", "inflection", "tree", "textgen-dialogue", "textgen-attributes"},
}
WITHOUT["cut-copy"] = WITHOUT["copy"]
LAYOUTS = [{"pack": True}, {"max_shapes": 3}, {"pack": True, "max_shapes": 1}]
SIDES = {"source": ("source", "source_extended"), "target": ("target_in", "target_out", "labels")}


def examples(batches):
    """Each example's row and part, and its real ids in every tensor."""
    found = Counter()
    for batch in batches:
        columns = [batch.index.tolist()]
        columns += [batch.part.tolist()] if batch.part is not None else []
        columns += [list(map(tuple, batch.oov_words))] if getattr(batch, "extra_text", 0) else []
        for side, names in SIDES.items():
            for ids in filter(torch.is_tensor, (getattr(batch, name, None) for name in names)):
                columns.append(rows_of(ids, getattr(batch, f"{side}_lengths"), batch))
        found.update(row for row in zip(*columns, strict=True) if row[0] >= 0)
    return found


def rows_of(ids, lengths, batch):
    if isinstance(batch, lb.ExtractiveBatch) and ids is batch.target_in:
        lengths = (lengths - 1).clamp(min=0)
    totals = lengths.reshape(len(lengths), -1).sum(1).tolist()
    real = (
        ids[: sum(totals)]
        if ids.ndim == 1
        else ids[torch.arange(ids.shape[-1]) < lengths[..., None]]
    )
    return [tuple(row.tolist()) for row in real.split(totals)]


def shapes(batch):
    values = [
        *vars(batch).values(),
        *(v for x in vars(batch).values() if isinstance(x, lb.Packing) for v in vars(x).values()),
    ]
    sizes = tuple(tuple(value.shape) for value in values if torch.is_tensor(value))
    return sizes, getattr(batch, "extended_size", 0)


def model_for(name, data):
    torch.manual_seed(0)
    options = {"width": 8} | ({} if "tree" in name else {"layers": 1, "heads": 2})
    if getattr(next(iter(data.train_dataloader())), "source_extended", None) is not None:
        options["copy"] = True
    model = MODELS[name]({key: len(vocab) for key, vocab in data.vocabs.items()}, **options)
    model.trainer = trainer()
    model.trainer.datamodule = data
    return model.eval()


def loss(model, batches):
    with torch.no_grad():
        return sum(float(model.summed_loss(batch)) for batch in batches)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    folders = {name: tmp_path_factory.mktemp(name) for name in MODELS}
    for name, folder in folders.items():
        CASES[name].write(folder)
    return folders


@pytest.mark.parametrize(("name", "content"), list(product(MODELS, CONTENTS)))
def test_every_layout_and_a_mixture_serve_the_same_examples_and_loss(name, content, folders):
    def make(**options):
        options = {"max_tokens": 256, **CONTENTS[content], **options}
        return CASES[name].make(folders[name], **options)

    if name in WITHOUT.get(content, ()):
        with pytest.raises((lb.DataError, TypeError), match=r"copy|tokenizer|source_prefix"):
            make().setup("fit")
        return
    padded = list((data := make()).train_dataloader())
    model, wanted = model_for(name, data), examples(padded)
    total = loss(model, padded)
    for layout, corpora in product(LAYOUTS, [None, {"only": {}}]):
        batches = list(make(**layout, corpora=corpora).train_dataloader())
        assert examples(batches) == wanted, layout
        assert len(set(map(shapes, batches))) <= layout.get("max_shapes", len(batches))
        assert max(map(CASES[name].cells, batches)) <= 256
        assert sum(batch.num_tokens for batch in batches) == sum(b.num_tokens for b in padded)
        if not corpora:
            assert loss(model, batches) == pytest.approx(total, rel=1e-4), layout


@pytest.mark.parametrize("name", MODELS)
def test_every_task_mixes_and_its_model_is_scored_by_corpus(name, folders, tmp_path, monkeypatch):
    CASES[name].write(tmp_path)
    corpora, scores = {"one": folders[name], "two": tmp_path}, {}
    for pack in (False, True):
        monkeypatch.setattr("lit_batching.store.ragged.MOST_COPIED", 0 if pack else 1 << 24)
        data = CASES[name].make(None, corpora=corpora, upsample={"two": 2}, pack=pack, max_shapes=1)
        assert data.shares() == pytest.approx({"one": 1 / 3, "two": 2 / 3})
        model = model_for(name, data)
        if hasattr(model, "target_lengths"):
            model.hparams.update(length_ratio=0, length_margin=3)
        runner = trainer(max_steps=2, limit_val_batches=1, default_root_dir=tmp_path)
        [scores[pack]] = runner.test(model, datamodule=data, verbose=False)
        runner.fit(model.train(), datamodule=data)
        assert all(weight.isfinite().all() for weight in model.parameters())
    assert scores[True] == pytest.approx(scores[False], rel=1e-4)
    overall = {key: value for key, value in scores[True].items() if key.count("/") == 1}
    overall.pop("test/perplexity", None)
    for corpus in corpora:  # which are alike
        own = {key: scores[True][f"{key}/{corpus}"] for key in overall}
        assert own == pytest.approx(overall, rel=1e-4, abs=0.5 * ("test/bleu" in own))
