"""Subword encoding against each library's own batched call."""

import gzip
import io
import tempfile

import pyarrow as pa
import sentencepiece
import tokenizers

from benchmarks.corpora import REAL, WORK
from benchmarks.measure import best_time, print_table
from lit_batching import Seq2SeqDataModule

FOLDER = WORK / "subwords"
LANGUAGES = {"source": "en", "target": "de"}
PIECES = 8000
ROUNDS = {".model": 15, ".json": 3}  # SentencePiece takes a fraction of a second


def prepare():
    """Raw Multi30k, and a model of each kind trained on it."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    lines = []
    for language in LANGUAGES.values():
        text = gzip.decompress((REAL / f"multi30k_de_en/raw/train.{language}.gz").read_bytes())
        (FOLDER / f"train.{language}").write_bytes(text)
        lines += text.decode().split("\n")[:-1]
    if not (FOLDER / "unigram.json").exists():
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(lines), model_writer=model, vocab_size=PIECES, minloglevel=2
        )
        (FOLDER / "unigram.model").write_bytes(model.getvalue())
        options = {
            "vocab_size": PIECES,
            "special_tokens": ["<unk>", "</s>"],
            "show_progress": False,
        }
        bpe, unigram = (
            tokenizers.ByteLevelBPETokenizer(),
            tokenizers.SentencePieceUnigramTokenizer(),
        )
        bpe.train_from_iterator(lines, **options)
        bpe.save(str(FOLDER / "bpe.json"))
        unigram.train_from_iterator(lines, unk_token="<unk>", **options)
        unigram.save(str(FOLDER / "unigram.json"))
    return lines


def batched_call(path):
    """The library's fastest way from a list of lines to their ids."""
    if path.suffix == ".model":
        processor = sentencepiece.SentencePieceProcessor(model_file=str(path))
        return processor.encode
    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    encode = getattr(tokenizer, "encode_batch_fast", None) or tokenizer.compile().encode_batch
    return lambda lines: [encoding.ids for encoding in encode(lines, add_special_tokens=False)]


def cold_cache(path):
    """Loads the model, then reads, encodes and stores the corpus. Returns its tokens."""
    with tempfile.TemporaryDirectory() as cache:
        data = Seq2SeqDataModule(path=FOLDER, tokenizer=path, cache_dir=cache, **LANGUAGES)
        return sum(
            int(side.rows.lengths.sum()) for side in data.feed.supply.input("train").tokens.values()
        )


def compare(name, path, lines):
    library, column = batched_call(path), pa.array(lines)
    tokenizer = Seq2SeqDataModule(tokenizer=path).text_tokenizer
    ways = {
        "library": lambda: sum(map(len, library(lines))),
        "encoding": lambda: len(tokenizer(column).ids),
        "cache": lambda: cold_cache(path),
    }
    # In turn, so that a busy machine slows all three.
    turns = range(ROUNDS[path.suffix])
    rounds = [[best_time(way, repeats=1) for way in ways.values()] for _ in turns]
    seconds, counts = zip(*map(min, zip(*rounds, strict=True)), strict=True)
    [tokens] = set(counts)
    return {
        "Model": name,
        "Library, M tokens/s": f"{tokens / seconds[0] / 1e6:.2f}",
        "Our encoding": f"{seconds[0] / seconds[1]:.2f}x",
        "With loading the model, reading and caching": f"{seconds[0] / seconds[2]:.2f}x",
    }


def main():
    lines = prepare()
    models = {
        f"sentencepiece {sentencepiece.__version__}, unigram": "unigram.model",
        f"tokenizers {tokenizers.__version__}, byte-level BPE": "bpe.json",
        f"tokenizers {tokenizers.__version__}, unigram": "unigram.json",
    }
    rows = [compare(name, FOLDER / file, lines) for name, file in models.items()]
    print_table(f"Encoding {len(lines):,} lines of Multi30k", rows)


if __name__ == "__main__":
    main()
