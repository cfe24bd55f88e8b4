"""Packed pairs, fixed shapes, and budgets that bound memory."""

import pytest
import torch

from lit_batching import DataError, Seq2SeqDataModule, find_max_tokens
from lit_batching.models import Translator
from tests.support import (
    Probe,
    SaveEverywhere,
    flat,
    indices,
    needs_gpu,
    random_pairs,
    rows_by_index,
    trainer,
    write_corpus,
    write_pairs,
)

EXAMPLES = 300


@pytest.fixture
def folder(tmp_path):
    write_corpus(tmp_path)
    return write_pairs(tmp_path, "train", random_pairs(EXAMPLES, longest=20))


def model_for(data, **options):
    torch.manual_seed(0)
    sizes = {name: len(vocab) for name, vocab in data.vocabs.items()}
    return Translator(
        sizes, **{"layers": 1, "width": 32, "dropout": 0, "copy": data.copy, **options}
    )


def epoch_loss(data, device="cpu", dtype=torch.float64):
    """The summed loss of an epoch, and its gradient."""
    model = model_for(data).to(device, dtype)
    total = sum(model.summed_loss(batch.to(device)) for batch in data.train_dataloader())
    return total.float(), torch.cat(
        [g.flatten() for g in torch.autograd.grad(total, model.parameters())]
    )


def shape_of(batch):
    packing = batch.source_packing
    return (
        batch.source.shape,
        batch.target_in.shape,
        len(batch.index),
        packing and packing.max_length,
    )


def test_a_pack_holds_the_padded_rows_one_after_another(folder):
    padded = Seq2SeqDataModule(path=folder).train_dataloader()
    rows = {side: rows_by_index(padded, side) for side in ("source", "target_in", "target_out")}
    for batch in Seq2SeqDataModule(
        path=folder, pack=True, position_offset=2, max_tokens=100
    ).train_dataloader():
        index = batch.index.tolist()
        for side, expected in rows.items():
            assert getattr(batch, side).tolist() == flat(expected[i] for i in index)
        source, target = batch.source_packing, batch.target_packing
        assert source.positions.tolist() == flat(
            range(2, 2 + len(rows["source"][i])) for i in index
        )
        assert target.cu_seqlens.diff().tolist() == batch.target_lengths.tolist()
        sizes = list(zip(batch.target_lengths, batch.source_lengths, strict=True))
        cross = torch.block_diag(*(torch.ones(t, s) for t, s in sizes))
        causal = torch.block_diag(*(torch.ones(t, t).tril() for t, _ in sizes))
        assert torch.equal(target.attention_mask(source), cross == 0)
        assert torch.equal(target.attention_mask(causal=True), causal == 0)


@pytest.mark.parametrize("accumulation", [1, 4])
def test_packs_fill_the_fuller_side_but_for_the_last_update(tmp_path, accumulation):
    write_pairs(tmp_path, "train", random_pairs(3000, longest=40))
    data = Seq2SeqDataModule(
        path=tmp_path, pack=True, max_tokens=1000, accumulate_grad_batches=accumulation
    )
    cells = [max(len(batch.source), len(batch.target_out)) for batch in data.train_dataloader()]
    assert min(cells[:-accumulation]) >= 990 and max(cells) <= 1000


VARIANTS = [
    {"pack": True},
    {"pack": True, "max_shapes": 1},
    {"max_shapes": 3},
    {"max_shapes": 2, "left_pad_source": True, "left_pad_target": True},
]


@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_packing_and_filler_change_no_loss_or_gradient(folder, options):
    expected = epoch_loss(Seq2SeqDataModule(path=folder))
    torch.testing.assert_close(
        epoch_loss(Seq2SeqDataModule(path=folder, max_tokens=400, **options)), expected
    )


