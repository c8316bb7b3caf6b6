"""Sorting and finding digests and tags, which are wider than any number that numpy sorts quickly."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leveret_core.crypto.received import received, unexpected

PIECE = 65_536


@dataclass(frozen=True, eq=False, repr=False)
class Values:
    """Each value's first 8 bytes and its others, as two numbers. `high` nearly always tells values apart."""

    high: NDArray[np.uint64]
    low: NDArray[Any]

    def __len__(self) -> int:
        return len(self.high)

    def __getitem__(self, at: slice | NDArray[Any]) -> Values:
        return Values(self.high[at], self.low[at])

    def __setitem__(self, at: slice | NDArray[Any], values: Values) -> None:
        self.high[at], self.low[at] = values.high, values.low

    def order(self) -> NDArray[np.int64]:
        order = np.argsort(self.high)
        for start in range(0, len(order), PIECE):
            ranked = self.high[order[start : start + PIECE + 1]]
            if (ranked[1:] == ranked[:-1]).any():
                return np.lexsort((self.low, self.high))
        return order

    def sorted_pieces(self) -> Iterator[Values]:
        """All are sorted together, so a value's place says nothing of where it came from."""
        order = self.order()
        return (self[order[start : start + PIECE]] for start in range(0, len(order), PIECE))


def pieces_for(count: int) -> int:
    return -(-count // PIECE)


class Finder:
    """Looks among a party's own values for a peer's `count`, which arrive as `sorted_pieces` gives them.

    The peer can time each piece, so the work on one is the same however many of its values are found.
    """

    def __init__(self, own: Values, count: int, peer: str, what: str) -> None:
        self._order = own.order()
        self._own = own[self._order]
        self._ties = int(np.count_nonzero(self._own.high[1:] == self._own.high[:-1]))
        self._hits = np.zeros(len(own), np.uint8)
        self._left, self._peer, self._what = count, peer, what
        self._last = self._own[:0]

    @property
    def found(self) -> NDArray[np.bool_]:
        found = np.empty(len(self._own), np.bool_)
        found[self._order] = self._hits
        return found

    def look_for(self, high: object, low: object) -> None:
        theirs = self._checked(high, low)
        first = np.searchsorted(self._own.high, theirs.high)
        for step in range(min(self._ties + 1, len(self._own))):
            at = np.minimum(first + step, len(self._own) - 1)
            near = self._own[at]
            equal = (near.high == theirs.high) & (near.low == theirs.low)
            np.bitwise_or.at(self._hits, at, equal.view(np.uint8))

    def _checked(self, high: object, low: object) -> Values:
        shape, peer, what = (min(self._left, PIECE),), self._peer, self._what
        piece = Values(
            received(high, np.uint64, shape, peer, what),
            received(low, self._own.low.dtype, shape, peer, what),
        )
        run = Values(np.append(self._last.high, piece.high), np.append(self._last.low, piece.low))
        one, after = run[:-1], run[1:]
        if not ((one.high < after.high) | ((one.high == after.high) & (one.low < after.low))).all():
            raise unexpected(peer, f"{what} that repeat or are out of order")
        self._left, self._last = self._left - len(piece), piece[-1:]
        return piece
