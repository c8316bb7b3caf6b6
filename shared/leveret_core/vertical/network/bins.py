"""The bottom of a binned host, which learns nothing: one value for each bin, with a mean of zero.

An amount falls into one of up to 16 bins of about equal size. Each special value and category has a bin, and
one more holds a column's gaps and unknown categories. A bin that no training row fell into does not exist. A
cell without a bin gives zeros, which is the average of its column.

A bin's value says whether the cell is in it. Where a column has more amounts than bins, it says whether the
cell is in it or in a lower one. So neighbours learn together, and a small table is not learned by heart.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from leveret_core.data.dataset import Dataset
from leveret_core.data.encoding import NumericColumn, TextColumn
from leveret_core.data.preprocess import Preprocessor
from leveret_core.learning.binning import bin_cuts
from leveret_core.learning.links import Floats
from leveret_core.learning.pool import Pool
from leveret_core.models.bundle import Bundle
from leveret_core.models.sensitivity import Inputs, MadeUp

_BINS = 16
_CUT_ROWS = 1 << 15
_FAR = float(np.finfo(np.float32).max)
_FIELDS = dict.fromkeys(("column", "input"), np.int64) | dict.fromkeys(
    ("low", "high", "mean", "below", "scale"), np.float32
)
_AMOUNT_SCALE = 1.6  # Over the root of its bins, which gives an amount's main axis a variance near 1/4.
_MOST_VARIANCE = 2.0  # Along any axis. Hundreds of columns that agree would make plain SGD diverge.
_SAMPLE_ROWS, _POWER_STEPS = 1024, 20
_START = 0.2  # Of torch's usual range. Weights that start larger are noise that rare bins never lose.


class Bins(nn.Module):
    """A bin holds the rows whose `input` is above `low` and at most `high`.

    Where those are equal, it holds the rows that no other bin of its `column` does. `mean` is its share of
    the rows. `below` is the share of the column's amounts up to `high`, or 0 for a bin that stands alone.
    """

    column: Tensor
    input: Tensor
    low: Tensor
    high: Tensor
    mean: Tensor
    below: Tensor
    scale: Tensor

    def __init__(self, tensors: Mapping[str, NDArray[Any]]) -> None:
        super().__init__()
        for name in _FIELDS:
            self.register_buffer(name, torch.tensor(tensors[name]))
        self.width = len(self.column)
        self.starts = np.unique(tensors["column"], return_index=True)[1]
        """Each column's first bin."""

    def forward(self, rows: Tensor) -> Tensor:
        return self.coded(self.held(rows))

    def held(self, rows: Tensor) -> Tensor:
        """1 for the bin of each cell, and 0 for all others."""
        values = rows.index_select(1, self.input)
        held = ((values > self.low) & (values <= self.high)).float()
        return held + (self.low == self.high) * (1 - self._in_column(held))

    def coded(self, held: Tensor) -> Tensor:
        ordered = self.below > 0
        amounts = held * ordered
        so_far = amounts.cumsum(dim=1)
        so_far = so_far - (so_far - amounts)[:, self.starts].index_select(1, self.column)
        steps = so_far - self.below * self._in_column(amounts)
        return torch.where(ordered, steps, held - self.mean * self._in_column(held)) * self.scale

    def _in_column(self, held: Tensor) -> Tensor:
        totals = held.new_zeros(len(held), len(self.starts)).index_add_(1, self.column, held)
        return totals.index_select(1, self.column)

    @torch.no_grad()
    def effects(self, inputs: NDArray[Any], slopes: Floats) -> Floats:
        """By row and column, against the mean over the training rows."""
        values = self(torch.as_tensor(inputs, device=self.mean.device)).cpu().numpy()
        return np.add.reduceat(values * slopes, self.starts, axis=1)


class _Bin(NamedTuple):
    place: int
    """Among its column's inputs."""
    low: float
    high: float
    rows: int
    below: float = 0.0
    scale: float = 1.0


