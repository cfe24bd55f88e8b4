"""A parser for bracketed trees that works on all the trees of a text at once, with no stack."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lit_batching.arrays import Array, Bools, Ints
from lit_batching.formats.forest import Forest
from lit_batching.formats.strings import from_bytes

OPEN, CLOSE, NEWLINE, BACKSLASH = b"()\n\\"
MAX_DEPTH = 30_000

FAULTS = {
    "blank": "a blank line",
    "unopened": "no opening bracket",
    "unbalanced": "unbalanced brackets",
    "several": "more than one tree",
    "stray": "a word with no bracket of its own",
    "empty": "a bracket with neither a word nor children",
    "unlabelled": "an inner bracket with no label",
    "deep": f"a depth over {MAX_DEPTH:,}",
}
"""Why a tree does not parse. Its code is the first that applies, counted from 1."""


@dataclass(frozen=True, kw_only=True)
class Parse:
    forest: Forest
    faults: Ints
    """0 for a tree that parsed."""
    texts: pa.Array
    first_lines: Ints
    """Counted from 0, as is the next."""
    last_lines: Ints
    line_count: int


def parse(
    text: bytes, *, blank_rows: bool = False, repair: bool = False, by_line: bool = False
) -> Parse:
    """
    `text` ends in a newline. With `blank_rows`, a blank line is a tree that did not parse.
    `repair` reads `(.)` as `(. .)`, and `(TAG word lemma)` as `(TAG word)`.
    With `by_line`, each line is a tree, whatever it starts with.
    """
    data = np.frombuffer(text, np.uint8)
    line_starts = np.append(0, np.flatnonzero(data == NEWLINE) + 1)
    options = line_starts, blank_rows, repair, by_line
    parsed = _parse(data, _Tokens(data), *options)
    if b"\\" not in text or not parsed.faults.any():
        return parsed
    # A backslash escapes a bracket, as in NLTK, unless its tree parses anyway: `(SYM \)` is a leaf.
    escaped = np.flatnonzero((data | 1 == CLOSE) & _follows(data == BACKSLASH))
    trees = line_starts[parsed.first_lines].searchsorted(escaped, "right") - 1
    escaped = escaped[parsed.faults[trees] > 0]
    return _parse(data, _Tokens(data, escaped), *options) if len(escaped) else parsed


def _parse(
    data: Array, tokens: "_Tokens", line_starts: Ints, blank_rows: bool, repair: bool, by_line: bool
) -> Parse:
    line_tokens = tokens.starts.searchsorted(line_starts)
    first: Ints = np.arange(len(line_starts) - 1)
    last = first
    if not by_line:
        first, last = _tree_lines(data[line_starts[:-1]], line_tokens, tokens.nesting, blank_rows)
    forest, faults = _trees(tokens, np.append(line_tokens[first], len(tokens.starts)), repair)
    spans = np.column_stack([line_starts[first], line_starts[last + 1] - 1]).ravel()
    return Parse(
        forest=forest,
        faults=faults,
        texts=from_bytes(data, spans).take(np.arange(0, len(spans), 2)),
        first_lines=first,
        last_lines=last,
        line_count=len(line_starts) - 1,
    )


class _Tokens:
    """A text's brackets and atoms. An atom is a label or a word."""

    def __init__(self, data: Array, escaped: Ints | None = None) -> None:
        bracket = data | 1 == CLOSE
        if escaped is not None:
            bracket[escaped] = False
        in_atom = ~(bracket | _is_space(data))
        edge = in_atom ^ _follows(in_atom)
        self.starts = np.flatnonzero(bracket | (edge & in_atom))
        kinds = data.take(self.starts)
        self.opens, self.closes = kinds == OPEN, kinds == CLOSE
        self.atoms = ~(self.opens | self.closes)
        # How many brackets are open before each token, and after the last.
        self.nesting = np.zeros(len(kinds) + 1, np.int32)
        np.subtract(self.opens.view(np.int8), self.closes.view(np.int8), out=self.nesting[1:])
        self.nesting.cumsum(out=self.nesting)
        # Atoms and the gaps between them in turn, then an empty string.
        self._stretches = from_bytes(data, np.append(np.flatnonzero(edge), len(data)))

    def spell(self, atoms: Ints) -> pa.Array:
        """The atoms with these numbers. A number past the last gives an empty string."""
        return self._stretches.take(np.minimum(2 * atoms, len(self._stretches) - 1))


