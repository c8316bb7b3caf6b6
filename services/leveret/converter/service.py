"""The converter: it takes requests from its queue one at a time, and answers each to the registry.

A request is acknowledged only once the registry has its file or its reason. Until then it is the broker's,
and comes again if this converter dies.
"""

from __future__ import annotations

import contextlib
import logging
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal, Self, TypeVar

from prometheus_client import CollectorRegistry, Counter, Gauge, start_http_server
from pydantic import Field, ValidationError

from leveret.client.registry import RegistryClient
from leveret.converter.formats import exporters
from leveret.converter.process import Stopping, convert_apart
from leveret.logs import log_as
from leveret_core.errors import InputError, LeveretError, UnreachableError
from leveret_core.jobs.conversions import ConversionRequest
from leveret_core.plain import Settings, read_file, validate
from leveret_core.transport.bus import REQUESTS, Delivery
from leveret_core.transport.connect import Station

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_RETRY_SECONDS = 0.5
_PATIENCE_SECONDS = 300
"""After this long without the registry, a request goes back to the queue."""


class ConverterSettings(Settings):
    version: Literal[1] = 1
    broker_url: str = Field(repr=False)
    registry_url: str
    registry_token: str = Field(repr=False)
    ca_file: Path | None = None
    timeout_seconds: float = Field(default=240, gt=0, le=1200)
    """For one conversion. RabbitMQ takes a request back after half an hour."""


def load_settings(path: Path) -> ConverterSettings:
    what = "The converter's settings file"
    settings = validate(ConverterSettings, read_file(path, what), what, "bad_settings")
    return settings.model_copy(update={"ca_file": settings.ca_file and path.parent / settings.ca_file})


class Converter:
    """Works on threads of its own inside a `with` block."""

    def __init__(self, settings: ConverterSettings) -> None:
        self._settings = settings
        self._registry = RegistryClient(settings.registry_url, settings.registry_token, settings.ca_file)
        self._stop, self._announced = threading.Event(), threading.Event()
        self._announcer = threading.Thread(target=self._announce, name="announcer", daemon=True)
        self._working = threading.Lock()
        self._complaint: str | None = None
        self._station: Station | None = None
        self.metrics = CollectorRegistry()
        Gauge(
            "leveret_broker_connected", "1 while the converter takes requests.", registry=self.metrics
        ).set_function(lambda: self.ready)
        self._conversions = Counter(
            "leveret_converter_conversions", "Conversions.", ["format", "outcome"], registry=self.metrics
        )

    @property
    def ready(self) -> bool:
        return self._announced.is_set() and self._station is not None and self._station.connected

    def __enter__(self) -> Self:
        self._announcer.start()
        self._station = Station(self._settings.broker_url, self._settings.ca_file, {REQUESTS: self._take})
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        if self._station:
            self._station.close()
        self._announcer.join(5)
        if self._working.acquire(timeout=5):  # The conversion's process and files are gone by then.
            self._registry.close()
            self._working.release()

    def _announce(self) -> None:
        formats = [exporter.format for exporter in exporters().values()]
        while not self._stop.is_set():
            try:
                self._registry.announce(formats)
            except LeveretError as error:
                self._complain(error)
                self._stop.wait(_RETRY_SECONDS)
            else:
                log.info("The converter writes %s.", ", ".join(one.name for one in formats if one.available))
                self._announced.set()
                return

    def _take(self, delivery: Delivery) -> None:
        try:
            request = ConversionRequest.model_validate_json(delivery.body)
        except ValidationError:
            log.warning("A message that is not a conversion request was dropped.")
            return
        # After a lost connection the same request comes again, while its first conversion may still run.
        with self._working:
            try:
                self._answer(request)
            except UnreachableError:
                raise
            except LeveretError as error:
                log.warning("The registry refuses the answer for %s. %s", request.model, error.message)

    def _answer(self, request: ConversionRequest) -> None:
        bundle = self._patiently(lambda: self._registry.begin_conversion(request))
        if bundle is None:
            return
        log.info("Converting %s to %s.", request.model, request.format)
        try:
            converted = convert_apart(bundle, request.format, self._settings.timeout_seconds, self._stop)
            self._patiently(lambda: self._registry.put_conversion(request, *converted))
        except UnreachableError:
            raise
        except LeveretError as error:
            reason = error.message
            log.info(
                "%s did not convert to %s. %s %s", request.model, request.format, reason, error.detail or ""
            )
            self._conversions.labels(request.format, "failed").inc()
            self._patiently(lambda: self._registry.fail_conversion(request, reason))
        else:
            log.info("Converted %s to %s.", request.model, request.format)
            self._conversions.labels(request.format, "finished").inc()

    def _patiently(self, call: Callable[[], Result]) -> Result:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self._stop.is_set():
            try:
                result = call()
            except UnreachableError as error:
                if time.monotonic() > deadline:
                    raise
                self._complain(error)
                self._stop.wait(_RETRY_SECONDS)
            else:
                self._complaint = None
                return result
        raise Stopping

    def _complain(self, error: LeveretError) -> None:
        if error.message != self._complaint:
            log.warning("Waiting for the registry. %s", error.message)
        self._complaint = error.message


def serve_converter(config: Path, metrics_host: str, metrics_port: int | None) -> None:
    """Work until SIGINT or SIGTERM."""
    converter = Converter(load_settings(config))
    log_as("converter")
    if metrics_port is not None:
        try:
            start_http_server(metrics_port, metrics_host, converter.metrics)
        except OSError as error:
            raise InputError("port_taken", f"--metrics-port {metrics_port}: {error.strerror}.") from None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), converter:
        log.info("The converter has started.")
        while True:
            time.sleep(1)
