"""Set intersection on the real stack, as `leveret check` of a regression, which loads no torch."""

from __future__ import annotations

import time

from benchmarks import workloads
from benchmarks.meter import Figures, Processes
from benchmarks.stack import Stack
from benchmarks.targets import Rows
from leveret.client.workspace import require_success
from leveret_core.crypto.psi_plan import Plan
from leveret_core.jobs.events import FINISHED
from tests.support.running import submit

_POLL_SECONDS = 0.1
_PATIENCE_SECONDS = 900
_CRAWL_MBPS = 0.01
"""Declared, so that the estimate picks Diffie-Hellman. The real link stays as fast as it is."""


def intersection(stack: Stack, ids: int = 1_000_000) -> Rows:
    """A million ids a side, half of them shared. Targets: 15 s, 12 CPU-s, 120 MB sent, 500 MB a party."""
    _checked(stack, 1000, 1000)  # A worker imports an algorithm's libraries for its first job.
    return _checked(stack, ids, ids)


def small_against_large(stack: Stack, small: int = 10_000, large: int = 1_000_000) -> Rows:
    """10,000 ids against a million, each way round and by each method. Target: the cheaper is chosen."""
    _checked(stack, 1000, 1000)
    rows = {}
    for guest, host in ((small, large), (large, small)):
        plan, name = Plan(guest, host), f"{guest:,} against {host:,}"
        chosen = _checked(stack, guest, host)["until aligned"]
        stack.federation.edit_site("bureau", compute={"link_mbps": _CRAWL_MBPS})
        try:
            other = _checked(stack, guest, host)["until aligned"]
        finally:
            stack.federation.edit_site("bureau", compute={"link_mbps": None})
        for method, figures, cost in (
            ("by transfers, as chosen", chosen, plan.transfer_cost),
            ("by Diffie-Hellman", other, plan.curve_cost),
        ):
            estimate = {"estimated_cpu_seconds": cost.cpu_seconds, "estimated_mb": cost.bytes / 1e6}
            rows[f"{name} {method}"] = figures | estimate
        if not (other["mb"] < chosen["mb"] and chosen["align_seconds"] < other["align_seconds"]):
            raise AssertionError(f"The estimate did not pick the quicker method: {rows}")
    return rows


def _checked(stack: Stack, guest: int, host: int) -> Rows:
    """Each party has a Parquet file with ids of 21 characters, in a random order, and one column.

    "Until aligned" is from submission until both parties have reported the shared rows, so it includes
    reading the files. The whole check goes on to prepare those rows and to time a step.
    """
    shared = min(guest, host) // 2
    datasets = {
        "bank": workloads.write_table(stack.data, "ids_bank", guest, 1, classes=2),
        "bureau": workloads.write_table(stack.data, "ids_bureau", host, 1, first_id=guest - shared),
    }
    parties = {name: {"role": "host", "dataset": data} for name, data in datasets.items()}
    parties["bank"] |= {"role": "guest", "label": "y"}
    processes, started = Processes(), time.perf_counter()
    job = submit(stack.bank, {"name": "ids", "algorithm": "hetero_lr", "parties": parties}, kind="check")
    summary, seen = stack.bank.known(job), dict[str, Figures]()
    idle = processes.sample(summary).service_cpu
    while summary["state"] not in FINISHED:
        time.sleep(_POLL_SECONDS)
        summary = stack.bank.summary(job)
        sample, reports = processes.sample(summary), summary["parties"].values()
        now = {
            "seconds": sample.at - started,
            "cpu_seconds": sample.job_cpu,
            "service_cpu_seconds": sample.service_cpu - idle,
            "mb": summary["bytes_sent"] / 1e6,
        } | {f"{party}_peak_mb": peak / 1e6 for party, peak in processes.party_peaks.items()}
        if summary["phase"] in ("", None, "loading"):
            seen["until read"] = now
        if len(reports) == len(parties) and all(report.get("rows") for report in reports):
            seen.setdefault("until aligned", now)
        if now["seconds"] > _PATIENCE_SECONDS:
            stack.bank.command(job, "cancel")
            raise TimeoutError(f"The job has not ended after {_PATIENCE_SECONDS} s.")
    if (rows := require_success(stack.bank.wait(job))["rows"]) != shared:
        raise AssertionError(f"The intersection has {rows} rows.")
    read, aligned = seen.get("until read", {"seconds": 0, "cpu_seconds": 0}), seen.get("until aligned", now)
    alone = {f"align_{name}": aligned[name] - read[name] for name in ("seconds", "cpu_seconds")}
    return {"until aligned": aligned | alone, "the whole check": now}
