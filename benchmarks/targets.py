"""The speed targets. Each workload returns rows of figures by name, its peer's among them."""

from __future__ import annotations

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks import baseline, workloads
from benchmarks.bare_step import bare_step
from benchmarks.bare_sums import bare_sums
from benchmarks.cipher_step import cipher_steps
from benchmarks.meter import Figures
from benchmarks.peers import run_peer
from benchmarks.stack import Stack
from leveret.client.workspace import require_success
from leveret_core.crypto.layer_settings import LayerSettings
from leveret_core.crypto.paillier import PaillierCipher
from leveret_core.crypto.paillier_plan import LEAST_MASK_BITS
from tests.support import jobs
from tests.support.running import submit
from tests.support.servers import free_ports

Rows = dict[str, Figures]


def times_faster(ours: Figures, theirs: Figures) -> Figures:
    """In CPU time, our broker, workers and registry count against us."""
    cpu = ours["step_cpu_seconds"] + ours["step_service_cpu_seconds"]
    return {"wall": theirs["step_seconds"] / ours["step_seconds"], "cpu": theirs["step_cpu_seconds"] / cpu}


def _beside(ours: Figures, name: str, theirs: Figures) -> Rows:
    return {"Leveret": ours, name: theirs, "times faster": times_faster(ours, theirs)}


def in_turns(contenders: dict[str, Callable[[], Figures]], turns: int = 3) -> Rows:
    """Each figure's median over several turns, so that a machine's changing speed meets all alike."""
    runs = [{name: measure() for name, measure in contenders.items()} for _ in range(turns)]
    return {name: middle([run[name] for run in runs]) for name in contenders}


def middle(runs: list[Figures]) -> Figures:
    return pd.DataFrame(runs).median().to_dict()


def _beside_baseline(measure: Callable[[], Figures]) -> Rows:
    before, ours, after = baseline.number_by_number(), measure(), baseline.number_by_number()
    return _beside(ours, "number by number", middle([before, after]))


def lattice(stack: Stack) -> Rows:
    """The whole credit job. Target: 3,500 times the baseline, 1.5 MB a step, 1 GB a party."""
    return _beside_baseline(lambda: stack.meter(workloads.vertical()))


def sshe(stack: Stack) -> Rows:
    """Lattice steps beside one real step of FATE 2.2's SSHE layer at 2048 bits. Target: 3,500 times."""
    before = stack.meter(workloads.vertical(), stretch=15)
    theirs = run_peer("fate", key_length=2048, batch=256, steps=1, skip=0)
    after = stack.meter(workloads.vertical(), stretch=15)
    return _beside(middle([before, after]), "FATE 2.2 SSHE", theirs)


def paillier(stack: Stack) -> Rows:
    """Steps of the credit job under Paillier at 2048 bits. Target: 60 times the baseline."""
    return _beside_baseline(lambda: stack.meter(workloads.vertical("paillier"), stretch=30))


def ciphers(_: Stack | None) -> Rows:
    """The two ciphers alone on one core. Target: lattice takes 1.8 times less CPU than SEAL."""
    from tests.support.seal_cipher.cipher import SealCipher

    # As the credit job plans it: five epochs that are all scored, twice over.
    lattice = LayerSettings("lattice", 32, 32, 256, steps=1180, layers=2)
    paillier = replace(lattice, method="paillier")
    narrow = replace(paillier.paillier_plan, mask_bits=LEAST_MASK_BITS)
    with threadpool_limits(1):
        rivals = {"lattice": None, "SEAL": lambda: SealCipher(None)}
        for cipher in rivals.values():  # Once these are freed, glibc keeps its buffers, as in a party.
            cipher_steps(lattice, cipher)
        rows = in_turns({name: cipher_steps(lattice, cipher) for name, cipher in rivals.items()}, turns=31)
        rows["paillier"] = cipher_steps(paillier)()
        rows["paillier with masks of 40 bits"] = cipher_steps(paillier, lambda: PaillierCipher(narrow))()
    rows["number by number"] = baseline.number_by_number()
    cpu = {name: row["step_cpu_seconds"] for name, row in rows.items()}
    return rows | {
        "times faster": {
            "lattice cpu": cpu["number by number"] / cpu["lattice"],
            "paillier cpu": cpu["number by number"] / cpu["paillier"],
            "lattice cpu than SEAL": cpu["SEAL"] / cpu["lattice"],
        },
        "times slower": {
            "paillier cpu for its wider masks": cpu["paillier"] / cpu["paillier with masks of 40 bits"]
        },
    }


def unencrypted(stack: Stack) -> Rows:
    """Steps of the credit job without the cipher, still sealed. Target: 3 times FATE 2.2."""
    job = partial(workloads.vertical, "none", epochs=1000)
    urls = {party: stack.federation.broker_url(party) for party in workloads.CREDIT_COLUMNS}
    rows = in_turns(
        {
            "Leveret": lambda: stack.meter(job(label_protection={"method": "none"}), stretch=5),
            "FATE 2.2": lambda: run_peer("fate", key_length=None, batch=256, steps=400, skip=20),
            "Leveret with decoys": lambda: stack.meter(job(), stretch=5),
            "plain torch over the broker": lambda: bare_step(urls, steps=1000),
        },
        turns=5,
    )
    return rows | {
        "times faster": times_faster(rows["Leveret"], rows["FATE 2.2"]),
        "times faster with decoys": times_faster(rows["Leveret with decoys"], rows["FATE 2.2"]),
    }


def fedavg(stack: Stack) -> Rows:
    """Masked and sealed rounds of 3 clients and 669,706 parameters. Target: no slower than Flower."""
    clients = list(workloads.CREDIT_ROWS)
    job, widths = workloads.fedavg(stack.data, clients), workloads.FEDAVG_WIDTHS

    def flower() -> Figures:
        with free_ports() as port:
            return run_peer("flower", port=port, clients=len(clients), widths=widths, rounds=80, skip=5)

    ours, theirs = in_turns({"ours": lambda: stack.meter(job, stretch=8), "theirs": flower}).values()
    return _beside(ours, "Flower 1.42", theirs)


def trees(stack: Stack) -> Rows:
    """The credit-trees job, binning included. Target: within 8 times LightGBM on the pooled rows."""

    def unmetered() -> Figures:
        started = time.perf_counter()
        summary = require_success(stack.bank.wait(submit(stack.bank, workloads.trees())))
        return {"train_seconds": summary["train_seconds"], "seconds": time.perf_counter() - started}

    metered = {name: value for name, value in stack.meter(workloads.trees()).items() if "step" not in name}
    pooled = pd.concat(workloads.read_table(stack.data, name) for name in workloads.CREDIT_ROWS.values())
    urls = {party: stack.federation.broker_url(party) for party in ("arbiter", *workloads.CREDIT_ROWS)}
    contenders = {
        "ours": unmetered,
        "theirs": lambda: baseline.lightgbm_fit(pooled),
        "bare": lambda: bare_sums(urls, sums=5 * 50, size=20_000),  # The job's messages are a little longer.
    }
    timed, theirs, bare = in_turns(contenders, 7).values()
    ours = metered | timed
    slower = {
        "training wall": ours["train_seconds"] / theirs["train_seconds"],
        "its bare messages wall": bare["train_seconds"] / theirs["train_seconds"],
        "whole job wall": ours["seconds"] / theirs["train_seconds"],
        "whole job cpu": ours["cpu_seconds"] / theirs["cpu_seconds"],
    }
    return {"Leveret": ours, "LightGBM": theirs, "bare messages": bare, "times slower": slower}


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
