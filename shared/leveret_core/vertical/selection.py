"""Selective back-propagation: the higher a row's loss ranks among recent ones, the likelier it is trained on."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from leveret_core.jobs.vertical import SelectorParam


class Selector:
    def __init__(self, settings: SelectorParam, private: np.random.Generator) -> None:
        self._settings = settings
        seed = settings.random_state
        self._rng = private if seed is None else np.random.Generator(np.random.Philox(seed))
        self._recent: NDArray[Any] = np.zeros(0, np.float32)

    def keep(self, losses: NDArray[Any]) -> NDArray[np.bool_]:
        """Which rows of a batch are kept. A row's rank is the share of recent losses strictly below its own."""
        settings = self._settings
        self._recent = np.concatenate([self._recent, losses])[-settings.selective_size :]
        ranks = np.searchsorted(np.sort(self._recent), losses) / len(self._recent)
        return np.asarray(
            np.maximum(settings.min_prob, self._rng.random(len(losses)) ** settings.beta) <= ranks
        )

    def state(self) -> dict[str, Any]:
        return {"recent": self._recent, "rng": self._rng.bit_generator.state}

    def restore(self, state: dict[str, Any]) -> None:
        self._recent, self._rng.bit_generator.state = state["recent"], state["rng"]
