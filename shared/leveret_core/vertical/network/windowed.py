"""A large table's inputs, encoded a window at a time, so that they are never all in memory beside it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from leveret_core.data.dataset import Dataset
from leveret_core.data.preprocess import Preprocessor, refuse_gaps

_WINDOW_ROWS = 8192  # Encoding has a fixed cost for each column, which these share.
_WHOLE_VALUES = 1 << 24


def is_large(preprocessor: Preprocessor, rows: Dataset) -> bool:
    """Whether these are a table of several windows, whose inputs would take over 64 MiB."""
    return rows.rows is None and len(rows) > max(4 * _WINDOW_ROWS, _WHOLE_VALUES / max(preprocessor.width, 1))


class WindowedRows:
    """Construction encodes every row once, to meet any bad cell before training."""

    def __init__(self, preprocessor: Preprocessor, rows: Dataset) -> None:
        self._preprocessor, self._rows = preprocessor, rows
        self.follow(np.arange(len(rows)))
        for _, cells in preprocessor.cells(rows) if preprocessor.refuse_gaps else ():
            refuse_gaps(rows, str(cells.name))  # It counts those of the whole column.
        for start in range(0, len(rows), _WINDOW_ROWS):
            self._encoded(self._order[start : start + _WINDOW_ROWS])

    def follow(self, order: NDArray[np.int64]) -> None:
        """All rows will now be asked for in about this order. Any other is only slower."""
        self._order, self._places = order, np.argsort(order)
        self._start, self._window = 0, np.zeros((0, self._preprocessor.width), np.float32)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, indices: NDArray[Any]) -> NDArray[Any]:
        places = self._places[indices]
        first, last = places.min(), places.max()
        if last - first >= _WINDOW_ROWS:
            return self._encoded(indices)
        if not self._start <= first <= last < self._start + len(self._window):
            self._start, self._window = first, self._encoded(self._order[first : first + _WINDOW_ROWS])
        return np.asarray(self._window[places - self._start])

    def _encoded(self, indices: NDArray[Any]) -> NDArray[Any]:
        return self._preprocessor.transform(self._rows.view(indices))
