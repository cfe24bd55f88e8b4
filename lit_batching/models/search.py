"""Beam search. A beam of one is greedy decoding."""

from typing import Protocol

import torch
from torch import Tensor

from lit_batching.text.vocab import Vocab


class Decoder(Protocol):
    def step(self, tokens: Tensor) -> Tensor:
        """(rows, V) log-probabilities of what follows each row's latest token."""

    def select(self, rows: Tensor) -> None:
        """Go on with these rows, which may repeat."""


def beam_search(decoder: Decoder, limits: Tensor, vocab: Vocab, first: int, beam: int) -> Tensor:
    """
    (B, longest) padded ids with the best mean log-probability. Row i has at most `limits[i]`
    tokens before its end marker, and its result does not depend on the other rows.
    """
    device, count = limits.device, len(limits)
    best = torch.full((count, int(limits.max()) + 1), vocab.pad_id, device=device)
    best_scores = torch.full((count,), -torch.inf, device=device, dtype=torch.float32)
    ended = torch.zeros_like(limits)
    banned = vocab.never_generated

    live = torch.arange(count, device=device)
    decoder.select(live.repeat_interleave(beam))
    tokens = torch.full((count, beam, 1), first, device=device)
    scores = torch.full((count, beam), -torch.inf, device=device, dtype=torch.float32)
    scores[:, 0] = 0
    for length in range(best.shape[1]):
        latest = tokens[..., -1].flatten()
        latest = latest.masked_fill(latest >= len(vocab), vocab.unk_id)  # a copied word
        log_probs = decoder.step(latest).view(len(live), beam, -1).float()
        log_probs[..., banned] = -torch.inf
        ending = scores + log_probs[..., vocab.end_id]
        log_probs[..., vocab.end_id] = -torch.inf
        scores, choices = (scores[..., None] + log_probs).flatten(1).topk(beam)

        # A hypothesis ends if that is among the beam's best moves, or if it has no room left.
        full = limits[live] <= length
        bar = torch.cat([scores, ending], 1).topk(beam).values[:, -1:]
        ends = ((ending >= bar) & ending.isfinite()) | full[:, None]
        ended[live] += ends.sum(1)
        mean, which = (ending / (length + 1)).masked_fill(~ends, -torch.inf).max(1)
        better = (mean > best_scores[live]).nonzero()[:, 0]
        best[live[better], :length] = tokens[better, which[better], 1:]
        best_scores[live[better]] = mean[better]

        going = (ended[live] < beam).nonzero()[:, 0]
        if not len(going):
            break
        size = log_probs.shape[-1]
        parents, words = choices[going] // size, choices[going] % size
        decoder.select((going[:, None] * beam + parents).flatten())
        tokens = torch.cat([tokens[going[:, None], parents], words[..., None]], -1)
        live, scores = live[going], scores[going]
    return best
