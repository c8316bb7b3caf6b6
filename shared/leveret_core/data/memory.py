"""Handing back the memory that work on a large table has freed."""

from __future__ import annotations

import pyarrow as pa

_MANY_ROWS = 50_000


def release_memory(rows: int) -> None:
    """Arrow's allocator and the system's each keep what they have freed, which the other cannot use."""
    if rows > _MANY_ROWS:
        pa.system_memory_pool().release_unused()
        pa.default_memory_pool().release_unused()
