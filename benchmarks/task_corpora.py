"""A generated corpus for each task, with longer tails and more words than the other benchmarks'."""

import json
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import lit_batching as lb
from benchmarks.corpora import WORK, made_up_words, zipf_lines

SHARES = {"train": 1, "valid": 0.05, "test": 0.05}


@cache
def words():
    return made_up_words(300_000, np.random.default_rng(1))


def lengths(count, mean, rng):
    """Most are near the mean, and one in a thousand is ten times as long."""
    return (mean * (0.3 + 1.4 * rng.pareto(3, count))).clip(1, 40 * mean).astype(np.int64)


def text(count, mean, rng):
    return zipf_lines(lengths(count, mean, rng), words(), rng)


def joined(parts, counts, glue):
    return pc.binary_join(pa.ListArray.from_arrays(np.r_[0, counts.cumsum()], parts), glue)


def concatenated(*columns):
    return pc.binary_join_element_wise(*columns, "")


def pairs(count, rng):
    source = lengths(count, 20, rng)
    target = (source * rng.uniform(0.7, 1.4, count)).astype(np.int64) + 1
    return {".src": zipf_lines(source, words(), rng), ".tgt": zipf_lines(target, words(), rng)}


def articles(count, rng):
    """Running text, which has to be cut into sentences."""

    def side(mean):
        counts = lengths(count, mean, rng)
        sentences = concatenated(pc.utf8_capitalize(text(counts.sum(), 20, rng)), ".")
        return joined(sentences, counts, " ")

    rows = pa.table({"source": side(18), "target": side(3)}).to_pylist()
    return {".jsonl": pa.array(json.dumps(row, ensure_ascii=False) for row in rows)}


def trees(count, rng):
    leaves = lengths(count, 20, rng)
    phrases = concatenated("(NP (N ", zipf_lines(np.ones(leaves.sum(), int), words(), rng), "))")
    return {".txt": concatenated("(S (VP ", joined(phrases, leaves, " "), "))")}


def inflections(count, rng):
    lemmas = pc.replace_substring(text(count, 2, rng), " ", "")
    tags = pa.array([f"V;T{i % 7};P{i % 5};N{i % 3}" for i in range(105)])
    chosen = tags.take(rng.integers(len(tags), size=count))
    return {"": concatenated(lemmas, "\t", lemmas, "en\t", chosen)}


def records(count, rng):
    counts = lengths(count, 5, rng)
    keys = words().take(rng.integers(40, size=counts.sum()))
    fields = concatenated(keys, "[", text(counts.sum(), 3, rng), "]")
    return {".src": joined(fields, counts, ", "), ".tgt": text(count, 22, rng)}


def paragraphs(count, rng):
    return {".txt": text(count, 90, rng)}


@dataclass(frozen=True)
class Task:
    module: type
    files: object
    large: int
    """Ten times the training examples of the corpus that the task is usually tried on."""
    options: dict = field(default_factory=dict)
    folders: tuple = (".",)

    def corpus(self, count):
        """Its folder, written unless it is there already."""
        folder = WORK / f"{self.files.__name__}-{len(self.folders)}x{count}"
        if not (done := folder / ".done").exists():
            rng = np.random.default_rng(1)
            for name in self.folders:
                (folder / name).mkdir(parents=True, exist_ok=True)
                for split, share in SHARES.items():
                    rows = round(count * share / len(self.folders))
                    for suffix, lines in self.files(rows, rng).items():
                        file = split + suffix if suffix else SIGMORPHON[split]
                        content = "\n".join(lines.to_pylist()) + "\n"
                        (folder / name / file).write_text(content, encoding="utf-8")
            done.touch()
        return folder


SIGMORPHON = {"train": "abc.trn", "valid": "abc.dev", "test": "abc.tst"}
THREE = ("a", "b", "c")
TASKS = {
    "seq2seq": Task(lb.Seq2SeqDataModule, pairs, 1_600_000),  # IWSLT
    "abstractive": Task(lb.AbstractiveDataModule, articles, 20_000),  # SciTLDR
    "extractive": Task(lb.ExtractiveDataModule, articles, 20_000),
    "tree": Task(lb.TreeDataModule, trees, 100_000),  # SST
    "inflection": Task(lb.InflectionDataModule, inflections, 1_000_000),  # German
    "textgen": Task(lb.TextGenDataModule, records, 400_000, {"source_format": "records"}),  # E2E
    "lm": Task(lb.LanguageModelDataModule, paragraphs, 240_000),  # WikiText-2
    "mixture": Task(lb.MixtureDataModule, pairs, 1_600_000, {"temperature": 3}, THREE),
    "lm_mixture": Task(lb.LanguageModelMixtureDataModule, paragraphs, 240_000, {}, THREE),
}
