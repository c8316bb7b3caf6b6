"""How much a party may have on its way to one peer.

On a slow link, whatever is on its way holds up the heartbeats behind it, until they count as lost. So a
sender keeps only about two seconds' worth there, which it finds from how soon its chunks are confirmed.
"""

from __future__ import annotations

from collections import deque
from typing import NamedTuple

from leveret_core import limits

SMALL_BYTES = 96 * 1024
"""A smaller chunk is neither counted nor confirmed at once."""

_LEAST_BYTES, _MOST_BYTES = 256 * 1024, 16 * limits.CHUNK_BYTES
_FAST_SECONDS, _SLOW_SECONDS = 1.0, 3.0


class _Chunk(NamedTuple):
    number: int
    size: int
    sent_at: float
    with_those_before: int
    """The bytes that were on their way once it was sent."""


class Window:
    def __init__(self) -> None:
        self._allowed, self._used = _LEAST_BYTES, 0
        self._unconfirmed: deque[_Chunk] = deque()

    @property
    def chunk_bytes(self) -> int:
        return min(self._allowed // 2, limits.CHUNK_BYTES)

    def has_room(self, size: int) -> bool:
        return size < SMALL_BYTES or not self._used or self._used + size <= self._allowed

    def sent(self, number: int, size: int, now: float) -> None:
        if size >= SMALL_BYTES:
            self._used += size
            self._unconfirmed.append(_Chunk(number, size, now, self._used))

    def confirm(self, number: int, now: float) -> None:
        """The peer has every chunk up to this one."""
        while self._unconfirmed and self._unconfirmed[0].number <= number:
            chunk = self._unconfirmed.popleft()
            self._used -= chunk.size
            if now - chunk.sent_at < _FAST_SECONDS:
                self._allowed = min(max(self._allowed, 2 * chunk.with_those_before), _MOST_BYTES)
            elif now - chunk.sent_at > _SLOW_SECONDS:
                self._allowed = max(min(self._allowed, chunk.with_those_before // 2), _LEAST_BYTES)
