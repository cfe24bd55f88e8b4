"""Language modelling: unconditional text, a document a line."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, from_numpy, nn

from lit_batching.arrays import Bools, Ints, offsets_of, spread
from lit_batching.errors import DataError, IdleOption
from lit_batching.formats.documents import document_files, without_blanks
from lit_batching.formats.files import plain_name
from lit_batching.formats.layout import existing
from lit_batching.formats.lines import Lines
from lit_batching.formats.reader import Reader
from lit_batching.formats.tables import is_table
from lit_batching.loading.batch import Batch, mask_padding
from lit_batching.loading.collating.encoded import Encoded, shifted
from lit_batching.loading.collating.packing import Packing
from lit_batching.loading.examples import Examples, Limits
from lit_batching.loading.options import value_for
from lit_batching.loading.reading.corpus import Corpus
from lit_batching.loading.reading.id_columns import holds_ids
from lit_batching.loading.text_datamodule import TextDataModule
from lit_batching.loading.text_options import Location
from lit_batching.loading.trainer import attach
from lit_batching.plan.sizes import Sizes
from lit_batching.store.ragged import Ragged
from lit_batching.tasks.for_transformers import causal_inputs
from lit_batching.tasks.leaks import PackGuard, check_packs
from lit_batching.text.pretrained import Pretrained
from lit_batching.text.tokenizers import Tokenizer
from lit_batching.text.vocab import Vocab


@dataclass(kw_only=True)
class LanguageModelBatch(Batch):
    """Padded, with the shapes below; or packed, with flat ids and a `Packing`."""

    target_in: Tensor
    """(B, T) start + words. A later part of a split document opens with the word before it."""
    target_out: Tensor
    """(B, T) words + end. Only a document's last part has the end."""
    target_lengths: Tensor
    target_packing: Packing | None = None
    target_text: list[str] | None = None

    @property
    def target_mask(self) -> Tensor:
        """Shaped like `target_out`, and True at padding."""
        if self.target_packing:
            return self.target_packing.filler
        return mask_padding(self.target_out, self.target_lengths)

    def as_transformers(self, model: nn.Module | None = None) -> dict[str, Any]:
        """The arguments of a Hugging Face causal model. Given it, a pack checks it for leaks."""
        if self.target_packing:
            check_packs(model)
        return causal_inputs(self.target_in, self.target_out, self.target_mask, self.target_packing)


