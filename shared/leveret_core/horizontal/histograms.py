"""A client's rows as bin numbers, and the sums of their gradients by node and bin."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from numpy.typing import NDArray

from leveret_core.models.links import Floats

SPREAD_ABOVE = 8_000_000
"""Cells in one histogram from which handing the work to joblib's workers pays."""


@dataclass(frozen=True)
class Binned:
    """`codes` is features × rows. Code 0 is a gap, and code `k` a value above `k - 1` of the cuts."""

    codes: NDArray[Any]
    cuts: Sequence[Floats]

    @classmethod
    def of(cls, inputs: Floats, cuts: Sequence[Floats]) -> Binned:
        codes = np.empty(inputs.shape[::-1], np.min_scalar_type(max(map(len, cuts)) + 1))
        for at, column in enumerate(inputs.T):
            codes[at] = np.where(np.isnan(column), 0, cuts[at].searchsorted(column) + 1)
        return cls(codes, cuts)

    @property
    def sizes(self) -> list[int]:
        """How many codes each feature has."""
        return [len(cuts) + 2 for cuts in self.cuts]

    def only(self, features: NDArray[np.intp]) -> Binned:
        if len(features) == len(self.cuts):
            return self
        return Binned(self.codes[features], [self.cuts[at] for at in features])


def histograms(
    binned: Binned, rows: NDArray[np.intp], slots: NDArray[np.intp], slot_count: int, terms: Floats
) -> NDArray[np.int64]:
    """Slots × (terms, then a count) × all features' bins end to end. `slots` has one for each of `rows`.

    `terms` holds whole numbers whose magnitudes add up to less than 2^53, so that floats sum them exactly.
    """
    codes, terms, sizes = binned.codes.take(rows, axis=1), terms.take(rows, axis=1), binned.sizes
    workers = effective_n_jobs(None) if codes.size > SPREAD_ABOVE else 1
    if workers == 1:
        return _count(codes, slots, slot_count, terms, sizes)
    step = -(-len(rows) // workers)
    parts = [slice(start, start + step) for start in range(0, len(rows), step)]
    jobs = (delayed(_count)(codes[:, part], slots[part], slot_count, terms[:, part], sizes) for part in parts)
    return np.asarray(sum(Parallel()(jobs)))


def _count(
    codes: NDArray[Any], slots: NDArray[np.intp], slot_count: int, terms: Floats, sizes: list[int]
) -> NDArray[np.int64]:
    sums = np.empty((len(terms) + 1, sum(sizes), slot_count), np.int64)
    start = 0
    for feature, size in zip(codes, sizes, strict=True):
        places = np.multiply(feature, slot_count, dtype=np.intp)
        places += slots
        for channel, weights in enumerate([*terms, None]):
            sums[channel, start : start + size] = np.bincount(places, weights, size * slot_count).reshape(
                size, -1
            )
        start += size
    return np.ascontiguousarray(sums.transpose(2, 0, 1))
