"""Waiting for a service that may come back."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TypeVar

from leveret_core.errors import UnreachableError

Result = TypeVar("Result")


def patiently(
    call: Callable[[], Result], seconds: float, waiting: Callable[[UnreachableError], None] | None = None
) -> Result:
    """Repeat `call` while it raises `UnreachableError`. After `seconds`, its code is `gave_up`."""
    deadline = time.monotonic() + seconds
    pause = 0.05
    while True:
        try:
            return call()
        except UnreachableError as error:
            if time.monotonic() > deadline:
                raise UnreachableError("gave_up", f"Gave up after {seconds:g} s. {error.message}") from None
            if waiting and pause > 0.5:
                waiting(error)
        time.sleep(pause)
        pause = min(2 * pause, 1.0)
