"""Metrics from one noisy histogram, in which each row is in one cell with a weight of at most 1.

Counts are used as they come, negative ones too, since cutting them would bias every metric.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from leveret_core.data.predictions import decide
from leveret_core.horizontal.private.magnitudes import Ladder
from leveret_core.horizontal.scores import Scores
from leveret_core.jobs.manifest import Task as Kind
from leveret_core.learning.links import Floats
from leveret_core.learning.task import Task

METRICS: dict[Kind, tuple[str, ...]] = {
    "binary": ("auc", "ks", "accuracy", "precision", "recall", "f1", "log_loss", "brier"),
    "multi": ("accuracy", "recall"),
    "regression": ("rmse", "mae", "mse"),
}

_GRIDS = {3000: (8, 0.25), 400: (6, 0.5), 0: (4, 1.0)}
"""By the fewest rows for each deviation of the noise: how far the cuts reach in log odds, and their step."""
_ERRORS = Ladder(math.sqrt(2))
_BELIEVED = 5.0

Total = Callable[[Floats], Floats]
"""Gives the clients' noisy sum."""


def noisy_scores(
    task: Task, truth: NDArray[Any], outputs: Floats, weights: Floats, total: Total, noise: float, rows: float
) -> Scores:
    """`noise` is each cell's deviation, and a metric that it would swamp is None. `rows` is a guess."""
    outputs = np.nan_to_num(outputs)
    if task.classes is None:
        size = _ERRORS.size(total(_ERRORS.counts(outputs - truth, weights)), noise)
        rmse = size.root_mean_square if size else 0.0
        found = {"rmse": rmse, "mae": size.mean, "mse": rmse**2} if size else {}
    elif task.positive_index is None:
        cells = 2 * truth + (outputs.argmax(axis=1) == truth)
        found = _multi_class(total(_counts(cells, weights, 2 * len(task.classes))), noise)
    else:
        reach, step = next(grid for least, grid in _GRIDS.items() if rows >= least * noise)
        cuts = np.union1d(expit(np.arange(-reach, reach + step, step)), [task.threshold])
        positive = task.positive_index
        called = decide(outputs, positive, task.threshold) == positive
        first_called = int(cuts.searchsorted(task.threshold)) + 1
        bins = cuts.searchsorted(outputs[:, positive])
        bins = np.where(called, np.maximum(bins, first_called), np.minimum(bins, first_called - 1))
        counts = total(_counts(2 * bins + (truth == positive), weights, 2 * len(cuts) + 2))
        found = _binary(counts.reshape(-1, 2), cuts, first_called, noise)
    return {name: float(f"{found[name]:.3g}") if name in found else None for name in METRICS[task.kind]}


def _counts(cells: NDArray[Any], weights: Floats, size: int) -> Floats:
    return np.bincount(cells, weights, size).astype(np.float64)


def _binary(counts: Floats, cuts: Floats, first_called: int, noise: float) -> dict[str, float]:
    good, bad = counts.T
    positives, negatives, least = bad.sum(), good.sum(), _BELIEVED * noise * math.sqrt(len(counts))
    if min(positives, negatives) < least:
        return {}
    scores = ((np.append(0, cuts) + np.append(cuts, 1)) / 2).clip(1e-6, 1 - 1e-6)
    rows, called = positives + negatives, np.arange(len(counts)) >= first_called
    hits, calls = bad[called].sum(), counts[called].sum()
    found = {
        "auc": bad @ (good.cumsum() - good / 2) / (positives * negatives),
        "ks": np.abs(good.cumsum() / negatives - bad.cumsum() / positives).max(),
        "accuracy": (hits + good[~called].sum()) / rows,
        "recall": hits / positives,
        "f1": 2 * hits / (max(calls, 0) + positives),
        "brier": (bad @ (1 - scores) ** 2 + good @ scores**2) / rows,
    }
    if calls > _BELIEVED * noise * math.sqrt(2 * called.sum()):
        found["precision"] = hits / calls
    log_loss = -(bad @ np.log(scores) + good @ np.log1p(-scores)) / rows
    return {name: float(np.clip(value, 0, 1)) for name, value in found.items()} | {
        "log_loss": max(log_loss, 0)
    }


def _multi_class(counts: Floats, noise: float) -> dict[str, float]:
    members, right = counts.reshape(-1, 2).sum(axis=1), counts[1::2]
    if members.sum() < _BELIEVED * noise * math.sqrt(len(counts)):
        return {}
    found = {"accuracy": float(np.clip(right.sum() / members.sum(), 0, 1))}
    if members.min() > _BELIEVED * noise * math.sqrt(2):
        found["recall"] = float((right / members).clip(0, 1).mean())
    return found
