"""The arguments of the DataModules that read text files."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass, field

from lit_batching.errors import DataError, check_whole
from lit_batching.formats.layout import PathLike
from lit_batching.loading.options import BatchingOptions
from lit_batching.text.vocab import SPELLINGS, Vocab

Location = PathLike | Mapping[str, PathLike]


@dataclass(kw_only=True, eq=False, repr=False)
class TextOptions(BatchingOptions):
    path: PathLike | None = field(default=None, compare=False)
    """A folder in the task's usual layout, or one unsplit corpus."""
    train: Location | None = field(default=None, compare=False)
    """A file, a glob, a prefix, or `{source: FILE, target: FILE}`. So are the next three."""
    val: Location | None = field(default=None, compare=False)
    test: Location | None = field(default=None, compare=False)
    predict: Location | None = field(default=None, compare=False)
    """The test split by default."""
    source: str | None = None
    """A language suffix or a column name. So is `target`."""
    target: str | None = None
    val_size: float | None = None
    """Examples, or if below 1 the share, to carve from training data. So is `test_size`."""
    test_size: float | None = None
    split_seed: int = 0
    encoding: str = field(default="utf-8", compare=False)
    tokenizer: str = "whitespace"
    """`whitespace` or `characters`."""
    lowercase: bool = False
    normalize: str | None = None
    """A Unicode normal form, such as `NFC`."""
    vocab: PathLike | Vocab | Mapping[str, PathLike | Vocab] | None = field(
        default=None, compare=False
    )
    """Existing vocabularies, whose ids are kept: one for all, or one by name."""
    vocab_size: int | None = None
    """Cap on a built vocabulary, special tokens included."""
    min_count: int = 1
    share_vocab: bool = False
    special_ids: Mapping[str, int] | None = None
    """Ids of `pad`, `unk`, `start` and `end`. By default fairseq's: 1, 3, 0 and 2."""
    raw_text: bool = False
    """Whether batches carry `source_text` and `target_text`."""
    cache_dir: PathLike | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.vocab_size is not None:
            check_whole("vocab_size", self.vocab_size, len(SPELLINGS))
        for split, size in self.carved.items():
            if not (isinstance(size, float) and 0 < size < 1):
                check_whole(f"{split}_size, unless it is a share below 1,", size)
            if getattr(self, split) is not None:
                raise DataError(f"Give `{split}` or `{split}_size`, not both.")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise DataError(
                f"encoding={self.encoding!r} is unknown. Use one such as utf-8."
            ) from None

    @property
    def carved(self) -> dict[str, float]:
        """The splits to carve. Test comes first, so that `val_size` never moves it."""
        sizes = {"test": self.test_size, "val": self.val_size}
        return {split: size for split, size in sizes.items() if size}
