"""What a scoring server tells Prometheus."""

from __future__ import annotations

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_ROWS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024)


class Metrics:
    def __init__(self, ready: Callable[[], bool]) -> None:
        self.registry = registry = CollectorRegistry()
        self.model = Info("leveret_serve_model", "The version that is served.", registry=registry)
        self.requests = Counter("leveret_serve_requests", "Requests.", ["status"], registry=registry)
        self.seconds = Histogram(
            "leveret_serve_request_seconds",
            "Time to a successful answer.",
            buckets=_SECONDS,
            registry=registry,
        )
        self.following = Gauge(
            "leveret_serve_up_to_date", "0 while an alias cannot be followed.", registry=registry
        )
        self.following.set(1)
        Gauge("leveret_serve_ready", "1 while rows can be scored.", registry=registry).set_function(ready)
        self._rows = Counter("leveret_serve_rows", "Rows answered.", ["status"], registry=registry)
        self._batches = Histogram(
            "leveret_serve_batch_rows", "Rows scored at once.", buckets=_ROWS, registry=registry
        )

    def scored(self, statuses: list[str]) -> None:
        self._batches.observe(len(statuses))
        for status in set(statuses):
            self._rows.labels(status).inc(statuses.count(status))