@needs_gpu
@pytest.mark.parametrize("options", VARIANTS, ids=str)
def test_nor_do_they_with_the_gpus_kernels(folder, options):
    loss, gradient = epoch_loss(Seq2SeqDataModule(path=folder))
    data = Seq2SeqDataModule(path=folder, max_tokens=400, **options)
    with torch.autocast("cuda", torch.bfloat16):
        gpu_loss, gpu_gradient = (x.cpu() for x in epoch_loss(data, "cuda", torch.float32))
    assert gpu_loss.item() == pytest.approx(loss.item(), rel=2e-3)
    assert (gpu_gradient - gradient).norm() < 0.03 * gradient.norm()


@pytest.mark.parametrize(
    "options", [{"max_shapes": 1}, {"max_shapes": 4}, {"max_shapes": 4, "pack": True}], ids=str
)
def test_every_batch_on_every_rank_has_one_of_the_shapes_after_a_resume_too(folder, options):
    def loaders(ranks):
        common = {"path": folder, "max_tokens": 200, "num_replicas": ranks, **options}
        return [Seq2SeqDataModule(rank=r, **common).train_dataloader() for r in range(ranks)]

    one, three = loaders(1), loaders(3)
    first = next(iter(one[0]))
    for loader in three:
        loader.load_state_dict(one[0].state_dict())
    rest, next_epoch = ([batch for loader in three for batch in loader] for _ in range(2))
    assert len(set(map(shape_of, rest + next_epoch))) <= (
        1 if "pack" in options else options["max_shapes"]
    )
    for batches in ([first, *rest], next_epoch):
        assert sorted(i for i in flat(indices(batches)) if i >= 0) == list(range(EXAMPLES))
    for batch in rest:
        assert max(batch.source.numel(), batch.target_out.numel()) <= 200
        assert batch.num_tokens == (~batch.target_mask).sum()
        assert not batch.target_lengths[batch.index < 0].any()


def test_more_shapes_waste_less(tmp_path):
    write_pairs(tmp_path, "train", random_pairs(5000, longest=40))
    modules = (Seq2SeqDataModule(path=tmp_path, max_tokens=400, max_shapes=k) for k in (1, 4, 16))
    cells = [
        sum(b.source.numel() + b.target_out.numel() for b in m.train_dataloader()) for m in modules
    ]
    assert cells[0] > 1.2 * cells[1] > 1.3 * cells[2]


@pytest.mark.parametrize("options", [{"max_shapes": 3}, {"max_shapes": 1, "pack": True}], ids=str)
def test_three_epochs_compile_one_graph_a_shape(folder, options):
    graphs = []

    def counting(graph, inputs):
        graphs.append(graph)
        return graph.forward

    torch.compiler.reset()
    data = Seq2SeqDataModule(path=folder, max_tokens=400, **options)
    models = model_for(data), model_for(data)
    models[1].network.compile(backend=counting, dynamic=False, fullgraph=True)
    for model in models:
        trainer(max_epochs=3, limit_val_batches=0, precision="64-true").fit(model, data)
    assert 1 <= len(graphs) <= options["max_shapes"]
    torch.testing.assert_close(*(model.state_dict() for model in models))


@needs_gpu
@pytest.mark.parametrize("options", [{"max_shapes": 2}, {"max_shapes": 1, "pack": True}], ids=str)
def test_cuda_graphs_train_as_eager_steps_do(folder, options):
    torch.compiler.reset()
    counters, losses = torch._dynamo.utils.counters, []
    counters.clear()
    for mode in (None, "reduce-overhead"):
        data = Seq2SeqDataModule(path=folder, max_tokens=200, **options)
        runner = trainer(
            accelerator="gpu", precision="bf16-mixed", max_epochs=3, accumulate_grad_batches=2
        )
        runner.fit(model_for(data, compile=mode, warmup_steps=10), data)
        losses.append(runner.callback_metrics["val/loss"].item())
    assert losses[1] == pytest.approx(losses[0], rel=0.01)
    assert (
        not counters["inductor"]["cudagraph_skips"]
        and counters["stats"]["unique_graphs"] <= options["max_shapes"]
    )


