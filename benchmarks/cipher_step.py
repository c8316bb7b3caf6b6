"""The encrypted layer alone: both parties in this process, on one core, with no broker and no network."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator

import msgpack
import numpy as np

from benchmarks.meter import Figures
from leveret_core.crypto.cipher import Cipher
from leveret_core.crypto.shared_layer import GuestLayer, HostLayer, LayerSettings, new_share, open_shares

_RATE = 0.1


def cipher_steps(
    settings: LayerSettings, cipher: Callable[[], Cipher] | None = None
) -> Callable[[], Figures]:
    """Each call measures one more step, under the layer's own cipher or another."""
    steps = _steps(settings, cipher)
    next(steps)  # The first builds tables, and is left out.
    return steps.__next__


def _steps(settings: LayerSettings, cipher: Callable[[], Cipher] | None) -> Iterator[Figures]:
    """Each is checked against clear arithmetic."""
    rng, rows, shape = np.random.default_rng(0), settings.batch_rows, (settings.width, settings.out_dim)
    guest = GuestLayer(settings, new_share(settings, rng.normal(0, 0.1, shape)))
    host = HostLayer(settings, new_share(settings, rng.normal(0, 0.1, shape)))
    if cipher:
        guest._cipher, host._cipher = cipher(), cipher()
    guest.open(host.opening())
    host.open(guest.opening())
    while True:
        weights = open_shares(settings, guest.share, host.share)
        a, d = rng.normal(size=(rows, settings.width)), rng.normal(size=(rows, settings.out_dim)) / rows
        start = time.process_time()
        host.prepare()
        guest.prepare()
        share = guest.next_share()
        host.take_next_share(share)
        ahead = time.process_time() - start
        operands = host.operands(a)
        guest.take_operands(operands, rows)
        forward = host.forward(a, rng, train=True)
        z = guest.forward(forward, rows)
        backward = guest.backward(d, _RATE, rng)
        gradient = host.backward(backward)
        total = time.process_time() - start
        np.testing.assert_allclose(z, a @ weights, atol=1e-3)
        np.testing.assert_allclose(gradient, d @ weights.T, atol=1e-4)
        yield {
            "step_cpu_seconds": total,
            "of_which_ahead": ahead,
            "step_mb": len(msgpack.packb([share, operands, forward, backward])) / 1e6,
        }
