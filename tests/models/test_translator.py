from types import SimpleNamespace

import pytest
import torch

from lit_batching import Seq2SeqDataModule
from lit_batching.models import Translator
from lit_batching.models.encoder_decoder import Source
from lit_batching.models.layout import Layout
from lit_batching.models.transformer import Memory
from tests.support import write_corpus


@pytest.fixture
def folder(tmp_path):
    return write_corpus(tmp_path, test=8)


def translator(data, **options):
    torch.manual_seed(0)
    sizes = {name: len(vocab) for name, vocab in data.vocabs.items()}
    model = Translator(sizes, width=16, length_ratio=1, length_margin=2, **options).double().eval()
    for weight in model.network.decoder.parameters():  # so that outputs vary, and sometimes end
        torch.nn.init.normal_(weight, std=0.7)
    model.trainer = SimpleNamespace(datamodule=data)
    return model


def next_log_probs(network, batch, prefix):
    """With no cache: the whole prefix goes through the decoder again."""
    source, ids = Source.of(batch), torch.tensor([prefix])
    layout = Layout(torch.zeros_like(ids, dtype=torch.bool))
    memory = Memory(network.decoder.memorise(network.encode(source)), layout.attend(source.layout))
    states = network.target_embedding(ids, layout.positions)
    return network.log_probs(network.decoder(states, layout.attend(causal=True), memory), None)[
        0, -1
    ]


def plain_beam_search(network, batch, beam, start=0, pad=1, end=2):
    limit, live, ended = int(batch.source_lengths) + 2, [(0.0, [start])], []
    while len(ended) < beam:
        moves = [
            (score + log_prob, [*prefix, word])
            for score, prefix in live
            for word, log_prob in enumerate(next_log_probs(network, batch, prefix).tolist())
            if word not in (start, pad)
        ]
        moves.sort(reverse=True)
        full = len(live[0][1]) > limit
        ended += [
            (s / (len(ids) - 1), ids)
            for s, ids in moves[: None if full else beam]
            if ids[-1] == end
        ]
        live = [move for move in moves if move[1][-1] != end][:beam]
    return max(ended)[1][1:-1]


@pytest.mark.parametrize("beam", [1, 3])
@pytest.mark.parametrize("options", [{}, {"left_pad_source": True}, {"pack": True}], ids=str)
@torch.no_grad()
def test_cached_batched_search_equals_a_plain_one_on_each_row_alone(folder, beam, options):
    data = Seq2SeqDataModule(path=folder, vocab_size=12, **options)
    model, [batch] = translator(data, beam=beam), data.predict_dataloader()
    singles = Seq2SeqDataModule(path=folder, vocab_size=12, batch_size=1).predict_dataloader()
    expected = [plain_beam_search(model.network, single, beam) for single in singles]
    assert [[i for i in row if i != 1] for row in model.generate(batch).tolist()] == expected
    assert len(set(map(len, expected))) > 2