def fit_bins(preprocessor: Preprocessor, rows: Dataset) -> dict[str, NDArray[Any]]:
    """The tensors of `Bins`. The preprocessor must keep gaps."""
    found: list[tuple[Any, ...]] = []
    start = 0
    for number, (column, cells) in enumerate(preprocessor.cells(rows)):
        bins = list(_amount_bins(column.scaled(cells))) if isinstance(column, NumericColumn) else []
        first = len(column.input_names) - len(column.indicators)
        counts = enumerate(np.bincount(column.places(cells) + 1)[1:], first)
        bins += [_Bin(at, 0.5, _FAR, count) for at, count in counts]
        bins.append(_Bin(0, 0.0, 0.0, len(rows) - sum(one.rows for one in bins)))
        found += [
            (number, start + one.place, one.low, one.high, one.rows / len(rows), one.below, one.scale)
            for one in bins
            if one.rows
        ]
        start += len(column.input_names)
    tensors: dict[str, NDArray[Any]] = {
        name: np.array(values, kind)
        for (name, kind), values in zip(_FIELDS.items(), zip(*found, strict=True), strict=True)
    }
    sample = rows.view(np.arange(0, len(rows), math.ceil(len(rows) / _SAMPLE_ROWS)))
    variance = _largest_variance(Bins(tensors)(torch.from_numpy(preprocessor.transform(sample))).numpy())
    tensors["scale"] /= math.sqrt(max(variance / _MOST_VARIANCE, 1))
    return tensors


def _amount_bins(values: NDArray[Any]) -> Iterator[_Bin]:
    amounts = np.sort(values[~np.isnan(values)].astype(np.float32))
    if not len(amounts):
        return
    spaced = amounts[:: math.ceil(len(amounts) / _CUT_ROWS)].astype(np.float64)
    (exact,) = bin_cuts(Pool(), [spaced], _BINS, 0)
    cuts = exact.astype(np.float32)
    cuts = np.where(cuts > exact, np.nextafter(cuts, -_FAR), cuts)  # It may lie just below an amount.
    ends = np.array([-_FAR, *np.unique(cuts[cuts < amounts[-1]]), _FAR], np.float32)
    up_to = amounts.searchsorted(ends, "right")
    ordered, scale = len(np.unique(spaced)) > _BINS, _AMOUNT_SCALE / math.sqrt(len(ends) - 1)
    for low, high, count, below in zip(ends[:-1], ends[1:], np.diff(up_to), up_to[1:], strict=True):
        yield _Bin(0, low, high, count, *((below / len(amounts), scale) if ordered else ()))


def _largest_variance(values: NDArray[Any]) -> float:
    """By the power method."""
    axis = np.random.default_rng(0).standard_normal(values.shape[1], np.float32)
    for _ in range(_POWER_STEPS):
        axis = values.T @ (values @ (axis / (np.linalg.norm(axis) or 1))) / len(values)
    return float(np.linalg.norm(axis))


def drawn_weights(width: int, out_dim: int) -> NDArray[Any]:
    """A starting matrix for so many bins, from torch's generator."""
    return torch.empty(width, out_dim).uniform_(-1, 1).mul_(_START / math.sqrt(width)).numpy()


class MadeUpBins(MadeUp):
    """Made-up rows as `Bins.held` would give them. Each bin is as common as it was in training."""

    def __init__(self, part: Bundle, rows: int, seed: int = 0) -> None:
        shares = np.split(part.tensors["mean"], Bins(part.tensors).starts[1:])
        self._shares = dict(zip(part.manifest.feature_names, shares, strict=True))
        super().__init__(part, rows, seed)

    def _drawn(self, column: NumericColumn | TextColumn) -> Inputs:
        shares = self._shares[column.name]
        places = shares.cumsum()[:-1].searchsorted(self._rng.random(self._rows))
        return np.asarray(places[:, None] == np.arange(len(shares)), np.float32)
