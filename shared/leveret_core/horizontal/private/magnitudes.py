"""The size of amounts about which nothing is known, from noisy counts by order of magnitude."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from leveret_core.learning.links import Floats

_MODE, _NEIGHBOUR, _APART = 3.5, 2.0, 5.0
"""How many of the noise's deviations a count must be, to be believed."""


class Size(NamedTuple):
    top: float
    """Nearly all amounts are at most this."""
    mean: float
    root_mean_square: float


class Ladder:
    """Cells from 2^-30 to 2^50, each `ratio` times as high as the last, and a first one for all below."""

    def __init__(self, ratio: float) -> None:
        self._tops = 2.0 ** np.arange(-30, 51, math.log2(ratio))
        self._middles = np.append(0, self._tops[1:] / math.sqrt(ratio))

    def __len__(self) -> int:
        return len(self._tops)

    def counts(self, amounts: Floats, weights: Floats | None = None) -> Floats:
        """Of their sizes. A gap is in no cell."""
        there = ~np.isnan(amounts)
        cells = self._tops[:-1].searchsorted(np.abs(amounts[there]))
        return np.bincount(cells, None if weights is None else weights[there], len(self)).astype(np.float64)

    def size(self, counts: Floats, deviation: float) -> Size | None:
        """None if nothing but zeros stands out from the noise."""
        mode = 1 + int(counts[1:].argmax())
        if counts[mode] < _MODE * deviation:
            return None
        believed = counts > _APART * deviation
        for way in (range(mode, len(self)), range(mode, 0, -1)):
            for cell in way:
                if counts[cell] < _NEIGHBOUR * deviation:
                    break
                believed[cell] = True
        shares, middles = counts[believed] / counts[believed].sum(), self._middles[believed]
        return Size(float(self._tops[believed][-1]), float(shares @ middles), math.sqrt(shares @ middles**2))