def _tree_lines(
    initials: Array, line_tokens: Ints, nesting: Ints, blank_rows: bool
) -> tuple[Ints, Ints]:
    """
    Each tree's first and last line. Whatever is in the first column starts a tree, except a `)`
    that an open tree needs, so damage never reaches the next. An indented line starts one only
    after a finished tree, and not if a surplus `)` is what finished it.
    """
    blank = line_tokens[1:] == line_tokens[:-1]
    indented = _is_space(initials)
    certain = (~indented & (initials != CLOSE)) | (blank & blank_rows)
    certain[0] = True
    heads = np.append(np.flatnonzero(certain), len(certain))
    level, spans = nesting[line_tokens], np.diff(heads)
    still_open = level[:-1] - np.repeat(level[heads[:-1]], spans)
    surplus = np.repeat(np.diff(level[heads]) < 0, spans)
    apart = ~indented | _follows(blank)
    starts = certain | (apart & (still_open <= 0)) | ((still_open == 0) & ~surplus)
    lines = np.flatnonzero(~blank | blank_rows)
    starts = starts[lines]
    return lines[starts], lines[np.roll(starts, -1)]


def _trees(tokens: _Tokens, bounds: Ints, repair: bool) -> tuple[Forest, Ints]:
    """The trees between these token numbers, and their faults."""
    nodes = np.flatnonzero(tokens.opens)
    node_bounds, levels = nodes.searchsorted(bounds), tokens.nesting[bounds]
    sizes, nesting = np.diff(node_bounds), tokens.nesting.take(nodes)
    depths = nesting - np.repeat(levels[:-1], sizes)
    # Before node k come k opening brackets and k - nesting closing ones. The rest are atoms.
    label_atoms = nodes + nesting - np.arange(0, 2 * len(nodes), 2)

    is_label = tokens.atoms & _follows(tokens.opens)
    is_word = tokens.atoms & _follows(is_label)
    is_last = _precedes(tokens.closes)
    in_place = is_label | (is_word & is_last)
    if repair:
        is_lemma = tokens.atoms & _follows(is_word) & is_last
        in_place |= is_lemma | _precedes(is_lemma)
    unlabelled = np.flatnonzero(~_precedes(is_label).take(nodes))
    has_word = _precedes(_precedes(is_word)).take(nodes)
    is_empty = (tokens.opens & (is_last | _precedes(is_label & is_last))).take(nodes)
    word_atoms = label_atoms + 1
    label_atoms[unlabelled] = len(tokens.starts)
    labels = tokens.spell(label_atoms)
    if repair:
        own_word = is_empty & (pc.utf8_length(labels).to_numpy() == 1)
        word_atoms -= own_word
        has_word, is_empty = has_word | own_word, is_empty & ~own_word

    def any_in(offsets: Ints, places: Ints, allowed: int = 0) -> Bools:
        return np.diff(places.searchsorted(offsets)) > allowed

    found = {
        "blank": bounds[1:] == bounds[:-1],
        "unopened": ~np.append(tokens.opens, False)[bounds[:-1]],
        "unbalanced": (levels[1:] != levels[:-1]) | any_in(node_bounds, np.flatnonzero(depths < 0)),
        "several": any_in(node_bounds, np.flatnonzero(depths == 0), allowed=1),
        "stray": any_in(bounds, np.flatnonzero(tokens.atoms & ~in_place)),
        "empty": any_in(node_bounds, np.flatnonzero(is_empty)),
        "unlabelled": any_in(node_bounds, unlabelled[depths[unlabelled] > 0]),
        "deep": any_in(node_bounds, np.flatnonzero(depths > MAX_DEPTH)),
    }
    faults = np.stack([found[name] for name in FAULTS])
    broken = faults.any(axis=0)
    forest = Forest(
        sizes=sizes,
        depths=depths.astype(np.int16),
        labels=labels,
        has_word=has_word,
        words=tokens.spell(word_atoms.take(np.flatnonzero(has_word))),
    )
    if broken.any():
        forest = forest.select(np.repeat(~broken, sizes))
    return forest, (faults.argmax(axis=0) + 1) * broken


def _is_space(data: Array) -> Bools:
    """ASCII whitespace only: SST has words with a no-break space inside."""
    is_space: Bools = (data == ord(" ")) | (data - ord("\t") <= ord("\r") - ord("\t"))
    return is_space


def _follows(marked: Bools) -> Bools:
    """True right after each marked item."""
    shifted = np.zeros(len(marked), bool)
    shifted[1:] = marked[:-1]
    return shifted


def _precedes(marked: Bools) -> Bools:
    """True right before each marked item."""
    shifted = np.zeros(len(marked), bool)
    shifted[:-1] = marked[1:]
    return shifted
