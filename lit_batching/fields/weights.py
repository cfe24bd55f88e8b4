"""How much each target counts in the loss."""

from collections.abc import Sequence

import numpy as np

from lit_batching.arrays import Array, Ints, chunks, offsets_of, ranges
from lit_batching.corpus.view import View
from lit_batching.errors import DataError
from lit_batching.store.frame import Frame
from lit_batching.store.ragged import Ragged


class Weights:
    """A column with a number for each example or each of its `words`. Markers get the nearest."""

    def __init__(
        self, view: View, column: str, words: Ints, markers: Sequence[int] = (0, 0)
    ) -> None:
        index = view.index(np.arange(len(words)))
        self._rows, self._markers = view.corpus.floats(column).select(index), markers
        counts, values = self._rows.lengths, np.asarray(self._rows.values)
        negative = np.diff(
            offsets_of(values < 0)[[self._rows.starts, self._rows.starts + counts]].T
        )
        if len(wrong := np.flatnonzero((counts != 1) & (counts != words) | (negative[:, 0] > 0))):
            raise DataError(
                f"{view.corpus.locate(int(index[wrong[0]]), column)}: the {column} must be one "
                f"number from 0 up, or one for each of its {words[wrong[0]]} tokens."
            )

    def sums(self, sizes: Ints) -> Array:
        sums = np.empty(len(sizes))
        for part in chunks(len(sizes), 1 << 14):
            weights = self._flat(np.arange(part.start, part.stop), sizes[part])
            sums[part] = np.add.reduceat(weights, offsets_of(sizes[part])[:-1], dtype=np.float64)
        return sums.astype(np.int64) if (sums % 1 == 0).all() else sums

    def framed(self, rows: Ints, frame: Frame) -> Array:
        flat = Ragged.from_lengths(self._flat(rows, frame.lengths), frame.lengths)
        return frame.pad(frame.gather(flat, flat.starts), 0)

    def _flat(self, rows: Ints, sizes: Ints) -> Array:
        starts, counts = self._rows.starts[rows], self._rows.lengths[rows]
        kept = np.minimum(counts, sizes - sum(self._markers)).clip(min=1)
        places = ranges(-self._markers[0], sizes).clip(0, (kept - 1).repeat(sizes))
        return self._rows.at(starts.repeat(sizes) + places)
