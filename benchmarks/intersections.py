"""Set intersection on the real stack, in `leveret check` of a regression, which loads no torch.

Each party has a Parquet file with ids of 21 characters, in a random order, and one column. Figures run from
submission to the job's end, so they include reading and sorting the files.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from benchmarks import workloads
from benchmarks.meter import Figures, Processes
from benchmarks.stack import Stack
from benchmarks.targets import Rows
from leveret.client.workspace import Summary, require_success
from leveret_core.crypto.psi_plan import Plan
from leveret_core.jobs.events import FINISHED
from tests.support.running import submit

_POLL_SECONDS = 0.1
_PATIENCE_SECONDS = 900
_CRAWL_MBPS = 0.01
"""Declared, so that the estimate picks Diffie-Hellman. The real link stays as fast as it is."""
_PARTIES: dict[str, Any] = {
    "bank": {"role": "guest", "dataset": "ids_bank", "label": "y"},
    "bureau": {"role": "host", "dataset": "ids_bureau"},
}


def intersection(stack: Stack, ids: int = 1_000_000) -> Rows:
    """A million ids a side, half of them shared. Targets: 15 s, 12 CPU-s, 120 MB sent, 500 MB a party."""
    shared = _prepare(stack, ids, ids)
    alone, (summary, whole) = _aligned(stack, shared), _metered(stack)
    if require_success(summary)["rows"] != shared:
        raise AssertionError(f"The intersection has {summary['rows']} rows.")
    return {"read and aligned": alone, "with the rest of a check": whole}


def small_against_large(stack: Stack, small: int = 10_000, large: int = 1_000_000) -> Rows:
    """10,000 ids against a million, each way round and by each method. Target: the quicker is chosen."""
    rows = {}
    for guest, host in ((small, large), (large, small)):
        plan, shared = Plan(guest, host), _prepare(stack, guest, host)
        chosen, other = _aligned(stack, shared), _aligned(stack, shared, _CRAWL_MBPS)
        for method, figures, cost in (
            ("transfers, as chosen", chosen, plan.transfer_cost),
            ("Diffie-Hellman", other, plan.curve_cost),
        ):
            estimate = {"estimated_cpu_seconds": cost.cpu_seconds, "estimated_mb": cost.bytes / 1e6}
            rows[f"guest {guest:,}, host {host:,}, {method}"] = figures | estimate
            if not math.isclose(figures["mb"], estimate["estimated_mb"], rel_tol=0.03):
                raise AssertionError(f"These are not the bytes of that method: {rows}")
        if chosen["seconds"] > other["seconds"]:
            raise AssertionError(f"The estimate did not pick the quicker method: {rows}")
    return rows


def _prepare(stack: Stack, guest: int, host: int) -> int:
    """Returns how many ids are shared. A worker imports libraries for its first job, which is not timed."""

    def write(guest: int, host: int) -> int:
        shared = min(guest, host) // 2
        workloads.write_table(stack.data, "ids_bank", guest, 1, classes=2)
        workloads.write_table(stack.data, "ids_bureau", host, 1, first_id=guest - shared)
        return shared

    _aligned(stack, write(100, 100))
    return write(guest, host)


@contextmanager
def ending_once_aligned(stack: Stack, shared: int, link_mbps: float | None = None) -> Iterator[None]:
    """Jobs end with their intersection, because the policies ask for one more row than is shared."""

    def edit(least: int, mbps: float | None) -> None:
        for party in _PARTIES:
            stack.federation.edit_site(party, policy={"min_intersection": least}, compute={"link_mbps": mbps})

    edit(shared + 1, link_mbps)
    try:
        yield
    finally:
        edit(1, None)


def require_aligned(summary: Summary) -> None:
    if "min_intersection" not in str(summary["error"]):
        raise AssertionError(f"The job did not end with its intersection: {summary['error']}")


def _aligned(stack: Stack, shared: int, link_mbps: float | None = None) -> Figures:
    with ending_once_aligned(stack, shared, link_mbps):
        summary, figures = _metered(stack)
    require_aligned(summary)
    return figures


def _metered(stack: Stack) -> tuple[Summary, Figures]:
    processes, started = Processes(), time.perf_counter()
    job = submit(stack.bank, {"name": "ids", "algorithm": "hetero_lr", "parties": _PARTIES}, kind="check")
    first = last = processes.sample(stack.bank.known(job))
    while last.summary["state"] not in FINISHED:
        if last.at - started > _PATIENCE_SECONDS:
            stack.bank.command(job, "cancel")
            raise TimeoutError(f"The job has not ended after {_PATIENCE_SECONDS} s.")
        time.sleep(_POLL_SECONDS)
        last = processes.sample(stack.bank.summary(job))
    summary = stack.bank.wait(job)
    return summary, {
        "seconds": last.at - started,
        "cpu_seconds": last.job_cpu,
        "service_cpu_seconds": last.service_cpu - first.service_cpu,
        "mb": summary["bytes_sent"] / 1e6,
        **{f"{party}_peak_mb": peak / 1e6 for party, peak in sorted(processes.party_peaks.items())},
    }
