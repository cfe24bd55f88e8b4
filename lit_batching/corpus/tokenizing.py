"""From the `tokenizer` option to a tokenizer: loaded, or trained on the training split."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.corpus.corpora import Corpora
from lit_batching.errors import DataError
from lit_batching.extras import require
from lit_batching.formats.databin import DataBin
from lit_batching.formats.layout import PathLike
from lit_batching.store.cache import digest
from lit_batching.store.entry import Blocks
from lit_batching.text import sentence_piece
from lit_batching.text.hugging_face import HuggingFace
from lit_batching.text.in_python import InPython
from lit_batching.text.pretrained import Pretrained
from lit_batching.text.sentence_piece import SentencePiece, Untrained
from lit_batching.text.subwords import Subwords
from lit_batching.text.tokenizers import Tokenizer
from lit_batching.text.vocab import Vocab

log = logging.getLogger("lit_batching")

NAMES = ("whitespace", "characters", *sentence_piece.KINDS)
HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+(?<!\.json)(?<!\.model)")


def check_tokenizer(option: object) -> None:
    """So that a slip in a built-in name is never sent to the Hub."""
    bare = isinstance(option, str) and not re.search(r"[./]", option)
    if bare and option not in NAMES and not os.path.exists(str(option)):
        raise DataError(
            f"tokenizer={option!r} is unknown. Use one of: {', '.join(NAMES)}; a SentencePiece "
            "model or a tokenizer.json; or a full Hugging Face name, such as google-t5/t5-small."
        )


def load_tokenizer(option: Any, local: Callable[[Any], Path], **options: Any) -> Tokenizer:
    if isinstance(option, Tokenizer):
        return option
    if hasattr(option, "serialized_model_proto"):
        return SentencePiece.of(option.serialized_model_proto(), **options)
    if hasattr(option, "to_str"):
        return HuggingFace.from_json(option.to_str(), **options)
    if hasattr(option, "convert_ids_to_tokens"):
        return _from_transformers(option, options)
    if not isinstance(option, str | os.PathLike):
        raise DataError(f"tokenizer is a {type(option).__name__}. Give a name, a file or a model.")
    if option in NAMES:
        return Tokenizer.from_state({"name": option, **options})
    if (path := local(option)).is_file():
        return _from_file(path, options)
    if not path.is_dir() and not HUB_NAME.fullmatch(str(option)):
        raise DataError(f"There is no tokenizer at {option}. The path starts from {Path.cwd()}.")
    name = str(path if path.is_dir() else option)  # on Windows, a Path respells a name's slash
    auto = require("transformers").AutoTokenizer
    try:
        loaded = auto.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise DataError(f"The tokenizer {option} cannot be loaded: {reason}") from error
    # The languages that it was saved with say nothing about this data.
    return replace(_from_transformers(loaded, options), languages={})


def log_special_tokens(corpus: Corpora) -> None:
    for column, tokens in corpus.tokens.items():
        tokenizer = corpus.tokenizers.get(column)
        if not (isinstance(tokenizer, Pretrained) and tokenizer.keeps_special_tokens):
            continue
        specials = pa.array(tokenizer.special_words(), tokens.words.type)
        special = np.asarray(pc.is_in(tokens.words, specials)) & (tokens.counts > 0)
        if (unknown := tokenizer.roles["unk"]) not in (None, tokenizer.roles["end"]):
            special &= np.asarray(pc.not_equal(tokens.words, tokenizer.words[unknown].as_py()))
        counts = corpus.word_counts([column])[1] * special if special.any() else special
        if total := int(counts.sum()):
            log.info(
                "%s: the %s spells %s special tokens, such as %s, which keep their ids. "
                "To read them as text, set special_tokens=text",
                *(corpus.split, column, f"{total:,}", tokens.words[counts.argmax()].as_py()),
            )


def train_subwords(
    corpus: Corpora,
    kind: str,
    size: int,
    special_ids: Mapping[str, int],
    **options: Any,
) -> SentencePiece:
    """One model for the `Untrained` columns, from the split's rows. Cached, so ranks agree."""
    if isinstance(corpus.readers[0], DataBin):
        raise DataError(f"A data-bin is already tokenised. Remove tokenizer={kind}.")
    columns = [name for name in corpus.tokens if isinstance(corpus.tokenizers[name], Untrained)]
    if not columns:
        raise DataError(f"This data has no text for tokenizer={kind} to learn from. Remove it.")

    def build() -> Blocks:
        proto = sentence_piece.train(*corpus.word_counts(columns), kind, size, special_ids)
        yield {"model": np.frombuffer(proto, np.uint8)}

    members = None if corpus.members is None else digest(np.packbits(corpus.members).tobytes())
    entry = corpus.derived((kind, size, dict(special_ids), columns, members), build)
    return SentencePiece.of(entry.arrays["model"].tobytes(), by_word=True, **options)


def saved_subwords(vocabs: Iterable[PathLike | Vocab]) -> Tokenizer | None:
    """The subword model that a given vocabulary carries, which its ids depend on."""
    for given in vocabs:
        if not isinstance(given, Vocab) and Path(given).suffix == ".json":
            given = Vocab.load(given)
        if isinstance(given, Vocab) and isinstance(given.tokenizer, Subwords):
            return given.tokenizer
    return None


def _from_transformers(tokenizer: Any, options: dict[str, Any]) -> Pretrained:
    kind = HuggingFace if hasattr(tokenizer, "backend_tokenizer") else InPython
    return kind.from_transformers(tokenizer, **options)


def _from_file(path: Path, options: dict[str, Any]) -> Tokenizer:
    try:
        if path.suffix.lower() == ".json":
            return HuggingFace.from_json(path.read_text(encoding="utf-8-sig"), **options)
        model = SentencePiece.of(path.read_bytes(), **options)
        model.vocabulary()
    except ImportError:
        raise
    except (OSError, ValueError, RuntimeError, LookupError, TypeError) as error:
        raise DataError(
            f"{path} is neither a SentencePiece model nor a tokenizer.json ({error!r})."
        ) from error
    return model
