"""Ranks in the pooled rows, found from sums of counts alone.

Floats map, in order, onto 64-bit keys. The holders count their values in each sixteenth of the keys, add
up the counts, and cut the cells that still matter into sixteen again. After at most sixteen rounds a cell
is a single float. The counts are exact, so the cells do not depend on who holds which row.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise, starmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leveret_core.learning.fixed import scale_for
from leveret_core.learning.links import Floats
from leveret_core.learning.pool import Pool

_BITS = 4
_PARTS = np.arange(1 << _BITS, dtype=np.uint64)
_MIDDLE = np.uint64(1 << 63)
_EXPONENT_SHIFT = 52


class Cells(NamedTuple):
    """Ranges of keys that hold pooled values, in order, each from `first` to `last`."""

    first: NDArray[np.uint64]
    last: NDArray[np.uint64]
    counts: NDArray[np.int64]


def extremes(pool: Pool, columns: Iterable[Floats]) -> list[tuple[float, float]]:
    """Each column's pooled minimum and maximum; zeros for a column of gaps."""

    def at_either_end(cells: Cells) -> NDArray[np.bool_]:
        return np.isin(np.arange(len(cells.counts)), [0, len(cells.counts) - 1])

    ends = [_values(cells.first) for cells in _refine(pool, columns, at_either_end)]
    return [(float(values[0]), float(values[-1])) if len(values) else (0.0, 0.0) for values in ends]


def median(pool: Pool, column: Floats, weights: Floats | None = None) -> float:
    """The pooled median: the upper one of an even number of values."""

    def in_the_middle(cells: Cells) -> NDArray[np.bool_]:
        ranks, middle = cells.counts.cumsum(), cells.counts.sum() // 2
        return np.asarray((ranks - cells.counts <= middle) & (middle < ranks))

    (cells,) = _refine(pool, [column], in_the_middle, None if weights is None else as_counts(pool, weights))
    return float(_values(cells.first)[in_the_middle(cells)][0])


def as_counts(pool: Pool, weights: Floats) -> NDArray[np.int64]:
    """Weights as integers in the same proportions, whose pooled sum is exact as a float too."""
    return np.asarray(np.rint(weights * scale_for(float(pool.totals([weights])[0]), 52)), np.int64)


def bin_cuts(
    pool: Pool, columns: Iterable[Floats], bins: int, error: float, short: bool = False
) -> list[Floats]:
    """For each column, up to `bins - 1` rising cuts that part the pooled values about equally.

    Cells stop at an eighth of a bin, or at `error` of the rows if that is more. Finer ones would show the
    holders more of each other's values, and move the cuts too little to matter. `short` cuts are for people
    to read, and move a little more to have few digits.
    """
    share = max(error, 1 / (8 * bins))

    def too_coarse(cells: Cells) -> NDArray[np.bool_]:
        spans_exponents = (cells.last - cells.first) >> np.uint64(_EXPONENT_SHIFT) > 0
        return np.asarray(spans_exponents | (cells.counts > max(1, share * cells.counts.sum())))

    cuts = []
    for cells in _refine(pool, columns, too_coarse):
        after = np.array(_bin_ends(cells.counts.tolist(), bins), np.intp)
        below, above = _values(cells.last[after]), _values(cells.first[after + 1])
        if short:
            reach = below / 8 - _values(cells.first[after]) / 8
            cuts.append(np.array([*map(_shortest, below - reach, above)], np.float64))
            continue
        halfway = below / 2 + above / 2
        cuts.append(np.where((below <= halfway) & (halfway < above), halfway, below))
    return cuts


def _shortest(low: float, high: float) -> float:
    """The number of fewest digits in the middle half of this range."""
    middle, slack = low / 2 + high / 2, high / 4 - low / 4
    rounded = (0.0, *(float(f"{middle:.{digits}g}") for digits in range(1, 18)))
    return next((one for one in rounded if abs(one - middle) <= slack and one < high), low)


