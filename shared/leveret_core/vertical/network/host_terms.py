"""What the guest's part keeps of a host's term in the interactive layer: its mean and its main axes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from leveret_core.learning.links import Floats

_SAMPLE_ROWS = 512
_AXES = 8


class HostTerms:
    """Gathers a sample of the terms that the guest sees anyway, as it scores the training rows."""

    def __init__(self, rows: int, state: dict[str, Any] | None) -> None:
        self._step = max(1, rows // _SAMPLE_ROWS)
        self.state = state or {"samples": {}, "kept": {}}

    def add(self, rows: NDArray[np.int64], terms: Mapping[str, Tensor]) -> None:
        for host, term in terms.items():
            if len(some := term.cpu().numpy()[rows % self._step == 0]):
                self.state["samples"].setdefault(host, []).append(some)

    def close(self, keep: bool) -> None:
        """End a pass over the rows. `keep` is whether this epoch's model is the one to keep."""
        samples, self.state["samples"] = self.state["samples"], {}
        if keep:
            self.state["kept"] = {host: _summarised(np.concatenate(some)) for host, some in samples.items()}


def _summarised(terms: NDArray[Any]) -> list[list[float]]:
    """The mean, and then the axes, each as long as the deviation along it."""
    mean = terms.mean(axis=0, dtype=np.float64)
    _, sizes, axes = np.linalg.svd((terms - mean) / np.sqrt(len(terms)), full_matrices=False)
    return [[float(f"{one:.5g}") for one in line] for line in (mean, *(sizes[:, None] * axes)[:_AXES])]


def drawn(summary: list[list[float]], rows: int, rng: np.random.Generator) -> Floats:
    mean, *axes = summary
    return np.asarray(mean + rng.normal(size=(rows, len(axes))) @ np.array(axes))
