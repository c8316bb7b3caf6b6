"""All that one host's side gave for a sample of the rows, pass after pass, side by side.

Each pass over the rows, in training or in scoring, is another view of them, since the weights have moved.
Memory is bounded: views that grow too wide together are replaced by their main components.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from leveret_core.learning.links import Floats
from leveret_core.vertical.alignment import Positions

ROWS = 2048
COMPONENTS = 256
_NOISE_FLOOR = 1e-6


def audit_order(rows: int) -> Positions:
    """Its first `ROWS` are followed. An attacker knows the first half of those."""
    return np.random.default_rng(0).permutation(rows)


class Views:
    def __init__(self, rows: int, state: dict[str, Any] | None = None) -> None:
        followed = audit_order(rows)[:ROWS]
        self._slots = np.full(rows, -1, np.int16)
        self._slots[followed] = np.arange(len(followed))
        self.state = state or {"closed": np.zeros((len(followed), 0), np.float32), "open": None}

    def add(self, places: Positions, output: Tensor) -> None:
        """`places` are among the training rows of the whole job."""
        slots = self._slots[places]
        values = output.detach().cpu().numpy()[slots >= 0]
        if values.shape[1] > COMPONENTS:
            values = values @ _sketch(values.shape[1])
        if self.state["open"] is None:
            self.state["open"] = np.full((len(self.state["closed"]), values.shape[1]), np.nan, np.float32)
        self.state["open"][slots[slots >= 0]] = values

    def close(self) -> None:
        """End a pass. A row that it left out, as a fold does, gets the mean."""
        if (view := self.state["open"]) is None:
            return
        seen = np.hstack([self.state["closed"], centred(view).astype(np.float32)])
        if seen.shape[1] > 2 * COMPONENTS:
            seen = (seen @ _main_axes(seen, COMPONENTS)[0]).astype(np.float32)
        self.state = {"closed": seen, "open": None}

    def attacks(self) -> list[tuple[Floats, Floats]]:
        """Regressors for the known and the other half of the rows, the former orthonormal or zero.

        Too many would fit the known rows by heart, so there are several counts. No value decides them.
        """
        known, other = np.array_split(self.state["closed"].astype(np.float64), 2)
        most = min(known.shape[1], COMPONENTS, len(known) // 3)
        if not most:
            return []
        known, other = known - known.mean(axis=0), other - known.mean(axis=0)
        axes, sizes = _main_axes(known, most)
        axes /= np.where(sizes > _NOISE_FLOOR * sizes[0], sizes, np.inf)
        known = known @ axes
        other = (other @ axes).clip(known.min(axis=0), known.max(axis=0))
        return [(known[:, :count], other[:, :count]) for count in (most, most // 3, most // 9) if count]


def centred(values: NDArray[Any]) -> Floats:
    """Each column less its mean, with zeros for gaps."""
    mean = np.nansum(values, axis=0, dtype=np.float64) / (~np.isnan(values)).sum(axis=0).clip(1)
    return np.asarray(np.nan_to_num(values - mean))


def _main_axes(values: NDArray[Any], count: int) -> tuple[Floats, Floats]:
    """The axes as columns, and the length of `values` along each, from the longest."""
    values = values.astype(np.float64)
    squares, axes = np.linalg.eigh(values.T @ values)
    return axes[:, ::-1][:, :count], np.sqrt(squares[::-1][:count].clip(0))


@cache
def _sketch(width: int) -> Any:
    """A fixed sparse map that adds each of so many values, with a sign, to one of `COMPONENTS`."""
    from scipy.sparse import csr_array

    signs, places = np.random.default_rng(0).choice([-1.0, 1.0], width), np.arange(width)
    return csr_array((signs, (places, places % COMPONENTS)))
