"""What a horizontal job's messages cost with nothing of Leveret but its connection to the broker.

Clients send raw bytes to a hub, which answers each once it has heard all. Nothing is computed, masked, sealed
or reported, so this is the least that so many sums could take on this broker.
"""

from __future__ import annotations

import contextlib
import queue
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.meter import Figures
from leveret_core.transport.bus import Address, Delivery
from leveret_core.transport.connect import connect

_MAILBOX = "bare"
_PATIENCE_SECONDS = 60


def _play(url: str, peers: list[str], is_hub: bool, sums: int, size: int) -> float:
    arrived: queue.SimpleQueue[Delivery] = queue.SimpleQueue()
    with contextlib.closing(connect(url)) as bus:

        def tell(body: bytes) -> None:
            for peer in peers:
                bus.send(Address(peer, _MAILBOX), body)

        def hear() -> None:
            for _ in peers:
                while not arrived.get(timeout=_PATIENCE_SECONDS).body:
                    pass

        bus.open_mailbox(_MAILBOX, arrived.put)
        if is_hub:
            heard: set[str | None] = set()
            while len(heard) < len(peers):
                heard.add(arrived.get(timeout=_PATIENCE_SECONDS).sender)
            tell(b"go")
        else:
            for _ in range(20 * _PATIENCE_SECONDS):
                if not arrived.empty():
                    break
                tell(b"")
                time.sleep(0.05)
            hear()
        started, body = time.perf_counter(), bytes(size)
        for _ in range(sums):
            if is_hub:
                hear()
            tell(body)
            if not is_hub:
                hear()
        seconds = time.perf_counter() - started
        time.sleep(0.2)  # The last message may still be on its way out.
    return seconds


def bare_sums(urls: dict[str, str], sums: int, size: int) -> Figures:
    """`urls` has the hub's login first. Each message has `size` bytes."""
    hub, *clients = urls
    with ProcessPoolExecutor(len(urls), get_context("spawn")) as pool:
        played = [
            pool.submit(_play, url, clients if name == hub else [hub], name == hub, sums, size)
            for name, url in urls.items()
        ]
        return {"train_seconds": max(one.result() for one in played)}
