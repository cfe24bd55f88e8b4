"""One Hugging Face Dataset and tokenizer, batched by transformers and by Seq2SeqDataModule."""

import tempfile

import datasets
import tokenizers
import transformers
from torch.utils.data import DataLoader
from transformers.trainer_pt_utils import LengthGroupedSampler

from benchmarks.corpora import REAL
from benchmarks.measure import best_time, print_table
from lit_batching import Seq2SeqDataModule

MAX_TOKENS = 4096


def multi30k():
    paths = {side: REAL / f"multi30k_de_en/tok/train.lc.norm.tok.{side}" for side in ("de", "en")}
    return datasets.Dataset.from_dict(
        {side: path.read_text("utf-8").split("\n")[:-1] for side, path in paths.items()}
    )


def trained_tokenizer(dataset):
    bpe = tokenizers.Tokenizer(tokenizers.models.BPE())
    bpe.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=8000, special_tokens=["<pad>", "</s>"], show_progress=False
    )
    bpe.train_from_iterator([*dataset["de"], *dataset["en"]], trainer)
    bpe.post_processor = tokenizers.processors.TemplateProcessing(
        "$A </s>", special_tokens=[("</s>", 1)]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=bpe, pad_token="<pad>", eos_token="</s>"
    )


def their_encoding(dataset, tokenizer):
    def encode(rows):
        return tokenizer(rows["de"], text_target=rows["en"])

    encoded = dataset.map(encode, batched=True, remove_columns=dataset.column_names)
    return encoded, list(map(len, encoded["input_ids"]))


def our_loader(dataset, tokenizer, cache):
    options = {"source": "de", "target": "en", "max_tokens": MAX_TOKENS, "cache_dir": cache}
    return Seq2SeqDataModule(train=dataset, tokenizer=tokenizer, **options).train_dataloader()


def counts(batches):
    """Real tokens and cells, over an epoch of a model's keyword arguments."""
    real = sum(int(b["attention_mask"].sum() + (b["labels"] >= 0).sum()) for b in batches)
    return real, sum(b["input_ids"].numel() + b["labels"].numel() for b in batches)


def main():
    datasets.disable_progress_bars()
    tokenizer = trained_tokenizer(dataset := multi30k())
    with tempfile.TemporaryDirectory() as cache:
        our_setup, loader = best_time(lambda: our_loader(dataset, tokenizer, cache), repeats=1)
        epoch = best_time(lambda: [batch.as_transformers() for batch in loader], repeats=10)
        results = {"Seq2SeqDataModule, as_transformers()": (our_setup, *epoch)}
        rows_a_batch = round(len(dataset) / len(loader))
    setup, (encoded, lengths) = best_time(lambda: their_encoding(dataset, tokenizer), repeats=1)
    for workers in (0, 2):
        theirs = DataLoader(
            encoded,
            rows_a_batch,
            sampler=LengthGroupedSampler(rows_a_batch, lengths=lengths),
            collate_fn=transformers.DataCollatorForSeq2Seq(tokenizer),
            num_workers=workers,
            persistent_workers=workers > 0,
        )
        name = f"LengthGroupedSampler, DataCollatorForSeq2Seq, {workers} workers"
        results[name] = setup, *best_time(lambda theirs=theirs: list(theirs), repeats=3)
    best_of_theirs = min(seconds for _, seconds, _ in list(results.values())[1:])
    rows = []
    for name, (setup, seconds, batches) in results.items():
        real, cells = counts(batches)
        assert real == counts(epoch[1])[0]
        rows.append(
            {
                "Loader": name,
                "Encoding, s": f"{setup:.2f}",
                "M real tokens/s": f"{real / seconds / 1e6:.1f}",
                "Against the best of transformers": f"{best_of_theirs / seconds:.1f}x",
                "Padding": f"{1 - real / cells:.1%}",
            }
        )
    print_table(f"Multi30k as a Hugging Face Dataset, about {rows_a_batch} rows a batch", rows)


if __name__ == "__main__":
    main()
