"""A party's rows in memory, or ready to be read on demand."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from leveret_core.data.packed_ids import id_texts, ids_at
from leveret_core.data.style import Kind, Style
from leveret_core.errors import InputError

UNREADABLE = np.inf


class Rows(Protocol):
    """A network's inputs: an array, or anything that gives one for an array of row numbers."""

    def __len__(self) -> int: ...

    def __getitem__(self, indices: NDArray[Any], /) -> NDArray[Any]: ...


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """A table has a `frame` of features: float64 with NaN for gaps, or text. Other datasets have `rows`.

    In rows that were read for scoring, a cell that is no number or date is `UNREADABLE`.
    """

    name: str
    ids: Sequence[str]
    labels: NDArray[Any] | None = None
    frame: pd.DataFrame | None = None
    rows: Rows | None = None
    dates: frozenset[str] = frozenset()
    viewed: NDArray[np.int64] | None = None
    """In a view: which of `frame`'s rows are this dataset's."""
    weights: NDArray[np.float64] | None = None
    """The party's `weight` column: finite, and 0 or more."""
    styles: Mapping[str, Style] = field(default_factory=dict)
    """How each feature column was written."""
    numbered: bool = False
    """Whether the file has no ids, so that `ids` stand for rows and not for people."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def columns(self) -> list[str]:
        return [] if self.frame is None else list(self.frame.columns)

    @property
    def kinds(self) -> dict[str, Kind]:
        """What each feature column holds. A date is held as days since 1970."""
        types = {} if self.frame is None else self.frame.dtypes
        return {
            name: "date" if name in self.dates else "number" if dtype.kind == "f" else "text"
            for name, dtype in types.items()
        }

    def column(self, name: str) -> pd.Series:
        assert self.frame is not None
        cells = self.frame[name]
        return cells if self.viewed is None else cells.take(self.viewed).reset_index(drop=True)

    def take(self, indices: NDArray[Any] | Sequence[int]) -> Dataset:
        """The rows at these positions, or where this mask is true."""
        view = self.view(indices)
        frame = None if self.frame is None else self.frame.take(view.viewed).reset_index(drop=True)
        return replace(view, frame=frame, viewed=None)

    def view(self, indices: NDArray[Any] | Sequence[int]) -> Dataset:
        """As `take`, but sharing `frame` with this dataset. Read a view's cells by `column` alone."""
        chosen = np.asarray(indices)
        chosen = np.flatnonzero(chosen) if chosen.dtype == bool else chosen.astype(np.int64)
        return replace(
            self,
            ids=ids_at(self.ids, chosen),
            labels=None if self.labels is None else self.labels[chosen],
            weights=None if self.weights is None else self.weights[chosen],
            viewed=chosen if self.viewed is None else self.viewed[chosen],
            rows=None if self.rows is None else _Chosen(self.rows, chosen),
        )

    def sorted_by_id(self) -> Dataset:
        """A view in order of the ids' code points, as Python's `sorted` gives it."""
        return self.view(pc.sort_indices(id_texts(self.ids)).to_numpy())


@dataclass(frozen=True, eq=False)
class _Chosen:
    rows: Rows
    chosen: NDArray[Any]

    def __len__(self) -> int:
        return len(self.chosen)

    def __getitem__(self, indices: NDArray[Any]) -> NDArray[Any]:
        return self.rows[self.chosen[indices]]


def held_out(ids: Iterable[str], fraction: float) -> NDArray[np.bool_]:
    """Which rows are for validation. It depends on the id alone, so parties agree without talking."""
    digests = b"".join(
        hashlib.blake2s(one.encode(), digest_size=4, person=b"held out").digest() for one in ids
    )
    return np.frombuffer(digests, "<u4") < fraction * 2**32


def bad_data(name: str, problem: str, detail: str | None = None, code: str = "bad_data") -> InputError:
    """An error about a dataset. Rows, values and paths belong in `detail`."""
    return InputError(code, f"Dataset '{name}': {problem}", detail=detail)
