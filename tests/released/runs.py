"""The small runs whose checkpoints are kept, and how they are started and watched."""

import json
from pathlib import Path

from lightning import Callback

NETWORK = "model.layers=1 model.width=8 model.heads=2 model.feed_forward=8"
PAIRS = f"data.path=data/pairs data.max_tokens=64 {NETWORK}"
LINES = f"data.max_tokens=32 data.target=tgt {NETWORK}"
RUNS = {
    "padded": f"{PAIRS} data.pack=false data.lowercase=true",
    "packed": f"{PAIRS} trainer.accumulate_grad_batches=2",
    "shuffled": f"{PAIRS} data.order=random",
    "fixed_shapes": f"{PAIRS} data.pack=false data.max_shapes=2",
    "carved": f"{PAIRS} data.path=data/pairs/train data.val_size=8 data.test_size=0.1",
    "subword": f"{PAIRS} data.tokenizer=bpe data.vocab_size=40 data.share_vocab=true",
    "hugging_face": f"{PAIRS} data.tokenizer=data/tokenizer.json data.max_tokens=128",
    "mixed": f"data=mixture {PAIRS} data.path=data/mixed data.temperature=2 data.tags=true "
    "data.val_size=8 data.test_size=8",
    "mixed_packed": f"data=mixture {PAIRS} data.path=data/mixed data.upsample={{small:2}} "
    "data.pack=true data.test_size=8",
    "lm": f"data=lm {LINES} data.path=data/pairs data.pack=true data.max_length=6",
    "lm_mixed": f"data=lm_mixture {LINES} data.path=data/mixed data.weights={{large:1,small:1}} "
    "data.test_size=8",
    "abstractive": f"data=abstractive data.path=data/articles data.max_tokens=128 {NETWORK} "
    "data.vocab_size=20 model.length_margin=6",
    "extractive": "data=extractive data.path=data/articles data.max_tokens=128 model.width=8",
    "tree": "data=tree data.path=data/trees data.max_tokens=64 model.width=4 model.slots=2",
    "inflection": f"data=inflection data.path=data/forms data.max_tokens=64 {NETWORK}",
    "textgen": f"data=textgen data.path=data/records data.source_format=records {NETWORK} "
    "data.max_tokens=64",
}
STEPS = 2
"""Updates before each run was stopped, all in its first epoch."""


class Seen(Callback):
    """Writes the examples of each training batch to a file, a line a batch."""

    def __init__(self, path):
        self.path = Path(path)

    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        with self.path.open("a") as file:
            print([index for index in batch.index.tolist() if index >= 0], file=file)


def watched(path):
    return f"trainer.callbacks=[{{_target_:{__name__}.Seen,path:{path}}}]"


def examples_in(path):
    return sorted(index for line in path.read_text().splitlines() for index in json.loads(line))
