"""What an unencrypted step costs with nothing of Leveret but its connection to the broker.

Two processes train the credit job's networks in plain torch and exchange raw bytes. Nothing is sealed,
checked, audited, reported or checkpointed, so this is about the least that a job could take on this broker.
"""

from __future__ import annotations

import contextlib
import queue
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import torch
from torch import Tensor, nn

from benchmarks.meter import Figures
from leveret_core.transport.bus import Address, Delivery
from leveret_core.transport.connect import connect

_ROWS, _WIDTH = 256, 32
_SKIPPED = 50
_PATIENCE_SECONDS = 60
_MAILBOX = "bare"


class _Wire:
    def __init__(self, url: str, peer: str) -> None:
        self._bus, self._peer = connect(url), Address(peer, _MAILBOX)
        self._arrived: queue.SimpleQueue[Delivery] = queue.SimpleQueue()
        self._bus.open_mailbox(_MAILBOX, self._arrived.put)

    def greet(self) -> None:
        """Return once both mailboxes exist."""
        while self._arrived.empty():
            self._bus.send(self._peer, b"")
            time.sleep(0.05)
        self._bus.send(self._peer, b"")

    def send(self, values: Tensor) -> None:
        self._bus.send(self._peer, values.detach().numpy().tobytes())

    def receive(self) -> Tensor:
        while not (body := self._arrived.get(timeout=_PATIENCE_SECONDS).body):
            pass
        return torch.frombuffer(bytearray(body), dtype=torch.float32).view(_ROWS, _WIDTH)

    def close(self) -> None:
        time.sleep(0.2)  # The last message may still be on its way out.
        self._bus.close()


def _guest(wire: _Wire, steps: int, train: bool) -> None:
    own = nn.Sequential(nn.Linear(13, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH))
    layer = nn.Linear(_WIDTH, _WIDTH)
    top = nn.Sequential(nn.ReLU(), nn.Linear(_WIDTH, 1), nn.Sigmoid())
    optimizer = torch.optim.Adam(nn.ModuleList([own, layer, top]).parameters(), lr=0.01, fused=True)
    for columns in torch.randn(steps, _ROWS, 13):
        if not train:
            wire.send(wire.receive())
            continue
        term, labels = own(columns), (columns[:, :1] > 0).float()
        a = wire.receive().requires_grad_()
        nn.functional.binary_cross_entropy(top(term + layer(a)), labels).backward()
        wire.send(a.grad)
        optimizer.step()
        optimizer.zero_grad()


def _host(wire: _Wire, steps: int, train: bool) -> None:
    bottom = nn.Sequential(nn.Linear(10, _WIDTH), nn.ReLU())
    optimizer = torch.optim.Adam(bottom.parameters(), lr=0.01, fused=True)
    a = torch.zeros(_ROWS, _WIDTH)
    for columns in torch.randn(steps, _ROWS, 10):
        a = bottom(columns) if train else a
        wire.send(a)
        gradient = wire.receive()
        if train:
            a.backward(gradient)
            optimizer.step()
            optimizer.zero_grad()


def _play(url: str, peer: str, leads: bool, steps: int) -> list[float]:
    torch.set_num_threads(1)
    role, spent = _guest if leads else _host, []
    with contextlib.closing(_Wire(url, peer)) as wire:
        wire.greet()
        for train in (False, True):
            role(wire, _SKIPPED, train)
            started = time.perf_counter()
            role(wire, steps, train)
            spent.append((time.perf_counter() - started) / steps)
    return spent


def bare_step(urls: dict[str, str], steps: int) -> Figures:
    """A step, and its two messages alone. `urls` has the guest's login first, then the host's."""
    (guest, guest_url), (host, host_url) = urls.items()
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        (trip, step), _ = pool.map(_play, [guest_url, host_url], [host, guest], [True, False], [steps] * 2)
    return {"step_seconds": step, "of_which_round_trip": trip}
