"""`policy.serving_rows_per_minute`, counted for the whole site.

Each session has a process of its own, so the count is a small locked file: the rows asked for in each second
of the last minute. It outlives sessions and workers, and no sixty seconds ever hold more than the limit.
"""

from __future__ import annotations

import fcntl
import math
import os
from pathlib import Path

import numpy as np

from leveret_core.errors import InputError, RateError
from leveret_core.site.file import Site
from leveret_core.site.policy import refusal

_HEADER = b"leveret1"
_SECONDS = 61  # A second's rows may have come at its very end, so they count for one more.
_SIZE = len(_HEADER) + 16 * _SECONDS


def spend(site: Site, rows: int, now: float) -> None:
    """Count `rows` at the time `now`, or count nothing and raise `RateError`."""
    limit, second = site.policy.serving_rows_per_minute, math.floor(now)
    rule = refusal(site.party, "serving_rows_per_minute", f"answers for at most {limit} rows a minute")
    if rows > limit:
        raise RateError(f"{rule.message} Send fewer rows at a time.", site.party, _SECONDS)
    path = site.state_dir / "served-rows"
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        table = _table(file.read(), path)
        table[np.abs(second - table[:, 0]) >= _SECONDS] = 0
        if (excess := table[:, 1].sum() + rows - limit) > 0:
            oldest_first = table[np.argsort(table[:, 0])]
            last_to_expire = oldest_first[np.searchsorted(oldest_first[:, 1].cumsum(), excess), 0]
            raise RateError(rule.message, site.party, math.ceil(last_to_expire + _SECONDS - now))
        slot = table[second % _SECONDS]
        slot[:] = second, slot[1] + rows
        os.pwrite(file.fileno(), _HEADER + table.tobytes(), 0)


def _table(content: bytes, path: Path) -> np.ndarray:
    """A line of (second, rows) for each second."""
    content = content or _HEADER.ljust(_SIZE, b"\0")
    if len(content) != _SIZE or not content.startswith(_HEADER):
        message = f"The state folder's file '{path.name}' is damaged, or from a newer release. Delete it."
        raise InputError("bad_journal", message, detail=str(path))
    return np.frombuffer(content, "<i8", offset=len(_HEADER)).reshape(_SECONDS, 2).copy()
