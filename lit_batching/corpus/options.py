"""The arguments of the DataModules that read text files."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from lit_batching.corpus.locations import InMemory, is_path
from lit_batching.corpus.mixing import MixOptions
from lit_batching.corpus.tokenizing import check_tokenizer
from lit_batching.errors import DataError, IdleOption, check_choice, check_whole
from lit_batching.formats.layout import PathLike
from lit_batching.options import all_values, is_several
from lit_batching.text.languages import check_languages
from lit_batching.text.tokenizers import NORMAL_FORMS
from lit_batching.text.vocab import SPELLINGS, Vocab

Location = PathLike | Mapping[str, PathLike]
"""What a task is given: local files."""
# Lists and mappings come first, or LightningCLI would take their spelling for a path.
Files: TypeAlias = Sequence[PathLike] | PathLike
AnyLocation: TypeAlias = (
    Sequence[Mapping[str, PathLike] | PathLike | InMemory]
    | Mapping[str, Files]
    | PathLike
    | InMemory
)


@dataclass(kw_only=True, eq=False, repr=False)
class TextOptions(MixOptions):
    path: Files | InMemory | None = field(default=None, compare=False)
    """A folder or archive in the task's layout, a `DatasetDict`, an unsplit corpus, or a list."""
    train: AnyLocation | None = field(default=None, compare=False)
    """
    A file, folder, glob, prefix, table or `{source: FILE, target: FILE}`, or a list of them.
    So are the next three.
    """
    val: AnyLocation | None = field(default=None, compare=False)
    test: AnyLocation | None = field(default=None, compare=False)
    predict: AnyLocation | None = field(default=None, compare=False)
    """The test split by default."""
    source: str | None = None
    """A language suffix, or a column's name or number."""
    target: str | Sequence[str] | None = None
    """As `source`; or a list of columns, each of which holds a reference."""
    val_size: int | float | None = None
    """Examples, or if below 1 the share, to carve from training data. So is `test_size`."""
    test_size: int | float | None = None
    split_seed: int = 0
    encoding: str = field(default="utf-8", compare=False)
    delimiter: str | None = None
    """Between a table's cells. By default a comma in `.csv`, and otherwise a tab."""
    quoting: bool | None = None
    """Whether quotes enclose cells, as spreadsheets write them. By default, only in `.csv`."""
    skip_rows: int = 0
    """Lines above a CSV or TSV file's header."""
    tokenizer: Any = field(default="whitespace", compare=False)
    """
    `whitespace` or `characters`; `bpe` or `unigram`, to train a SentencePiece model; or a
    SentencePiece model, a `tokenizer.json` or a Hugging Face name, as a path, URL or object.
    """
    special_tokens: str = "keep"
    """Whether text that spells a pretrained tokenizer's special token is it (`keep`) or `text`."""
    languages: Mapping[str, str] | None = None
    """A multilingual tokenizer's codes for `source` and `target`, if those options are not them."""
    lowercase: bool = False
    normalize: str | None = None
    """A Unicode normal form, such as `NFC`."""
    vocab: PathLike | Vocab | Mapping[str, PathLike | Vocab] | None = field(
        default=None, compare=False
    )
    """Existing vocabularies, whose ids are kept: one for all, or one by name."""
    vocab_size: int | None = None
    """Cap on a built vocabulary or a trained subword model, special tokens included."""
    min_count: int = 1
    share_vocab: bool = False
    special_ids: Mapping[str, int] | None = None
    """Ids of `pad`, `unk`, `start` and `end`. By default fairseq's: 1, 3, 0 and 2."""
    source_prefix: str = ""
    """Text before each source, such as T5's `translate English to German: `."""
    tags: bool | Mapping[str, str | None] = False
    """Whether each source opens with the token `<name>` of its corpus; or each one's, or None."""
    predict_corpus: str | None = None
    """The corpus whose tag and columns `predict` gets."""
    pack: bool = False
    """Whether to concatenate examples, with no padding."""
    position_offset: int = 0
    """The position of a packed example's first token."""
    raw_text: bool = False
    """Whether batches carry `source_text` and `target_text`."""
    cache_dir: PathLike | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        # Column numbers become text, so that column 0 is never mistaken for no column.
        if is_several(self.source) or (is_several(self.target) and not self.target):
            raise DataError("`source` is one suffix or column, and `target` is one or more.")
        self.source = None if self.source is None else str(self.source)
        if self.target is not None:
            given = self.target if is_several(self.target) else [self.target]
            names = list(dict.fromkeys(map(str, given)))
            self.target = names if len(names) > 1 else names[0]
        self.delimiter = "\t" if self.delimiter in ("\\t", "tab") else self.delimiter
        if self.delimiter is not None and not re.fullmatch(r"[\t !#-~]", str(self.delimiter)):
            raise DataError(f"delimiter must be one ASCII character, not {self.delimiter!r}.")
        check_choice("quoting", self.quoting, (None, True, False))
        check_tokenizer(self.tokenizer)
        check_languages({} if self.languages is None else self.languages)
        check_choice("special_tokens", self.special_tokens, ("keep", "text"))
        check_choice("normalize", self.normalize, NORMAL_FORMS)
        if self.vocab_size is not None:
            check_whole("vocab_size", self.vocab_size, len(SPELLINGS))
        for split, size in sizes_to_carve(self).items():
            if not (isinstance(size, float) and 0 < size < 1):
                check_whole(f"{split}_size, unless it is a share below 1,", size)
            if getattr(self, split) is not None:
                raise DataError(f"Give `{split}` or `{split}_size`, not both.")
        for given in all_values(self.vocab):
            if not (is_path(given) or isinstance(given, Vocab)):
                raise DataError(f"vocab must be a file or a Vocab, not {given!r}.")
        try:
            "a".encode(self.encoding)
        except LookupError:
            raise DataError(
                f"encoding={self.encoding!r} is unknown. Use one such as utf-8."
            ) from None
        if isinstance(self.tags, Mapping):
            for name, tag in self.tags.items():
                if isinstance(tag, bool) or tag == "":
                    raise DataError(f"tags.{name} must be a token, or null for none, not {tag!r}.")
            self.tags = {str(n): tag if tag is None else str(tag) for n, tag in self.tags.items()}
        else:
            check_choice("tags", self.tags, (True, False))
        if self.position_offset and not self.pack:
            raise IdleOption("position_offset", "Only packed batches hold positions.")
        if self.split_seed and not sizes_to_carve(self):
            raise IdleOption("split_seed", "Nothing is carved without val_size or test_size.")


def sizes_to_carve(options: TextOptions) -> dict[str, float]:
    """Test comes first, so that `val_size` never moves it."""
    sizes = {"test": options.test_size, "val": options.val_size}
    return {split: size for split, size in sizes.items() if size}
