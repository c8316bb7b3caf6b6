"""What all the jobs of one worker share: the site, the journal, the broker, the registry and the metrics."""

from __future__ import annotations

import contextlib
import itertools
import logging
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge

from leveret.client.registry import RegistryClient
from leveret.party.histories import ToldHistories
from leveret.party.numbers import Numbers
from leveret.party.outbox import Outbox
from leveret_core.errors import LeveretError
from leveret_core.files import write_private
from leveret_core.jobs.control import Directive, Status
from leveret_core.jobs.events import FINISHED, Event, Facts
from leveret_core.loops import Pulse
from leveret_core.site.file import Site
from leveret_core.site.journal import Journal
from leveret_core.site.journal_entry import Entry
from leveret_core.transport.bus import CONTROL, EVENTS, REGISTRY, Address, Handler
from leveret_core.transport.connect import Station

log = logging.getLogger(__name__)

_SERIAL_BLOCK = 1_000_000


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.connected = Gauge("leveret_broker_connected", "1 while jobs can be taken.", registry=registry)
        self.well = Gauge("leveret_worker_well", "0 while a loop fails or is stuck.", registry=registry)
        self.active = Gauge("leveret_jobs_active", "Jobs that have not ended.", registry=registry)
        self.ended = Counter("leveret_jobs_ended", "Jobs that have ended.", ["state"], registry=registry)
        self.attempts = Counter("leveret_attempts", "Job processes started.", registry=registry)
        self.dropped = Counter("leveret_messages_dropped", "Messages ignored.", ["reason"], registry=registry)


def _serials(path: Path) -> Iterator[int]:
    """Numbers that grow across restarts: by the file if the clock went back, or else by the clock."""
    start = max(time.time_ns() // 1000, _last_serial(path))
    for block in itertools.count(start, _SERIAL_BLOCK):
        with contextlib.suppress(OSError):
            write_private(path, str(block + _SERIAL_BLOCK))
        yield from range(block, block + _SERIAL_BLOCK)


def _last_serial(path: Path) -> int:
    text = path.read_bytes().strip() if path.exists() else b"0"
    if text.isdigit() and len(text) < 19:
        return int(text)
    log.error("%s is damaged. Messages are numbered by the clock, which must not have gone back.", path)
    return 0


class Resources:
    def __init__(self, read_site: Callable[[], Site]) -> None:
        self._read_site = read_site
        self.site = read_site()
        """The site as it was last read without error."""
        self._site_complaint: str | None = None
        self.party, _ = self.site.party, self.site.keys
        self.journal = Journal(self.site.state_dir)
        self.numbers = Numbers(self.site.state_dir)
        self.metrics = Metrics()
        self.wake = threading.Event()
        self.outbox = Outbox(self.site.state_dir / "outbox", self._send_event, self._shows_ended)
        self.histories = ToldHistories()
        self._serials = _serials(self.site.state_dir / "serial")
        self._station: Station | None = None
        self._registry: tuple[object, RegistryClient] | None = None
        self._connected_since: float | None = None

    def open(self, listeners: dict[str, Handler]) -> None:
        self._station = Station(self.site.broker_url, self.site.ca_file, listeners, prefetch=32)
        self.outbox.start()

    def close(self) -> None:
        self.outbox.close(0.0 if self.connected_since() is None else 2.0)
        if self._station:
            self._station.close()
        if self._registry:
            self._registry[1].close()
        self.journal.release()

    def reread_site(self) -> Site:
        try:
            site = self._read_site()
            _ = site.members  # a broken members file must not replace the good one either
        except LeveretError as error:
            if error.message != self._site_complaint:
                log.error("New jobs are refused. %s %s", error.message, error.detail or "")
            self._site_complaint = error.message
            raise
        self.site, self._site_complaint = site, None
        return site

    @property
    def registry(self) -> RegistryClient:
        site = self.site
        settings = site.registry_url, site.registry_token, site.ca_file
        if self._registry is None or self._registry[0] != settings:
            self._registry = settings, RegistryClient(*settings)
        return self._registry[1]

    def connected_since(self) -> float | None:
        """Since when the broker has been there, unless it is away."""
        if self._station is None or not self._station.connected:
            self._connected_since = None
        elif self._connected_since is None:
            self._connected_since = time.monotonic()
        return self._connected_since

    @property
    def alarm(self) -> str | None:
        return self._station.alarm if self._station else None

    @property
    def pulses(self) -> list[Pulse]:
        assert self._station is not None
        return [self._station.pulse, self.outbox.pulse]

    def send(self, message: Directive | Status) -> None:
        """Say something to another worker. It is said again in a second, so it may be lost."""
        signed = self.site.keys.sign(message.model_copy(update={"serial": next(self._serials)}))
        self.post(Address(message.to, CONTROL), signed.to_bytes())

    def post(self, to: Address, body: bytes) -> None:
        with contextlib.suppress(LeveretError):
            if self._station:
                self._station.send(to, body)

    def publish(self, entry: Entry, facts: Facts, state: str, waiting: str | None = None) -> None:
        progress, change = entry.progress, None
        if entry.ending:
            self.histories.forget(entry.id)
        else:
            progress = progress.model_copy(update={"history": []})
            if facts.lead == self.party:  # A summary shows no other party's history.
                change = self.histories.change(entry.id, entry.progress.history, self.outbox.holds(entry.id))
        event = Event(
            job=entry.id,
            serial=next(self._serials),
            at=time.time(),
            facts=facts,
            state=state,
            waiting=waiting,
            attempts=entry.attempt,
            progress=progress,
            history_change=change,
            error=entry.ending and entry.ending.error,
            registered=state == "succeeded" and entry.card is not None,
        )
        self.outbox.post(entry.id, self.site.keys.sign(event).to_bytes(), final=entry.ending is not None)

    def finish(self, entry: Entry, facts: Facts) -> None:
        """Record a job's end for good, and delete its checkpoints."""
        assert entry.ending is not None
        state, error = entry.ending.state, entry.ending.error
        self.publish(entry, facts, state)
        self.journal.write(entry)
        self.journal.audit(state, entry, datasets=entry.progress.datasets, error=error and error.model_dump())
        self.metrics.ended.labels(state).inc()
        log.info("The job %s.%s", state, f" {error.message}" if error else "", extra={"job": entry.id})

    def _send_event(self, event: bytes) -> None:
        assert self._station is not None
        self._station.send(Address(REGISTRY, EVENTS), event, durable=True)

    def _shows_ended(self, job: str) -> bool:
        summary = self.registry.job(job)
        return summary is not None and summary["parties"].get(self.party, {}).get("state") in FINISHED
