"""SentencePiece models: given, or trained on a corpus's word counts."""

import base64
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.arrays import Ints, chunks
from lit_batching.errors import DataError
from lit_batching.extras import require
from lit_batching.text.subwords import Subwords, with_roles
from lit_batching.text.tokenizers import SPELLINGS, TOKENIZERS, Pieces, Whitespace, expanded

KINDS = ("bpe", "unigram")
DEFAULT_PIECES = 8000
LONGEST_WORD = 1 << 12  # characters; BPE training numbers them with 16 bits
ROLES = {"start": "bos", "pad": "pad", "end": "eos", "unk": "unk"}


@dataclass(frozen=True, kw_only=True, repr=False)
class SentencePiece(Subwords):
    name = "sentencepiece"

    by_word: bool = False
    """Whether to encode each distinct word once, as suits a model that was trained on words."""

    @staticmethod
    def of(proto: bytes, **options: Any) -> "SentencePiece":
        return SentencePiece(model=base64.b64encode(proto).decode(), **options)

    @cached_property
    def processor(self) -> Any:
        """The library's own `SentencePieceProcessor`."""
        proto = base64.b64decode(self.model)
        return require("sentencepiece").SentencePieceProcessor(model_proto=proto)

    def vocabulary(self) -> tuple[list[str], dict[str, int]]:
        tokens = self.processor.id_to_piece(list(range(len(self.processor))))
        ids = {role: getattr(self.processor, f"{name}_id")() for role, name in ROLES.items()}
        return with_roles(tokens, ids)

    def split(self, texts: pa.Array) -> Pieces:
        if self.by_word:
            words = Whitespace().split(texts)
            return expanded(words, super().split(words.words))
        return super().split(texts)

    def join(self, tokens: Sequence[str]) -> str:
        return str(self.processor.decode_pieces(list(tokens))) if tokens else ""

    def listed(self, texts: pa.Array) -> list[Any]:
        """As bytes, which the library takes without decoding and encoding them again."""
        return super().listed(texts.cast(pa.large_binary()))

    def encode_batch(self, texts: list[str]) -> list[list[int]]:
        return list(self.processor.encode(texts))


class Untrained(Whitespace):
    """Stands in for a model that is yet to be trained, or to come from a checkpoint."""

    name = "untrained"


TOKENIZERS[SentencePiece.name] = SentencePiece


def train(
    words: pa.Array, counts: Ints, kind: str, size: int, special_ids: Mapping[str, int]
) -> bytes:
    """A model of at most `size` pieces that alters no text and knows every character seen."""
    seen = pa.table({"word": words, "count": counts}).filter(counts > 0)
    if not len(seen):
        raise DataError("The training split has no text to learn subwords from.")
    model = io.BytesIO()
    try:
        require("sentencepiece").SentencePieceTrainer.train(
            sentence_iterator=_lines(seen),
            input_format="tsv",
            model_writer=model,
            model_type=kind,
            vocab_size=size,
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            max_sentence_length=8 * LONGEST_WORD,
            unk_surface=SPELLINGS["unk"],
            minloglevel=2,
            **{f"{ROLES[role]}_id": i for role, i in special_ids.items()},
        )
    except (RuntimeError, ValueError) as error:
        needed = re.search(r"required_chars\. \d+ vs (\d+)", str(error))
        raise DataError(
            f"vocab_size={size} is too small: the training text's characters need {needed[1]}."
            if needed
            else f"SentencePiece could not be trained: {error}"
        ) from error
    return model.getvalue()


def _lines(seen: pa.Table) -> Iterator[str]:
    """`word<TAB>count`, in an order that the corpus's own does not affect."""
    totals = seen.group_by("word").aggregate([("count", "sum")]).sort_by("word")
    words = totals["word"].cast(pa.string())
    # The trainer skips special tokens and long words, whose characters must still be known.
    skipped = pc.or_(
        pc.match_substring(words, "<"), pc.greater(pc.utf8_length(words), LONGEST_WORD)
    )
    yield from (f"{c}\t1" for c in sorted(set("".join(words.filter(skipped).to_pylist()))))
    short = pc.utf8_slice_codeunits(words, 0, LONGEST_WORD)
    lines = pc.binary_join_element_wise(short, totals["count_sum"].cast(pa.string()), "\t")
    for part in chunks(len(lines)):
        yield from lines[part].to_pylist()
