"""Noise and samples. Each draw has a key of its own from the operating system, so none can be repeated."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from leveret_core.crypto.randomness import fresh_bytes
from leveret_core.learning.links import Floats

_GRID = 4096
"""Points to a standard deviation."""
_DRAWS = 4


def gaussian(count: int) -> Floats:
    """One draw has gaps in its tails, so this is the sum of four, as in Opacus's secure mode."""
    total = np.zeros(count)
    for _ in range(_DRAWS):
        words = fresh_bytes(8 * count).view(np.uint64) >> np.uint64(12)
        total += ndtri((words + 0.5) * 2.0**-52)
    return np.asarray(total / np.sqrt(_DRAWS))


def noised(values: Floats, deviation: float) -> NDArray[np.int64]:
    """`values` plus noise, in units of `unit(deviation)`.

    The low bits of a float can tell which value it came from. The grid is far coarser than those.
    """
    return np.asarray(np.rint((values / deviation + gaussian(len(values))) * _GRID), np.int64)


def unit(deviation: float) -> float:
    return deviation / _GRID


def poisson_sample(rows: int, rate: float) -> NDArray[np.intp]:
    """Each row by itself, with a chance of at most `rate`. There may be none."""
    if rate >= 1:
        return np.arange(rows)
    return np.flatnonzero(fresh_bytes(4 * rows).view(np.uint32) < int(rate * 2**32))