@dataclass(kw_only=True, eq=False, repr=False)
class LanguageModelDataModule(TextDataModule[LanguageModelBatch]):
    """A document over its length limit or the budget is split, unless `overlong` says otherwise."""

    CHECKPOINTED = ("position_offset",)

    pack: bool = False
    """Whether to concatenate documents, with no padding."""
    position_offset: int = 0
    """The position of a packed document's first token."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_one_sided()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.source = None  # a checkpoint may name one that was never read

    @property
    def max_lengths(self) -> int | Mapping[str, int | None] | None:
        """By default, what a pretrained tokenizer says that its model takes."""
        tokenizer = self.text_tokenizer
        if value_for("target", self.max_length) or not isinstance(tokenizer, Pretrained):
            return self.max_length
        others = self.max_length if isinstance(self.max_length, Mapping) else {}
        return {**others, "target": tokenizer.max_length}

    @property
    def source_vocab(self) -> Vocab:
        return self.target_vocab

    def setup(self, stage: str | None = None) -> None:
        super().setup(stage)
        if self.pack and (trainer := self.running_trainer()):
            attach(PackGuard(), trainer)

    def tokenizers(self) -> dict[str, Tokenizer]:
        return {"target": self.text_tokenizer}

    def in_folder(self, folder: Path, split: str) -> list[Reader]:
        return self._readers(document_files(folder, split, self._is_text), split)

    def at(self, location: Location, split: str) -> list[Reader]:
        if isinstance(location, Mapping):
            raise DataError(f"A language model has no sides. Give `{split}` as a file or a glob.")
        return self._readers(existing(location), split)

    def examples(self, corpus: Corpus, limits: Limits) -> Examples[LanguageModelBatch]:
        if value_for(corpus.split, self.overlong):
            parts = Parts(self, corpus, limits.get("target"), first_only=True)
        else:
            parts = Parts(self, corpus, self._part_size(corpus.split))
        return Examples(
            sizes=Sizes({"target": parts.lengths}, flat=("target",) if self.pack else ()),
            targets=parts.lengths,
            collate=parts.collate,
            prepare=lambda: parts.column,
            unreadable=parts.unreadable,
            rows=parts.documents,
        )

    def _part_size(self, split: str) -> int | None:
        asked: int | None = value_for("target", self.max_lengths)
        budget = self.length_limit(split, "target")
        return min(filter(None, (asked, budget)), default=None)

    def _check_one_sided(self) -> None:
        for option in ("source", "languages"):
            if getattr(self, option) is not None:
                raise IdleOption(
                    option,
                    "A language model reads one text, which `target` names. For prompts and "
                    "completions, join them in one column or use data=seq2seq.",
                )

    def _is_text(self, file: Path) -> bool:
        name = plain_name(file)
        if self.target and not is_table(file):
            return name.endswith(f".{self.target}")
        return not name.endswith(".src")

    def _readers(self, files: list[Path], split: str) -> list[Reader]:
        self._check_one_sided()  # a corpus of a mixture has options of its own
        if all(map(is_table, files)):
            readers = self.table(files, {"target": self.target or "text"}, join_lists=True)
        else:
            readers = [Lines(tuple(files), ("target",), self.encoding)]
        return [without_blanks(reader, split) for reader in readers]


class Parts:
    """
    Documents in parts of at most `size` targets. Those of a text are its words and end. Those of
    ids are all but the first, which stands in for the start marker.
    """

    def __init__(
        self,
        data: LanguageModelDataModule,
        corpus: Corpus,
        size: int | None,
        first_only: bool = False,
    ) -> None:
        self.data, self.corpus, self.tokens = data, corpus, corpus.tokens["target"]
        self.lengths, self.rows = self.tokens.sizes(markers=1), self.tokens.rows
        self.documents: Ints | None = None
        self.unreadable: dict[str, Bools] = {}
        self._opens = self._closes = np.ones(len(self.rows), bool)
        self._marked = not holds_ids(corpus, "target")
        if not self._marked:
            self._leave_markers_out()
        if size and self.lengths.max(initial=0) > size:
            counts = np.ones_like(self.lengths) if first_only else (self.lengths - 1) // size + 1
            self.documents, places = spread(counts)
            done = places * size
            left = self.lengths[self.documents] - done
            self.lengths = np.minimum(left, size).astype(self.lengths.dtype)
            self.rows = Ragged(
                self.rows.values, self.rows.starts[self.documents] + done, self.lengths
            )
            self._opens = self._opens[self.documents] & (done == 0)
            self._closes = self._closes[self.documents] & (left <= size)
            self.unreadable = {why: rows[self.documents] for why, rows in self.unreadable.items()}

    def collate(self, rows: Ints) -> LanguageModelBatch:
        data, column, vocab = self.data, self.column, self.column.vocab
        lengths = self.lengths.take(rows).astype(np.int64)
        ids = (column.packed if data.pack else column.padded)(rows, lengths, end=True)
        inputs = shifted(ids, lengths, vocab.start_id, vocab.pad_id)
        if self.documents is not None or not self._marked:
            self._bridge(inputs, ids, rows, lengths)
        batch = LanguageModelBatch(
            target_in=from_numpy(inputs),
            target_out=from_numpy(ids),
            target_lengths=from_numpy(lengths),
            target_packing=Packing.of(lengths, data.position_offset) if data.pack else None,
        )
        if data.raw_text:
            index = rows if self.documents is None else self.documents[rows]
            batch.target_text = self.corpus.text("target", index)
        return batch

    def _leave_markers_out(self) -> None:
        """A prompt still closes, since that puts all of its ids in `target_in`."""
        prompts = self.corpus.split == "predict"
        self._opens, self._closes = self.rows.lengths == 0, self._closes & prompts
        targets = self.lengths - (1 if prompts else 2)
        self.unreadable = {} if prompts else {"a single id": targets < 1}
        self.lengths = targets.clip(min=1)
        self.rows = Ragged(self.rows.values, self.rows.starts + 1, self.lengths)

    def _bridge(self, inputs: Ints, ids: Ints, rows: Ints, lengths: Ints) -> None:
        """Where a document was split or is ids, its own words take the place of the markers."""
        firsts = offsets_of(lengths)[:-1] if ids.ndim == 1 else np.arange(0, ids.size, ids.shape[1])
        starts, table = self.rows.starts.take(rows), self.column.table
        later, unfinished = ~self._opens.take(rows), ~self._closes.take(rows)
        inputs.put(firsts[later], table.take(self.rows.at(starts[later] - 1)))
        last = lengths[unfinished] - 1
        ids.put(firsts[unfinished] + last, table.take(self.rows.at(starts[unfinished] + last)))

    @cached_property
    def column(self) -> Encoded:
        """On first use, because a checkpoint's vocabulary arrives only after `setup`."""
        whole = self.data.encoded(self.corpus, "target", self.tokens)
        return Encoded(self.rows, whole.table, whole.vocab)
