"""A lock between processes, which the system lets go of when its holder dies."""

from __future__ import annotations

import contextlib
import fcntl
import time
from collections.abc import Iterator
from pathlib import Path

from leveret_core.errors import RefusedError

_BUSY = "Another Leveret command is at work here. Try again when it has finished."


@contextlib.contextmanager
def locked(path: Path, seconds: float, busy: str = _BUSY) -> Iterator[int]:
    """Hold `path` and yield its descriptor, or say `busy` after waiting `seconds` for another holder."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    deadline = time.monotonic() + seconds
    with path.open("a") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise RefusedError("busy", busy, detail=f"It holds {path}.") from None
                time.sleep(0.1)
        yield file.fileno()
