"""One encrypted step of the credit job under each cipher, beside the same step done number by number.

    python benchmarks/cipher_step.py

Both parties run in this process, on one core, and their CPU time is added up. The baseline times a sample
of python-paillier's operations at 2048 bits and multiplies by the number of each in a step.
"""

from __future__ import annotations

import secrets
import statistics
import time
from collections.abc import Callable
from typing import Any, Literal

import msgpack
import numpy as np
from phe import paillier

from leveret_core.crypto.shared_layer import (
    GuestLayer,
    HostLayer,
    LayerSettings,
    new_share,
    open_shares,
    privacy_margin,
)

ROWS, WIDTH, OUT_DIM = 256, 32, 32
KEY_LENGTH = 2048
RATE = 0.1


def _seconds_each(action: Callable[[], object], count: int) -> float:
    start = time.process_time()
    for _ in range(count):
        action()
    return (time.process_time() - start) / count


def _baseline() -> dict[str, Any]:
    public, private = paillier.generate_paillier_keypair(n_length=KEY_LENGTH)
    left, right = public.encrypt(secrets.randbits(53)), public.encrypt(secrets.randbits(53))
    encryptions = ROWS * WIDTH + WIDTH * OUT_DIM
    decryptions = ROWS * OUT_DIM + WIDTH * OUT_DIM + ROWS * WIDTH
    products = 3 * ROWS * WIDTH * OUT_DIM
    seconds = (
        encryptions * _seconds_each(lambda: public.encrypt(secrets.randbits(53)), 30)
        + decryptions * _seconds_each(lambda: private.decrypt(left), 60)
        + products * _seconds_each(lambda: left * (secrets.randbits(22) | 1 << 22) + right, 3000)
    )
    return {"cpu_seconds": seconds, "bytes": (encryptions + decryptions) * KEY_LENGTH // 4}


def _cipher(method: Literal["lattice", "paillier"], steps: int) -> dict[str, Any]:
    settings, rng = LayerSettings(method, WIDTH, OUT_DIM, ROWS, KEY_LENGTH), np.random.default_rng(0)
    guest = GuestLayer(settings, new_share(settings, rng.normal(0, 0.1, (WIDTH, OUT_DIM))))
    host = HostLayer(settings, new_share(settings, rng.normal(0, 0.1, (WIDTH, OUT_DIM))))
    guest.open(host.opening())
    host.open(guest.opening())
    totals, waits = [], []
    for _ in range(steps + 1):  # The first step builds tables, and is left out.
        weights = open_shares(settings, guest.share, host.share)
        a, d = rng.normal(size=(ROWS, WIDTH)), rng.normal(size=(ROWS, OUT_DIM)) / ROWS
        start = time.process_time()
        host.prepare()
        guest.prepare()
        prepared = time.process_time()
        forward = host.forward(a, rng, train=True)
        z = guest.forward(forward, ROWS)
        backward = guest.backward(d, RATE, rng)
        gradient = host.backward(backward)
        end = time.process_time()
        totals.append(end - start)
        waits.append(end - prepared)
        np.testing.assert_allclose(z, a @ weights, atol=1e-3)
        np.testing.assert_allclose(gradient, d @ weights.T, atol=1e-4)
    return {
        "cpu_seconds": statistics.median(totals[1:]),
        "online_cpu_seconds": statistics.median(waits[1:]),
        "bytes": len(msgpack.packb(forward)) + len(msgpack.packb(backward)),
        "privacy_margin_bits": privacy_margin(settings),
    }


def measure() -> dict[str, dict[str, Any]]:
    """Figures for `baseline`, `lattice` and `paillier`. `online_cpu_seconds` leaves out `prepare`."""
    before = _baseline()
    lattice = _cipher("lattice", 15)
    between = _baseline()
    packed = _cipher("paillier", 1)
    # The baseline is sampled around the others, so that a change of load moves both sides of a ratio.
    baseline = sorted([before, between, _baseline()], key=lambda row: row["cpu_seconds"])[1]
    figures = {"baseline": baseline, "lattice": lattice, "paillier": packed}
    for row in figures.values():
        row["times_faster"] = figures["baseline"]["cpu_seconds"] / row["cpu_seconds"]
    return figures


if __name__ == "__main__":
    print(f"One step: {ROWS} rows, {WIDTH} by {OUT_DIM} weights")
    print(f"{'':10}{'CPU s':>10}{'online s':>10}{'MB':>8}{'times faster':>14}")
    for name, row in measure().items():
        seconds = f"{row['cpu_seconds']:10.3f}{row.get('online_cpu_seconds', row['cpu_seconds']):10.3f}"
        print(f"{name:10}{seconds}{row['bytes'] / 1e6:8.2f}{row['times_faster']:14,.0f}")
