"""The bottom of a binned host, which learns nothing: an indicator for each bin, less its share of the rows.

An amount falls into one of up to 16 bins of about equal size. Each special value and category has a bin, and
one more holds a column's gaps and unknown categories. A bin that no training row fell into does not exist. A
cell without a bin gives zeros, which is the average of its column.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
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
_FIELDS = {"column": np.int64, "input": np.int64, "low": np.float32, "high": np.float32, "mean": np.float32}
_START = 0.2  # Of torch's usual range. Weights that start larger are noise that rare bins never lose.


class Bins(nn.Module):
    """A bin holds the rows whose `input` is above `low` and at most `high`.

    Where those are equal, it holds the rows that no other bin of its `column` does.
    """

    column: Tensor
    input: Tensor
    low: Tensor
    high: Tensor
    mean: Tensor

    def __init__(self, tensors: Mapping[str, NDArray[Any]]) -> None:
        super().__init__()
        for name in _FIELDS:
            self.register_buffer(name, torch.tensor(tensors[name]))
        self.width = len(self.column)
        self.starts = np.unique(tensors["column"], return_index=True)[1]
        """Each column's first bin."""

    def forward(self, rows: Tensor) -> Tensor:
        values = rows.index_select(1, self.input)
        held = ((values > self.low) & (values <= self.high)).float()
        held += (self.low == self.high) * (1 - self._in_column(held))
        return held - self.mean * self._in_column(held)

    def _in_column(self, held: Tensor) -> Tensor:
        totals = held.new_zeros(len(held), len(self.starts)).index_add_(1, self.column, held)
        return totals.index_select(1, self.column)

    @torch.no_grad()
    def effects(self, inputs: NDArray[Any], slopes: Floats) -> Floats:
        """By row and column, against the mean over the training rows."""
        indicators = self(torch.as_tensor(inputs, device=self.mean.device)).cpu().numpy()
        return np.add.reduceat(indicators * slopes, self.starts, axis=1)


def fit_bins(preprocessor: Preprocessor, rows: Dataset) -> dict[str, NDArray[Any]]:
    """The tensors of `Bins`. The preprocessor must keep gaps."""
    found, start = [], 0
    for number, (column, cells) in enumerate(preprocessor.cells(rows)):
        bins = list(_bins(column, cells))
        bins.append((0, 0.0, 0.0, len(rows) - sum(count for *_, count in bins)))
        found += [
            (number, start + at, low, high, count / len(rows)) for at, low, high, count in bins if count
        ]
        start += len(column.input_names)
    return {
        name: np.array(values, kind)
        for (name, kind), values in zip(_FIELDS.items(), zip(*found, strict=True), strict=True)
    }


def _bins(column: NumericColumn | TextColumn, cells: pd.Series) -> Iterator[tuple[int, float, float, int]]:
    """Each one's place among the column's inputs, its ends, and its rows."""
    if isinstance(column, NumericColumn):
        amounts = column.scaled(cells).astype(np.float32)
        amounts = np.sort(amounts[~np.isnan(amounts)])
        if len(amounts):
            spaced = amounts[:: math.ceil(len(amounts) / _CUT_ROWS)].astype(np.float64)
            (exact,) = bin_cuts(Pool(), [spaced], _BINS, 0)
            cuts = exact.astype(np.float32)
            cuts = np.where(cuts > exact, np.nextafter(cuts, -_FAR), cuts)  # It may lie just below an amount.
            ends = np.array([-_FAR, *np.unique(cuts[cuts < amounts[-1]]), _FAR], np.float32)
            counts = np.diff(amounts.searchsorted(ends, "right"))
            yield from ((0, *bin) for bin in zip(ends[:-1], ends[1:], counts, strict=True))
    first = len(column.input_names) - len(column.indicators)
    for at, count in enumerate(np.bincount(column.places(cells) + 1)[1:], first):
        yield at, 0.5, _FAR, count


def drawn_weights(width: int, out_dim: int) -> NDArray[Any]:
    """A starting matrix for so many bins, from torch's generator."""
    return torch.empty(width, out_dim).uniform_(-1, 1).mul_(_START / math.sqrt(width)).numpy()


class MadeUpBins(MadeUp):
    """Made-up rows as `Bins` would give them. Each bin is as common as it was in training."""

    def __init__(self, part: Bundle, rows: int, seed: int = 0) -> None:
        shares = np.split(part.tensors["mean"], Bins(part.tensors).starts[1:])
        self._shares = dict(zip(part.manifest.feature_names, shares, strict=True))
        super().__init__(part, rows, seed)

    def _drawn(self, column: NumericColumn | TextColumn) -> Inputs:
        shares = self._shares[column.name]
        places = shares.cumsum()[:-1].searchsorted(self._rng.random(self._rows))
        return np.asarray((places[:, None] == np.arange(len(shares))) - shares, np.float32)
