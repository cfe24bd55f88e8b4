"""tokenizers 1.0 encoding lines that are already in memory, with the vocabulary given."""

import json
import sys
from pathlib import Path

from tokenizers import Tokenizer

from benchmarks.measure import best_time


def encoding_time(path):
    lines = path.read_text(encoding="utf-8").splitlines()
    words = {"<unk>", *(word for line in lines for word in line.split())}
    model = {
        "type": "WordLevel",
        "unk_token": "<unk>",
        "vocab": {w: i for i, w in enumerate(words)},
    }
    spec = {"version": "1.0", "model": model, "pre_tokenizer": {"type": "WhitespaceSplit"}}
    tokenizer = Tokenizer.from_str(json.dumps(spec)).compile()

    def encode():
        for start in range(0, len(lines), 10_000):
            tokenizer.encode_batch(lines[start : start + 10_000])

    return best_time(encode, 2)[0]


if __name__ == "__main__":
    print(json.dumps({"seconds": sum(map(encoding_time, Path(sys.argv[1]).glob("train.*")))}))
