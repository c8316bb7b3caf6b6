"""A table's ids as one block of text, which takes a third of the memory of a list of strings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, overload

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

_BATCH = 16_384


class PackedIds(Sequence[str]):
    """Reads like a list, and equals one. Go through it in order or by slices: a single id is slow to get."""

    def __init__(self, texts: pa.Array, chosen: NDArray[np.int64] | None = None) -> None:
        self._texts, self._chosen = texts, chosen

    def __len__(self) -> int:
        return len(self._texts if self._chosen is None else self._chosen)

    @overload
    def __getitem__(self, at: int) -> str: ...

    @overload
    def __getitem__(self, at: slice) -> list[str]: ...

    def __getitem__(self, at: int | slice) -> Any:
        if not isinstance(at, slice):
            return self._texts[int(at if self._chosen is None else self._chosen[at])].as_py()
        places = np.arange(*at.indices(len(self))) if self._chosen is None else self._chosen[at]
        return self._texts.take(places).to_numpy(zero_copy_only=False).tolist()

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(self[start : start + _BATCH] for start in range(0, len(self), _BATCH))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | PackedIds) and self[:] == other[:]

    __hash__ = None  # type: ignore[assignment]

    def at(self, positions: NDArray[np.int64]) -> PackedIds:
        """It shares this one's text."""
        if self._chosen is not None:
            return PackedIds(self._texts, self._chosen[positions])
        from_the_end = positions.min(initial=0) < 0
        return PackedIds(self._texts, np.arange(len(self))[positions] if from_the_end else positions)

    def texts(self) -> pa.Array:
        return self._texts if self._chosen is None else self._texts.take(self._chosen)


def ids_at(ids: Sequence[str], positions: NDArray[np.int64]) -> Sequence[str]:
    return ids.at(positions) if isinstance(ids, PackedIds) else [ids[at] for at in positions.tolist()]


def id_texts(ids: Sequence[str]) -> pa.Array:
    return ids.texts() if isinstance(ids, PackedIds) else pa.array(ids, pa.large_string())
