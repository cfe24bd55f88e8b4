"""Language modelling: unconditional text, a document a line."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from lit_batching.arrays import Array, Ints, spread
from lit_batching.corpus.corpora import Corpora
from lit_batching.corpus.id_columns import holds_ids
from lit_batching.corpus.task import Columns, Task
from lit_batching.corpus.tokens import Encoded
from lit_batching.corpus.view import View
from lit_batching.errors import DataError, IdleOption
from lit_batching.feed.options import BatchingOptions
from lit_batching.feed.split import limit_of
from lit_batching.fields.batch import Batch, mask_padding
from lit_batching.fields.examples import Limits
from lit_batching.fields.field import Field
from lit_batching.fields.for_transformers import causal_inputs
from lit_batching.fields.packing import Packing
from lit_batching.fields.sequences import TargetField
from lit_batching.formats.files import ends_in
from lit_batching.formats.tables import is_table
from lit_batching.lightning.leaks import PackGuard, check_packs
from lit_batching.lightning.text_datamodule import TextDataModule
from lit_batching.lightning.trainer import attach, running
from lit_batching.options import value_for, with_options
from lit_batching.scoring.outputs import Outputs, Scores
from lit_batching.store.frame import Frame
from lit_batching.store.ragged import Ragged
from lit_batching.text.pretrained import Pretrained
from lit_batching.text.tokenizers import Tokenizer
from lit_batching.text.vocab import Vocab

MOSTLY_KNOWN = 0.8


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

    BATCH = LanguageModelBatch
    REMEMBERED = ("max_length", "overlong")

    def __post_init__(self) -> None:
        super().__post_init__()
        reason = (
            "A language model reads one text, which `target` names. For prompts and completions, "
            "join them in one column or use data=seq2seq."
        )
        self._refuse(reason, "source", "languages", "share_vocab")
        if any(
            isinstance(own, Mapping) and "source" in own for own in (self.corpora or {}).values()
        ):
            raise IdleOption("source", reason)

    @property
    def source_vocab(self) -> Vocab:
        return self.target_vocab

    def setup(self, stage: str | None = None) -> None:
        super().setup(stage)
        if self.pack and (trainer := running(self.trainer)):
            attach(PackGuard(), trainer)

    def table_columns(self) -> Columns:
        return {"target": self.target or "text"}

    def tokenizers(self) -> dict[str, Tokenizer]:
        return {"target": self.text_tokenizer}

    def view(self, corpus: Corpora, limits: Limits) -> View:
        if value_for(corpus.split, self.overlong):
            return Parts(corpus, limits.get("target"), first_only=True)
        feed = self.feed
        budget = feed.length_limits if corpus.split == "train" else feed.cell_limits
        sizes = value_for("target", feed.options.max_length), limit_of("target", budget)
        return Parts(corpus, min(filter(None, sizes), default=None))

    def fields(self, corpus: Corpora) -> Sequence[Field]:
        return [PartField("target", templated=False)]

    def scores(self, outputs: Outputs, **options: Any) -> Scores:
        raise DataError("A language model's text has no references. Log its loss with log_mean.")

    def _with_limits(self) -> BatchingOptions:
        """By default, what a pretrained tokenizer says that its model takes."""
        tokenizer = self.text_tokenizer
        if value_for("target", self.max_length) or not isinstance(tokenizer, Pretrained):
            return self
        others = self.max_length if isinstance(self.max_length, Mapping) else {}
        return with_options(self, max_length={**others, "target": tokenizer.max_length})

    def _is_document(self, file: Path) -> bool:
        if self.target and not is_table(file):
            return ends_in(file, self._one_target)
        return not ends_in(file, "src")


@dataclass(kw_only=True, eq=False, repr=False)
class LanguageModelMixtureDataModule(LanguageModelDataModule):
    """Without `corpora`, each folder in `path` is one."""

    FOLDERS_ARE_CORPORA = True


class Parts(View):
    """
    Documents in parts of at most `size` targets. Those of a text are its words and end. Those of
    ids are all but the first, which stands in for the start marker.
    """

    def __init__(self, corpus: Corpora, size: int | None, first_only: bool = False) -> None:
        super().__init__(corpus)
        tokens = corpus.tokens["target"]
        targets, starts = tokens.sizes(markers=1), tokens.rows.starts
        self.opens = self.closes = np.ones(len(tokens), bool)
        if holds_ids(corpus, "target"):
            prompts = corpus.split == "predict"  # which close, so that `target_in` has every id
            self.opens, self.closes = tokens.rows.lengths == 0, self.closes & prompts
            targets = targets - (1 if prompts else 2)
            self.unreadable = {} if prompts else {"a single id": targets < 1}
            targets, starts = targets.clip(min=1), starts + 1
        if size and targets.max(initial=0) > size:
            self.rows, places = spread(np.ones_like(targets) if first_only else -(-targets // size))
            left = targets[self.rows] - (done := places * size)
            targets, starts = np.minimum(left, size).astype(targets.dtype), starts[self.rows] + done
            self.opens = self.opens[self.rows] & (done == 0)
            self.closes = self.closes[self.rows] & (left <= size)
            self.unreadable = {why: rows[self.rows] for why, rows in self.unreadable.items()}
        self.targets, self.whole = targets, bool(self.opens.all() and self.closes.all())
        if not self.whole:
            self.tokens["target"] = replace(
                tokens, rows=Ragged(tokens.rows.values, starts, targets - 1)
            )


class PartField(TargetField):
    """Where a document was split or is ids, its own words take the place of the markers."""

    view: Parts

    def measure(self, task: Task, view: View, limits: Limits) -> bool:
        super().measure(task, view, limits)
        self.sizes = self.terms = self.view.targets
        self.lengths = self.totals = {"target": self.sizes}
        self.unusable = {}  # a last part may be the end marker alone
        return True

    def prepare(self) -> object:
        counts, column = self.tokens.counts, self.column
        known = counts[column.table[:-1] != column.vocab.unk_id].sum()
        if known < MOSTLY_KNOWN * counts.sum() and not isinstance(
            column.vocab.tokenizer, Pretrained
        ):
            self.task._warn(
                f"{1 - known / counts.sum():.0%} of the {self.view.corpus.split} split's tokens "
                "are unknown, which makes its perplexity look low. Set a subword `tokenizer`."
            )
        return column

    def _ids(self, column: Encoded, rows: Ints, frame: Frame) -> Array:
        ids = super()._ids(column, rows, frame)
        if not self.view.whole:
            cut = ~self.view.closes.take(rows)
            lasts = column.rows.starts.take(rows)[cut] + frame.lengths[cut] - 1
            ids.put(frame.lasts[cut], column.table.take(column.rows.at(lasts)))
        return ids

    def _first(self, rows: Ints) -> int | Ints:
        column = self.column
        if self.view.whole:
            return column.vocab.start_id
        before = column.table.take(column.rows.at(column.rows.starts.take(rows) - 1))
        return np.where(self.view.opens.take(rows), column.vocab.start_id, before)
