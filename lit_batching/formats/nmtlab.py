"""nmtlab's vocabularies: a pickled list of tokens, or a token a line, special ones included."""

import pickle
from pathlib import Path

from lit_batching.errors import DataError
from lit_batching.formats.dictionary import read_dictionary
from lit_batching.formats.files import byte_blocks
from lit_batching.formats.pickles import load_plain

SPECIALS = {"pad": "<null>", "start": "<s>", "end": "</s>", "unk": "UNK"}
PICKLE_STARTS = (pickle.PROTO, b"(lp", b"]q\x00", b"]q\x01")  # protocols 2 and up, 0, and 1


def read_nmtlab(path: Path) -> tuple[list[str], dict[str, int]] | None:
    """The tokens by id and the special ids. None if the file is of another kind."""
    head = next(byte_blocks(path), b"") if path.is_file() else b""
    if head.startswith(PICKLE_STARTS):
        tokens = load_plain(path)
    elif head.removeprefix(b"\xef\xbb\xbf").split(maxsplit=1)[:1] == [SPECIALS["pad"].encode()]:
        tokens = read_dictionary(path)
    else:
        return None
    if not (
        isinstance(tokens, list)
        and all(isinstance(token, str) for token in tokens)
        and set(SPECIALS.values()) <= set(tokens)
    ):
        raise DataError(
            f"{path} is not an nmtlab vocabulary, which is a list of strings that includes "
            f"{', '.join(SPECIALS.values())}."
        )
    return tokens, {role: tokens.index(token) for role, token in SPECIALS.items()}
