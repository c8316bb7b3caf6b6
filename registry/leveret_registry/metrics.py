"""Prometheus metrics. They are served without a token, so no label ever holds a name or an id."""

from __future__ import annotations

from collections.abc import Mapping
from typing import get_args

import sqlalchemy as sa
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from leveret_core.jobs.events import State
from leveret_registry.tables import blobs, jobs, versions

_PREFIX = "leveret_registry_"


class Metrics:
    def __init__(self) -> None:
        self._all = CollectorRegistry()
        ProcessCollector(registry=self._all)
        self.requests = self._counter("requests", "HTTP requests answered.", "route", "status")
        self.events = self._counter("events", "Events, by what became of them.", "outcome")
        self.conversions = self._counter("conversions", "Conversions asked for and answered.", "outcome")
        self.seconds = Histogram(
            _PREFIX + "request_seconds",
            "Time taken to answer an HTTP request.",
            ["route"],
            buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10, 60),
            registry=self._all,
        )
        self._up = self._gauge("up", "Whether a service that the registry needs answers.", "service")
        self._jobs = self._gauge("jobs", "Jobs, by state.", "state")
        self._versions = self._gauge("versions", "Model versions.")
        self._bytes = self._gauge("stored_bytes", "Bytes in the object store.")

    def take_stock(self, connection: sa.Connection) -> None:
        by_state = sa.select(jobs.c.state, sa.func.count().label("jobs")).group_by(jobs.c.state)
        counts = {row.state: row.jobs for row in connection.execute(by_state)}
        for state in get_args(State):
            self._jobs.labels(state).set(counts.get(state, 0))
        self._versions.set(connection.execute(sa.select(sa.func.count(versions.c.job))).scalar_one())
        self._bytes.set(connection.scalar(sa.select(sa.func.sum(blobs.c.size))) or 0)

    def render(self, complaints: Mapping[str, str | None]) -> bytes:
        for service, complaint in complaints.items():
            self._up.labels(service).set(complaint is None)
        return generate_latest(self._all)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(_PREFIX + name, meaning, labels, registry=self._all)

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(_PREFIX + name, meaning, labels, registry=self._all)
