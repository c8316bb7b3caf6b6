"""A profile of the credit data, beside the set intersection that is part of it."""

from __future__ import annotations

import time
from collections.abc import Callable

from benchmarks import workloads
from benchmarks.intersections import ending_once_aligned, require_aligned
from benchmarks.meter import Figures
from benchmarks.stack import Stack
from benchmarks.targets import Rows, middle
from leveret.client.workspace import Summary, require_success
from tests.support.running import submit

_RUNS = 5
_CREDIT_ROWS = 30_000


def profile(stack: Stack) -> Rows:
    """The credit job's profile, from submission to its end. Target: 10 times a job that only aligns."""
    _timed(stack, require_success)
    ours = middle([_timed(stack, require_success) for _ in range(_RUNS)])
    with ending_once_aligned(stack, _CREDIT_ROWS):
        aligned = middle([_timed(stack, require_aligned) for _ in range(_RUNS)])
    slower = {"whole job wall": ours["seconds"] / aligned["seconds"]}
    return {"Leveret": ours, "read and aligned": aligned, "times the intersection": slower}


def _timed(stack: Stack, require: Callable[[Summary], object]) -> Figures:
    started = time.perf_counter()
    summary = stack.bank.wait(submit(stack.bank, workloads.vertical_trees(), kind="profile"))
    seconds = time.perf_counter() - started
    require(summary)
    return {"seconds": seconds, "mb": summary["bytes_sent"] / 1e6}
