"""The arguments of text generation, beyond those of any task with sources and targets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from lit_batching.errors import DataError, check_choice
from lit_batching.options import is_several
from lit_batching.tasks.seq2seq import Seq2SeqDataModule

NEED_IDS = (
    *("lowercase", "normalize", "languages", "special_tokens", "source_prefix", "tags"),
    *("vocab", "vocab_size", "min_count", "share_vocab", "special_ids", "pack", "max_shapes"),
    *("copy", "left_pad_source", "left_pad_target", "decoder_start", "source_start", "source_end"),
)
SOURCE_FORMATS = (None, "text", "sentences", "dialogue", "attributes", "records")
TARGET_FORMATS = (None, "text", "sentences", "references")
RESERVED = {"source", "target", "keys", "source_text", "target_text"}


@dataclass(kw_only=True, eq=False, repr=False)
class TextGenOptions(Seq2SeqDataModule):
    CHECKPOINTED: ClassVar[Any] = (
        *Seq2SeqDataModule.CHECKPOINTED,
        *("source_format", "target_format", "separator", "source_start"),
        *("attributes", "context_turns"),
    )

    source_format: str | None = None
    """`text`, `sentences`, `dialogue`, `attributes` or `records`. By default, as the cells are."""
    target_format: str | None = None
    """`text`, `sentences` or `references`. By default a string is text and a list, sentences."""
    separator: str | None = None
    """Between the items of a line. By default `__eou__` in a dialogue, and otherwise a tab."""
    quoted: bool = False
    """Whether each line is a Python literal, as in TextBox 2."""
    attributes: Sequence[str] | None = None
    """The attributes' names or a table's columns. By default `attribute0`, `attribute1`, ..."""
    context_turns: int | None = None
    """The most turns before a reply that are its source."""
    source_start: bool = False
    """Whether sources, and each of their sentences, open with the start marker."""
    group_references: bool = False
    """Whether rows with one source are evaluated as one example. Training keeps every row."""

    def __post_init__(self) -> None:
        asked = self.tokenizer
        self.tokenizer = "whitespace" if self._is_raw else asked  # other tasks refuse `raw`
        super().__post_init__()
        self.tokenizer = asked
        if self._is_raw:
            self._refuse("Raw text has no ids, so that needs a tokenizer.", *NEED_IDS)
        if self._is_raw and not self._is_dialogue and self.target_format != "references":
            self._refuse("Raw text is served whole.", "separator")
        check_choice("source_format", self.source_format, SOURCE_FORMATS)
        check_choice("target_format", self.target_format, TARGET_FORMATS)
        if self.separator is not None and not (isinstance(self.separator, str) and self.separator):
            raise DataError(f"separator must be some text, not {self.separator!r}. Quote it.")
        if is_several(self.target) and self.target_format in ("text", "sentences"):
            raise DataError(
                "Several `target` columns are references, which no other target_format has. "
                "Name one column."
            )
        self._check_dialogue()
        if self.attributes is not None:
            self._check_attributes(self.attributes)
            self.attributes, self.source_format = list(map(str, self.attributes)), "attributes"
        if self.source_format == "attributes":
            self._refuse("Attributes are no words.", "source_start", "source_end", "share_vocab")

    @property
    def _is_raw(self) -> bool:
        return bool(self.tokenizer == "raw")

    @property
    def _is_dialogue(self) -> bool:
        return self.source_format == "dialogue"

    @property
    def _target_kind(self) -> str | None:
        """A checkpoint's `target_format` gives way to a list of columns."""
        return "references" if is_several(self.target) else self.target_format

    @property
    def item_separator(self) -> str:
        if self.separator is None:
            return "__eou__" if self._is_dialogue else "\t"
        return "\t" if self.separator in ("\\t", "tab") else self.separator

    def _check_dialogue(self) -> None:
        if not self._is_dialogue and self.context_turns:
            raise DataError("context_turns counts a dialogue's turns. Set source_format=dialogue.")
        if self._is_dialogue and (
            self.group_references or self.target_format not in (None, "text")
        ):
            raise DataError(
                "A dialogue's target is its next turn. Remove target_format and group_references."
            )
        if self._is_dialogue:
            self._refuse(
                "Each turn of a dialogue is the next one's source.", "target", "source_prefix"
            )

    def _check_attributes(self, given: Sequence[str]) -> None:
        names = [str(name) for name in given] if isinstance(given, Sequence) else []
        if isinstance(given, str) or not names or len(set(names) - RESERVED) < len(names):
            raise DataError(
                f"attributes must be a list of distinct names other than "
                f"{', '.join(sorted(RESERVED))}, not {given!r}."
            )
        if self.source_format not in (None, "attributes"):
            raise DataError(f"Give `attributes` or source_format={self.source_format}, not both.")
