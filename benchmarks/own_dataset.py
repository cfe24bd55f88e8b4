"""One Hugging Face Dataset and collator, through a plain DataLoader and TokenBudgetDataModule."""

import time

import datasets
import transformers
from torch.utils.data import DataLoader
from transformers.trainer_pt_utils import LengthGroupedSampler

from benchmarks.hugging_face import MAX_TOKENS, counts, multi30k, their_encoding, trained_tokenizer
from benchmarks.measure import best_time, print_table
from lit_batching import TokenBudgetDataModule

ROUNDS = 3


def loaders(dataset, lengths, collator, workers):
    ours = TokenBudgetDataModule(
        train=dataset,
        sizes=["input_ids", "labels"],
        loss_size="labels",
        collate_fn=collator,
        max_tokens=MAX_TOKENS,
        num_workers=workers,
        persistent_workers=True,
    ).train_dataloader()
    rows = round(len(dataset) / len(ours))
    options = {"collate_fn": collator, "num_workers": workers, "persistent_workers": workers > 0}
    grouped = LengthGroupedSampler(rows, lengths=lengths)
    return {
        "DataLoader, shuffled": DataLoader(dataset, rows, shuffle=True, **options),
        "DataLoader, LengthGroupedSampler": DataLoader(dataset, rows, sampler=grouped, **options),
        "TokenBudgetDataModule": ours,
    }


def epoch(loader):
    """Real tokens and cells. Batches are let go as a training loop would."""
    sums = [counts([batch if isinstance(loader, DataLoader) else batch.data]) for batch in loader]
    return tuple(map(sum, zip(*sums, strict=True)))


def main():
    datasets.disable_progress_bars()
    tokenizer = trained_tokenizer(text := multi30k())
    dataset, lengths = their_encoding(text, tokenizer)
    collator, rows = transformers.DataCollatorForSeq2Seq(tokenizer), []
    for workers in (0, 2):
        start = time.perf_counter()
        named = loaders(dataset, lengths, collator, workers)
        setup = time.perf_counter() - start
        # In turns, so that a busy spell on the machine slows them all alike.
        rounds = [
            {name: best_time(lambda it=loader: epoch(it), 1) for name, loader in named.items()}
            for _ in range(ROUNDS)
        ]
        best = {name: min(results[name] for results in rounds) for name in named}
        plain, (tokens, _) = best["DataLoader, shuffled"]
        for name, (seconds, (real, cells)) in best.items():
            assert real == tokens
            rows.append(
                {
                    "Loader": name,
                    "Workers": workers,
                    "M real tokens/s": f"{real / seconds / 1e6:.2f}",
                    "Against shuffled": f"{plain / seconds:.2f}x",
                    "Padding": f"{1 - real / cells:.1%}",
                }
            )
    title = f"Multi30k with DataCollatorForSeq2Seq. Measuring and planning take {setup:.2f} s"
    print_table(title, rows)


if __name__ == "__main__":
    main()
