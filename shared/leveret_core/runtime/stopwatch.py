"""Timing for reports. No result may depend on it."""

from __future__ import annotations

import time
from typing import Self


class Stopwatch:
    """Adds up the time spent inside `with` blocks."""

    def __init__(self, seconds: float = 0.0) -> None:
        self._stopped = seconds
        self._started: float | None = None

    @property
    def seconds(self) -> float:
        return self._stopped + (0.0 if self._started is None else time.perf_counter() - self._started)

    def __enter__(self) -> Self:
        self._started = time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped, self._started = self.seconds, None