def _bin_ends(counts: Sequence[int], bins: int) -> list[int]:
    """The cells after which a bin ends. A value that fills a bin alone leaves the others more bins."""
    heavy_above = sum(counts) / bins
    heavy_ahead = sum(count > heavy_above for count in counts)
    light_left = sum(count for count in counts if count <= heavy_above)
    ends: list[int] = []
    held = 0
    for at, count in enumerate(counts[:-1]):
        bins_left = bins - len(ends)
        if bins_left == 1:
            break
        held += count
        heavy = count > heavy_above
        heavy_ahead -= heavy
        target = light_left / max(1, bins_left - heavy_ahead)
        if heavy or held + counts[at + 1] / 2 > target or len(counts) - at <= bins_left:
            ends.append(at)
            light_left -= held - heavy * count
            held = 0
    return ends


class _Ranks:
    """One holder's values of a column, for counting. Each counts as its weight, if there are any."""

    def __init__(self, column: Floats, weights: NDArray[np.int64] | None) -> None:
        filled = ~np.isnan(column)
        keys = _keys(column[filled])
        self._keys = np.sort(keys)
        self._before = None if weights is None else np.append(0, weights[filled][keys.argsort()].cumsum())

    def count(self, first: NDArray[np.uint64], last: NDArray[np.uint64]) -> NDArray[Any]:
        start, stop = self._keys.searchsorted(first), self._keys.searchsorted(last, "right")
        return np.asarray(stop - start if self._before is None else self._before[stop] - self._before[start])


def _refine(
    pool: Pool,
    columns: Iterable[Floats],
    matters: Callable[[Cells], NDArray[np.bool_]],
    weights: NDArray[np.int64] | None = None,
) -> list[Cells]:
    keys = [_Ranks(column, weights) for column in columns]
    everything = Cells(np.zeros(1, np.uint64), ~np.zeros(1, np.uint64), np.ones(1, np.int64))
    found, chosen = [everything] * len(keys), [np.ones(1, bool)] * len(keys)
    for shift in range(64 - _BITS, -1, -_BITS):
        if not (unfinished := [at for at, choice in enumerate(chosen) if choice.any()]):
            break
        reach, starts = np.uint64((1 << shift) - 1), [found[at].first[chosen[at]] for at in unfinished]
        first = (np.concatenate(starts)[:, None] + (_PARTS << np.uint64(shift))).reshape(-1)
        last, ends = first + reach, accumulate((len(_PARTS) * len(some) for some in starts), initial=0)
        parts = dict(zip(unfinished, starmap(slice, pairwise(ends)), strict=True))
        own = [keys[at].count(first[part], last[part]) for at, part in parts.items()]
        pooled = pool.add(np.concatenate(own, dtype=np.int64))
        for at, part in parts.items():
            found[at] = _replaced(found[at], chosen[at], Cells(first[part], last[part], pooled[part]))
            chosen[at] = matters(found[at]) & (found[at].last - found[at].first == reach)
    return found


def _replaced(cells: Cells, cut: NDArray[np.bool_], parts: Cells) -> Cells:
    """`cells` with those that were cut replaced by their parts that hold values."""
    fields: list[Any] = [np.concatenate(both) for both in zip(cells, parts, strict=True)]
    (kept,) = np.concatenate([~cut, parts.counts > 0]).nonzero()
    order = kept[fields[0][kept].argsort(kind="stable")]
    return Cells(*(field[order] for field in fields))


def _keys(values: Floats) -> NDArray[Any]:
    magnitudes = np.abs(values).view(np.uint64)
    return np.where(values < 0, _MIDDLE - magnitudes, _MIDDLE + magnitudes)


def _values(keys: NDArray[np.uint64]) -> Floats:
    return np.where(keys < _MIDDLE, -(_MIDDLE - keys).view(np.float64), (keys - _MIDDLE).view(np.float64))
