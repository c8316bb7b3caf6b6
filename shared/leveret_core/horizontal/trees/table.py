"""The rows that one tree is grown on, whose holders each have all columns of their own."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from leveret_core.learning.links import Floats
from leveret_core.learning.pool import Pool
from leveret_core.learning.trees.growing import Node, Places
from leveret_core.learning.trees.histograms import Binned, histograms
from leveret_core.learning.trees.splits import Sums


class PooledTable:
    """A `Table` in which only the `drawn` rows count. All holders together have at most `pooled` rows.

    No count exceeds that, so several travel in one word, and none carries into the next.
    """

    by_level = False

    def __init__(
        self, pool: Pool, binned: Binned, terms: Floats, drawn: NDArray[np.bool_], pooled: int
    ) -> None:
        self._pool, self._binned, self._terms, self._drawn = pool, binned, terms, drawn
        self.features = binned.features
        self._bins = sum(feature.size for feature in self.features)
        self._count_type = np.min_scalar_type(pooled).newbyteorder("<")
        self.root_words: Sums | None = None
        """The sum of all holders' `own_root`, if it was taken ahead."""

    def own_root(self) -> Sums:
        return self._own_words(np.zeros(len(self._drawn), np.intp), 1)

    def histograms(self, slots: Places, count: int) -> Sums:
        words, self.root_words = self.root_words, None
        if words is None:
            words = self._pool.add(self._own_words(slots, count))
        sums = np.empty((count, len(self._terms) + 1, self._bins), np.int64)
        terms, counts = sums[:, :-1], sums[:, -1]
        terms[:] = words[: terms.size].reshape(terms.shape)
        narrow = words[terms.size :].astype("<i8", copy=False).view(self._count_type)
        counts[:] = narrow[: counts.size].reshape(counts.shape)
        return sums

    def turns(self, places: Places, split: Mapping[int, Node]) -> NDArray[np.bool_]:
        return self._binned.turns(places, split)

    def _own_words(self, slots: Places, count: int) -> Sums:
        rows = np.flatnonzero((slots >= 0) & self._drawn)
        sums = histograms(self._binned, rows, slots[rows], count, self._terms)
        counts = sums[:, -1].astype(self._count_type).tobytes()
        return np.concatenate([sums[:, :-1].ravel(), np.frombuffer(counts + bytes(-len(counts) % 8), "<i8")])
