"""Running the registry: as a service, or on a thread of another program."""

from __future__ import annotations

import logging
import signal
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from urllib.parse import quote

import uvicorn

from leveret_core.errors import InputError, UnreachableError
from leveret_core.transport.bus import EVENTS
from leveret_core.transport.connect import Station
from leveret_registry import intake
from leveret_registry.api.app import build_app
from leveret_registry.problems import Problem
from leveret_registry.registry import Registry
from leveret_registry.settings import RegistrySettings

log = logging.getLogger(__name__)

DATABASE_WAIT_SECONDS = 600.0
_EVENTS_AHEAD = 32


@dataclass(frozen=True)
class Running:
    url: str
    """For `RegistryClient`. With `port: 0` it holds the port that the system chose."""
    registry: Registry


def serve(settings: RegistrySettings) -> None:
    """Run in the foreground until SIGTERM or SIGINT."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with running(settings):
            threading.Event().wait()
    except KeyboardInterrupt:
        log.info("Stopped.")


@contextmanager
def running(settings: RegistrySettings) -> Iterator[Running]:
    """A registry that answers HTTP. Only the database must be there first; `/readyz` tells of the rest."""
    with ExitStack() as stack:
        registry = Registry(settings)
        stack.callback(registry.database.close)
        server = _server(registry)
        _wait_for_database(registry)
        listener, url = _listen(settings)
        stack.enter_context(listener)

        handlers = {EVENTS: partial(intake.receive, registry)}
        registry.station = Station(settings.broker_url, settings.ca_file, dict(handlers), _EVENTS_AHEAD)
        stack.callback(registry.station.close)
        for work in (registry.keep_house, partial(server.run, [listener])):
            thread = threading.Thread(target=work, name="registry", daemon=True)
            thread.start()
            stack.callback(thread.join, 5)
        log.info("The registry listens at %s.", "its socket" if settings.socket else url)
        try:
            yield Running(url, registry)
        finally:
            registry.stopping.set()
            server.should_exit = True


def _wait_for_database(registry: Registry) -> None:
    deadline = time.monotonic() + DATABASE_WAIT_SECONDS
    said = None
    while True:
        try:
            return registry.database.upgrade()
        except Problem as problem:
            if time.monotonic() > deadline:
                raise UnreachableError(problem.code, problem.message) from None
            if problem.message != said:
                log.warning("Waiting up to %d s for the database. %s", DATABASE_WAIT_SECONDS, problem.message)
            said = problem.message
            time.sleep(0.25)


def _server(registry: Registry) -> uvicorn.Server:
    config = uvicorn.Config(
        build_app(registry),
        ssl_certfile=registry.settings.tls_cert,
        ssl_keyfile=registry.settings.tls_key,
        ssl_version=ssl.PROTOCOL_TLS_SERVER,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        lifespan="off",
        ws="none",
        timeout_keep_alive=30,
        timeout_graceful_shutdown=3,
    )
    try:
        config.load()
    except OSError:
        message = "tls_cert and tls_key cannot be read as a PEM certificate and its key."
        raise InputError("bad_settings", message) from None
    return uvicorn.Server(config)


def _listen(settings: RegistrySettings) -> tuple[socket.socket, str]:
    """Bound here, so that callers may connect at once and a port in use is an error of ours."""
    try:
        if settings.socket:
            if settings.socket.is_socket():
                settings.socket.unlink()
            listener = socket.create_server(str(settings.socket), family=socket.AF_UNIX)
            return listener, f"unix://{quote(str(settings.socket.absolute()))}"
        ipv6 = ":" in settings.host
        family = socket.AF_INET6 if ipv6 else socket.AF_INET
        listener = socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        where = "its socket" if settings.socket else f"{settings.host}:{settings.port}"
        cause = (error.strerror or str(error)).partition(" (")[0]
        raise InputError("cannot_listen", f"The registry cannot listen at {where}: {cause}.") from None
    # Connections inherit this. Without it, each answer's body waits for the client to acknowledge its head.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    host = f"[{settings.host}]" if ipv6 else settings.host
    return listener, f"{'https' if settings.tls_cert else 'http'}://{host}:{listener.getsockname()[1]}"
