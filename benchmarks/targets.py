"""The speed targets. Each workload returns rows of figures by name, its peer's among them."""

from __future__ import annotations

import statistics
import subprocess
import sys
import time

import pandas as pd

from benchmarks import baseline, workloads
from benchmarks.cipher_step import cipher_step
from benchmarks.meter import Figures
from benchmarks.peers import run_peer
from benchmarks.stack import Stack
from leveret.client.workspace import require_success
from tests.support import jobs
from tests.support.running import submit
from tests.support.servers import free_ports

Rows = dict[str, Figures]

_IDS = 1_000_000


def times_faster(ours: Figures, theirs: Figures) -> Figures:
    """In CPU time, our broker, workers and registry count against us."""
    cpu = ours["step_cpu_seconds"] + ours["step_service_cpu_seconds"]
    return {"wall": theirs["step_seconds"] / ours["step_seconds"], "cpu": theirs["step_cpu_seconds"] / cpu}


def _beside(ours: Figures, name: str, theirs: Figures) -> Rows:
    return {"Leveret": ours, name: theirs, "times faster": times_faster(ours, theirs)}


def lattice(stack: Stack) -> Rows:
    """The whole credit job. Target: 2,000 times the baseline, 6 MB a step, 1 GB a party."""
    return _beside(stack.meter(workloads.vertical()), "number by number", baseline.number_by_number())


def sshe(stack: Stack) -> Rows:
    """Lattice steps beside one real step of FATE 2.2's SSHE layer at 2048 bits. Target: 2,000 times."""
    ours = stack.meter(workloads.vertical(), stretch=10)
    return _beside(ours, "FATE 2.2 SSHE", run_peer("fate", key_length=2048, batch=256, steps=1, skip=0))


def paillier(stack: Stack) -> Rows:
    """Steps of the credit job under Paillier at 2048 bits. Target: 60 times the baseline."""
    ours = stack.meter(workloads.vertical("paillier"), stretch=15)
    return _beside(ours, "number by number", baseline.number_by_number())


def ciphers(_: Stack) -> Rows:
    """The two ciphers alone on one core, beside the baseline."""
    rows = {"lattice": cipher_step("lattice", 15), "paillier": cipher_step("paillier", 1)}
    theirs = baseline.number_by_number()
    faster = {f"{name} cpu": theirs["step_cpu_seconds"] / rows[name]["step_cpu_seconds"] for name in rows}
    return rows | {"number by number": theirs, "times faster": faster}


def unencrypted(stack: Stack) -> Rows:
    """Steps of the credit job without the cipher, still sealed. Target: 3 times FATE 2.2."""
    with_decoys = stack.meter(workloads.vertical("none", epochs=1000), stretch=5)
    ours = stack.meter(workloads.vertical("none", epochs=1000, label_protection={"method": "none"}), 5)
    theirs = run_peer("fate", key_length=None, batch=256, steps=300, skip=20)
    return _beside(ours, "FATE 2.2", theirs) | {
        "Leveret with decoys": with_decoys,
        "times faster with decoys": times_faster(with_decoys, theirs),
    }


def fedavg(stack: Stack) -> Rows:
    """Masked and sealed rounds of 3 clients and 669,706 parameters. Target: no slower than Flower."""
    clients = list(workloads.CREDIT_ROWS)
    ours = stack.meter(workloads.fedavg(stack.data, clients), stretch=8)
    with free_ports() as port:
        widths = workloads.FEDAVG_WIDTHS
        theirs = run_peer("flower", port=port, clients=len(clients), widths=widths, rounds=80, skip=5)
    return _beside(ours, "Flower 1.42", theirs)


def trees(stack: Stack) -> Rows:
    """The median of three credit-trees jobs. Target: within 15 times LightGBM on the pooled rows."""
    runs = [stack.meter(workloads.trees()) for _ in range(3)]
    ours = {name: statistics.median(run[name] for run in runs) for name in runs[0] if "step" not in name}
    pooled = pd.concat(workloads.read_table(stack.data, name) for name in workloads.CREDIT_ROWS.values())
    theirs = baseline.lightgbm_fit(pooled)
    slower = {
        "training wall": ours["train_seconds"] / theirs["train_seconds"],
        "whole job wall": ours["seconds"] / theirs["train_seconds"],
        "whole job cpu": ours["cpu_seconds"] / theirs["cpu_seconds"],
    }
    return {"Leveret": ours, "LightGBM": theirs, "times slower": slower}


def intersection(stack: Stack, ids: int = _IDS) -> Rows:
    """A million ids a side, half of them shared. Target: 1.3 times the bare curve, 1 GB a party."""
    datasets = {
        "bank": workloads.write_table(stack.data, "ids_bank", ids, 1, classes=2),
        "bureau": workloads.write_table(stack.data, "ids_bureau", ids, 1, first_id=ids // 2),
    }
    job = workloads.vertical("none", datasets, epochs=1, label_protection={"method": "none"})
    before, ours, after = baseline.curve_rate(), stack.meter(job), baseline.curve_rate()
    if ours["rows"] != ids - ids // 2:
        raise AssertionError(f"The intersection has {ours['rows']} rows.")
    bare = 4 * ids / statistics.mean([before, after])
    return {
        "Leveret": {name: value for name, value in ours.items() if "step" not in name},
        "bare curve": {"seconds": bare},
        "times slower": {"wall": ours["align_seconds"] / bare},
    }


def full_batch(stack: Stack) -> Rows:
    """The credit job with all 30,000 rows in each batch. Target: 1 GB a party."""
    return {"Leveret": stack.meter(workloads.vertical(batch_size=-1))}


def start(stack: Stack) -> Rows:
    """The median of five. Targets: 2 s from submission until the registry shows a step, 0.3 s for --help."""
    jobs.write_data(stack.data)

    def first_step() -> float:
        started = time.perf_counter()
        job_id = submit(stack.bank, jobs.vertical())
        while not ((summary := stack.bank.registry.job(job_id)) and (summary["steps"] or summary["error"])):
            time.sleep(0.03)
        seconds = time.perf_counter() - started
        require_success(stack.bank.wait(job_id))
        return seconds

    def show_help() -> float:
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "leveret", "--help"], check=True, capture_output=True)
        return time.perf_counter() - started

    return {
        name: {"seconds": statistics.median(timed() for _ in range(5))}
        for name, timed in {"first step": first_step, "leveret --help": show_help}.items()
    }