@pytest.mark.parametrize(
    "options", [{}, {"order": "random"}, {"pack": True}, {"max_shapes": 12}], ids=str
)
def test_source_and_target_may_have_their_own_budgets(folder, options):
    data = Seq2SeqDataModule(path=folder, max_tokens={"source": 200, "target": 60}, **options)
    batches = list(data.train_dataloader())
    assert (
        max(batch.target_out.numel() for batch in batches)
        <= 60
        < max(b.source.numel() for b in batches)
        <= 200
    )
    assert sorted(i for i in flat(indices(batches)) if i >= 0) == list(range(EXAMPLES))


@pytest.mark.parametrize(
    "options", [{}, {"order": "random"}, {"batch_size": 30}, {"max_shapes": 2}], ids=str
)
def test_max_attention_bounds_rows_times_length_squared(folder, options):
    batches = list(Seq2SeqDataModule(path=folder, max_attention=2000, **options).train_dataloader())
    costs = [len(b.index) * max(b.source.shape[1], b.target_out.shape[1]) ** 2 for b in batches]
    assert 1500 < max(costs) <= 2000
    assert sorted(i for i in flat(indices(batches)) if i >= 0) == list(range(EXAMPLES))


def test_tokens_per_update_sets_the_accumulation(folder):
    runner = trainer(max_epochs=1)
    runner.fit(
        model := Probe(), Seq2SeqDataModule(path=folder, max_tokens=100, tokens_per_update=400)
    )
    assert runner.accumulate_grad_batches == 4 and len(model.seen) == 4 * runner.global_step


class Limited(Probe):
    """Runs out of memory as a device would. It also has state that a careless search would move."""

    def __init__(self, cells):
        super().__init__()
        self.cells, self.norm = cells, torch.nn.BatchNorm1d(1)

    def summed_loss(self, batch):
        if batch.source.numel() + batch.target_out.numel() > self.cells:
            raise torch.OutOfMemoryError
        self.log("noise", noise := self.norm(torch.rand(4, 1)).sum(), batch_size=1)
        return super().summed_loss(batch) + noise


def test_the_search_finds_the_largest_budget_and_leaves_no_trace(folder):
    model, data = Limited(cells=1000), Seq2SeqDataModule(path=folder)
    before, rng = {k: v.clone() for k, v in model.state_dict().items()}, torch.get_rng_state()
    assert 420 <= find_max_tokens(model, data) <= 480
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), rng) and model.weight.grad is None
    assert find_max_tokens(Limited(cells=42), data) == 21  # no margin below the longest example
    with pytest.raises(DataError, match="longest example, of 21 tokens"):
        find_max_tokens(Limited(cells=30), data)


def test_auto_trains_within_memory_and_a_checkpoint_keeps_it(folder, tmp_path):
    first, saver = (
        Seq2SeqDataModule(path=folder, max_tokens="auto"),
        SaveEverywhere(tmp_path, ["epoch"]),
    )
    trainer(max_epochs=1, callbacks=[saver], num_sanity_val_steps=1).fit(Limited(cells=600), first)
    second = Seq2SeqDataModule(path=folder, max_tokens="auto")
    trainer(max_epochs=2).fit(model := Limited(cells=6000), second, ckpt_path=saver.saved[0][0])
    assert 240 <= first.feed.budget == second.feed.budget <= 300
    assert sorted(flat(rows for _, rows in model.seen)) == list(range(EXAMPLES))


@needs_gpu
def test_auto_fits_a_real_gpus_memory(tmp_path):
    write_pairs(tmp_path, "train", random_pairs(20_000, longest=60, words=20_000))
    allowed = 3e9
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        data = Seq2SeqDataModule(path=tmp_path, max_tokens="auto")
        runner = trainer(accelerator="gpu", precision="bf16-mixed", max_epochs=1)
        runner.fit(model := model_for(data, width=256), data)
        torch.cuda.reset_peak_memory_stats()
        trainer(accelerator="gpu", precision="bf16-mixed", max_epochs=1).fit(model, data)
        assert 0.5 * allowed < torch.cuda.max_memory_allocated() < allowed
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
