"""Rows as bin numbers, and the sums of their gradients by node and bin."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from numpy.typing import NDArray
from scipy.sparse import csc_array

from leveret_core.learning.links import Floats
from leveret_core.learning.trees.growing import Node, Places
from leveret_core.learning.trees.splits import Feature, goes_right

SPREAD_ABOVE = 8_000_000
"""Cells in one histogram from which handing the work to joblib's workers pays."""
_CELLS_AT_ONCE = 1 << 17
_CELLS_KEPT = 1 << 20  # At 12 bytes each.
_ONES = np.ones(_CELLS_AT_ONCE)
_ABOVE_ALL = 1e300  # The threshold of a split that parts gaps from values.


def bin_codes(values: Floats, cuts: Floats) -> NDArray[Any]:
    """Code 0 is a gap, and code `k` a value above `k - 1` of the cuts."""
    codes = np.where(np.isnan(values), 0, cuts.searchsorted(values) + 1)
    return codes.astype(np.min_scalar_type(len(cuts) + 1))


def threshold_of(cuts: Floats, code: int) -> float:
    """The greatest value with this code or a lower one."""
    return float(cuts[code - 1]) if code <= len(cuts) else _ABOVE_ALL


@dataclass(frozen=True)
class Binned:
    """`codes` is rows × features."""

    codes: NDArray[Any]
    features: Sequence[Feature]

    @cached_property
    def starts(self) -> NDArray[np.int32]:
        """Where each feature's bins begin when all lie end to end, and where the last end."""
        return np.cumsum([0, *(feature.size for feature in self.features)], dtype=np.int32)

    @cached_property
    def _widest(self) -> int:
        return max(feature.size for feature in self.features)

    @cached_property
    def at_the_root(self) -> csc_array:
        """Every row's bins, which are the same for each tree."""
        return _members(self.codes + self.starts[:-1], int(self.starts[-1]))

    def only(self, chosen: NDArray[np.intp]) -> Binned:
        if len(chosen) == len(self.features):
            return self
        return Binned(self.codes.take(chosen, axis=1), [self.features[at] for at in chosen])

    def turns(self, places: Places, split: Mapping[int, Node]) -> NDArray[np.bool_]:
        """As `Table.turns`."""
        if not split:
            return np.zeros(len(places), bool)
        # Nodes after the last that is split share one row, which sends nobody right.
        rules = np.zeros((max(split) + 2, self._widest), bool)
        tested = np.zeros(len(rules), np.intp)
        for number, node in split.items():
            assert node.split
            tested[number], feature = node.split.feature, self.features[node.split.feature]
            rules[number, : feature.size] = goes_right(feature, node.split.code, node.split.missing_left)
        cells = tested.take(places, mode="clip")
        cells += np.arange(0, self.codes.size, len(self.features))
        at = places * self._widest
        at += self.codes.ravel().take(cells)
        return np.asarray(rules.ravel().take(at, mode="clip"))


def histograms(
    binned: Binned, rows: NDArray[np.intp], slots: NDArray[np.intp], slot_count: int, terms: Floats
) -> NDArray[np.int64]:
    """Slots × (terms, then a count) × all features' bins end to end. `rows` rise, and each has its slot.

    `terms` holds whole numbers whose magnitudes add up to less than 2^53, so that floats sum them exactly.
    """
    channels = np.ones((len(rows), len(terms) + 1))
    for channel, term in zip(channels.T, terms, strict=False):
        channel[:] = term.take(rows)
    if slot_count == 1 and len(rows) == len(binned.codes) and binned.codes.size <= _CELLS_KEPT:
        return np.asarray((binned.at_the_root @ channels).T[None].astype(np.int64, order="C"))
    codes, starts = binned.codes.take(rows, axis=0), binned.starts
    workers = effective_n_jobs(None) if codes.size > SPREAD_ABOVE else 1
    if workers == 1:
        return _count(codes, slots, slot_count, channels, starts)
    parts = _parts(len(rows), -(-len(rows) // workers))
    jobs = (delayed(_count)(codes[part], slots[part], slot_count, channels[part], starts) for part in parts)
    return np.asarray(sum(Parallel()(jobs)))


def _count(
    codes: NDArray[Any], slots: NDArray[np.intp], slot_count: int, channels: Floats, starts: NDArray[np.int32]
) -> NDArray[np.int64]:
    """One sparse product adds up all channels."""
    bins, width = int(starts[-1]), len(starts) - 1
    first_bins = np.arange(0, slot_count * bins, bins, dtype=np.int32)[:, None] + starts[:-1]
    sums = np.zeros((slot_count * bins, channels.shape[1]))
    for part in _parts(len(codes), max(1, max(_CELLS_AT_ONCE, sums.size) // width)):
        places = first_bins.take(slots[part], axis=0)
        places += codes[part]
        sums += _members(places, len(sums)) @ channels[part]
    return sums.reshape(slot_count, bins, -1).transpose(0, 2, 1).astype(np.int64, order="C")


def _members(places: NDArray[np.int32], bins: int) -> csc_array:
    """Bins × rows, with a 1 at each of a row's `places`."""
    row_starts = np.arange(0, places.size + 1, places.shape[1], dtype=np.int32)
    # SciPy would copy a short slice of a long array, but cannot see that this is one.
    ones = np.frombuffer(_ONES.data[: places.size]) if places.size <= len(_ONES) else np.ones(places.size)
    return csc_array((ones, places.ravel(), row_starts), (bins, len(places)))


def _parts(count: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, count, step)]
