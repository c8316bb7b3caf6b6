"""Choosing splits from pooled histograms, by XGBoost's gain as FATE states it (without the half).

Sums have a channel for each output's gradients, one for each output's hessians, and a count of rows.

Monotone constraints are kept as by LightGBM's basic method. A split on a constrained feature must not put its
two values in the wrong order, and their mean then bounds every leaf below either side.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leveret_core.learning.links import Floats
from leveret_core.learning.trees.settings import TreeParam

Sums = NDArray[np.int64]

_LEAST_L2 = 1e-9
_ROUNDING = 1e-12


class Feature(NamedTuple):
    """A binned column. Code 0 is a gap."""

    size: int
    """How many codes it has."""
    ordered: bool = True
    """Otherwise its codes are categories, of which a split sends one to the right."""
    sign: int = 0
    """1 or -1 if the margin must rise or fall with it."""


class Split(NamedTuple):
    """Of an ordered feature, codes from 1 to `code` go left. Of another, all but `code` do."""

    gain: float
    feature: int
    code: int
    missing_left: bool
    left: Sums


def goes_right(feature: Feature, code: int, missing_left: bool) -> NDArray[np.bool_]:
    """A split's turn for each of the feature's codes."""
    right = np.zeros(feature.size, bool)
    if feature.ordered:
        right[code + 1 :], right[0] = True, not missing_left
    else:
        right[code : code + 1] = True
    return right


class Splitter:
    """`scales` is each channel's factor to integers."""

    def __init__(self, settings: TreeParam, features: Sequence[Feature], scales: Floats) -> None:
        self._settings, self._scales, self._outputs = settings, scales[:, None], len(scales) // 2
        self._least_rows = max(settings.min_leaf_node, 1)
        self._least_to_split = max(settings.min_sample_split, 2 * self._least_rows)
        sizes, ordered, signs = np.array(features, np.intp).T
        self._feature = np.repeat(np.arange(len(sizes)), sizes)
        self._gaps = np.cumsum(sizes) - sizes
        self._gap = np.repeat(self._gaps, sizes)
        self._code = np.arange(sizes.sum()) - self._gap
        self._ordered = ordered[self._feature] == 1
        self._categories = np.flatnonzero(~self._ordered)
        self._signs = signs[self._feature] if signs.any() else None

    def may_split(self, sums: Sums) -> bool:
        return bool(sums[-1] >= self._least_to_split)

    def moments(self, sums: NDArray[Any]) -> Floats:
        """The gradients and hessians of sums whose channels are on the last axis but one."""
        return np.asarray(sums[..., :-1, :] / self._scales)

    def values(self, moments: Floats) -> Floats:
        """Each output's best value, before any bound."""
        gradients, damped = self._penalised(moments)
        return -gradients / damped

    def best(self, histograms: Sums, totals: Sums, bounds: Floats) -> list[Split | None]:
        """For each node, with its least and greatest value. Of equal gains the first feature and cut win."""
        totals = totals[:, :, None]
        # Each feature's bins add up to the node's total. A running sum may wrap round, and comes back.
        lefts = histograms.copy()
        lefts[..., self._gaps[1:]] -= totals
        lefts.cumsum(axis=2, out=lefts)
        if len(self._categories):
            lefts[..., self._categories] = totals - histograms[..., self._categories]
        has_gaps = (histograms[:, -1, self._gaps] != 0) & self._ordered[self._gaps]
        if has_gaps.any():
            gaps = histograms.take(self._gap, axis=2)
            gaps[..., self._categories] = 0
            lefts = np.concatenate([lefts - gaps, lefts], axis=2)
        parent = self._merit(self.moments(totals))
        gains = self._merits(lefts, totals - lefts, bounds) - parent
        gains.reshape(len(gains), -1, len(self._code))[..., self._gaps] = -np.inf
        nodes, choices = np.arange(len(gains)), gains.argmax(axis=1)
        best, left, rows = gains[nodes, choices], lefts[nodes, :, choices], totals[:, -1, 0]
        enough = np.maximum(self._settings.min_impurity_split, _ROUNDING * parent[:, 0])
        splits = (best > enough) & (rows >= self._least_to_split)
        sides, places = np.divmod(choices, len(self._code))
        features = self._feature[places]
        # Where training saw no gap, one goes with the majority.
        missing_left = np.where(has_gaps[nodes, features], sides == 1, 2 * left[:, -1] > rows)
        fields = best, features, self._code[places], missing_left | ~self._ordered[places]
        found = map(Split, *(field.tolist() for field in fields), left)
        return [split if taken else None for split, taken in zip(found, splits.tolist(), strict=True)]

    def _merits(self, lefts: Sums, rights: Sums, bounds: Floats) -> Floats:
        """Of both sides, as nodes × candidates; -inf where a side would be too small or out of order."""
        allowed = np.minimum(lefts[:, -1], rights[:, -1]) >= self._least_rows
        sides = self.moments(lefts), self.moments(rights)
        if weight := self._settings.min_child_weight:
            for side in sides:
                allowed &= side[:, self._outputs :].sum(axis=1) >= weight
        if self._signs is None:
            return np.where(allowed, self._merit(sides[0]) + self._merit(sides[1]), -np.inf)
        left, right = (self.values(side).clip(*bounds.T[:, :, None, None]) for side in sides)
        allowed &= (right - left)[:, 0] * np.resize(self._signs, allowed.shape[1]) >= 0
        return np.where(allowed, self._merit(sides[0], left) + self._merit(sides[1], right), -np.inf)

    def _merit(self, moments: Floats, values: Floats | None = None) -> Floats:
        """How far these values, or else the best ones, lower the loss."""
        gradients, damped = self._penalised(moments)
        if values is None:
            merits = np.divide(gradients * gradients, damped, out=damped)
            return merits[:, 0] if self._outputs == 1 else np.asarray(merits.sum(axis=1))
        return np.asarray(-(values * (2 * gradients + damped * values)).sum(axis=1))

    def _penalised(self, moments: Floats) -> tuple[Floats, Floats]:
        gradients, hessians = moments[..., : self._outputs, :], moments[..., self._outputs :, :]
        penalties = self._settings.criterion_params
        if penalties.l1:
            gradients = gradients - gradients.clip(-penalties.l1, penalties.l1)
        return gradients, hessians + max(penalties.l2, _LEAST_L2)
