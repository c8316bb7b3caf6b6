"""How much a host's output says about its columns: a figure that the host keeps to itself.

A linear regression from the bottom's output to each input is fitted on half of a sample of rows and scored on
the other half. That is what a guest could do if it knew the host's columns for those rows. Under encryption
the guest sees only a linear image of the output, so for a linear attack this is an upper bound.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leveret_core.data.dataset import Rows
from leveret_core.vertical.network.windowed import WindowedRows

_ROWS = 2048
_LEAST_ROWS = 8
_COLUMNS = 256
_BATCH = 64
_NOISE_FLOOR = 1e-6


def feature_leak(
    inputs: Rows, names: list[str], bottom: Callable[[NDArray[Any]], NDArray[Any]]
) -> dict[str, Any] | None:
    """R² for each input that varies, their mean and their worst; None where there are too few rows."""
    rng = np.random.default_rng(0)
    order = rng.permutation(len(inputs))
    if isinstance(inputs, WindowedRows):
        inputs.follow(order)
    rows = order[:_ROWS]
    columns = np.sort(rng.permutation(len(names))[:_COLUMNS])
    if len(rows) < _LEAST_ROWS:
        return None
    outputs, values = [], []
    for start in range(0, len(rows), _BATCH):
        batch = inputs[rows[start : start + _BATCH]]
        values.append(batch.reshape(len(batch), -1)[:, columns].astype(np.float64))
        outputs.append(np.column_stack([bottom(batch), np.ones(len(batch))]))
    known, unknown = np.array_split(np.concatenate(outputs), 2)
    given, hidden = np.array_split(np.concatenate(values), 2)
    errors = ((unknown @ np.linalg.lstsq(known, given, rcond=_NOISE_FLOOR)[0] - hidden) ** 2).mean(axis=0)
    found = {
        names[column]: max(0.0, float(1 - error / variance))
        for column, error, variance in zip(columns, errors, hidden.var(axis=0), strict=True)
        if variance > 0
    }
    if not found:
        return None
    return {"mean_r2": sum(found.values()) / len(found), "worst_r2": max(found.values()), "columns": found}
