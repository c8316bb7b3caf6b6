"""The encrypted layer alone: both parties in this process, on one core, with no broker and no network."""

from __future__ import annotations

import statistics
import time
from typing import Literal

import msgpack
import numpy as np

from benchmarks.meter import Figures
from leveret_core.crypto.shared_layer import GuestLayer, HostLayer, LayerSettings, new_share, open_shares

_ROWS, _WIDTH = 256, 32
_RATE = 0.1


def cipher_step(method: Literal["lattice", "paillier"], steps: int) -> Figures:
    """The median step of the credit job's layer. Each is checked against clear arithmetic."""
    settings, rng = LayerSettings(method, _WIDTH, _WIDTH, _ROWS), np.random.default_rng(0)
    guest = GuestLayer(settings, new_share(settings, rng.normal(0, 0.1, (_WIDTH, _WIDTH))))
    host = HostLayer(settings, new_share(settings, rng.normal(0, 0.1, (_WIDTH, _WIDTH))))
    guest.open(host.opening())
    host.open(guest.opening())
    totals, ahead = [], []
    for _ in range(steps + 1):  # The first step builds tables, and is left out.
        weights = open_shares(settings, guest.share, host.share)
        a, d = rng.normal(size=(_ROWS, _WIDTH)), rng.normal(size=(_ROWS, _WIDTH)) / _ROWS
        start = time.process_time()
        host.prepare()
        guest.prepare()
        ahead.append(time.process_time() - start)
        forward = host.forward(a, rng, train=True)
        z = guest.forward(forward, _ROWS)
        operands = host.operands()
        backward = guest.backward(operands, d, _RATE, rng)
        gradient = host.backward(backward)
        totals.append(time.process_time() - start)
        np.testing.assert_allclose(z, a @ weights, atol=1e-3)
        np.testing.assert_allclose(gradient, d @ weights.T, atol=1e-4)
    return {
        "step_cpu_seconds": statistics.median(totals[1:]),
        "of_which_ahead": statistics.median(ahead[1:]),
        "step_mb": len(msgpack.packb([forward, operands, backward])) / 1e6,
    }
