"""ROUGE against the uncut references, beside the lead and oracle baselines."""

from collections.abc import Sequence
from functools import cache
from statistics import fmean
from types import SimpleNamespace

import numpy as np
from lightning.pytorch import LightningModule

from lit_batching.formats.summaries import split_sentences
from lit_batching.loading.results import Answers, log_scores
from lit_batching.models.scores import join_pieces
from lit_batching.tasks.summarisation.base import has_summaries
from lit_batching.tasks.summarisation.documents import Documents

KINDS = ("rouge1", "rouge2", "rougeL", "rougeLsum")
LEADS = (1, 3)


def log_rouge(module: LightningModule, documents: Documents, answers: Answers) -> None:
    """Log the scores of all ranks' answers, if the test split has references."""
    summaries = answers.gather()
    if not (summaries and has_summaries(documents.corpus)):
        return
    rows = np.array(list(summaries), np.int64)
    references, articles = documents.references(rows), documents.sentences("source", rows)
    systems = {
        "": ["\n".join(parts) for parts in summaries.values()],
        **{f"lead{n}_": ["\n".join(article[:n]) for article in articles] for n in LEADS},
        "oracle_": ["\n".join(sentences) for sentences in documents.oracle(rows)],
    }
    for system, texts in systems.items():
        scores = rouge(texts, references, documents.language)
        log_scores(module, {f"test/{system}{kind}": score for kind, score in scores.items()})


def rouge(
    summaries: Sequence[str], references: Sequence[Sequence[str]], language: str
) -> dict[str, float]:
    """Mean F1 in percent, with stemming. A summary is scored against its closest reference."""
    # Imported here, since it takes a second and the command line imports every model.
    from rouge_score import rouge_scorer, tokenizers  # type: ignore[import-untyped]

    def by_line(text: str) -> str:
        return "\n".join(map(join_pieces, split_sentences(text, language)))

    stems = cache(tokenizers.DefaultTokenizer(use_stemmer=True).tokenize)  # the slowest step
    words = SimpleNamespace(tokenize=lambda text: [s for word in text.split() for s in stems(word)])
    scorer = rouge_scorer.RougeScorer(KINDS, tokenizer=words)
    scores = [
        scorer.score_multi([by_line(text) for text in alternatives or [""]], by_line(summary))
        for summary, alternatives in zip(summaries, references, strict=True)
    ]
    return {kind: 100 * fmean(score[kind].fmeasure for score in scores) for kind in KINDS}
