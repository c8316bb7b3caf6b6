"""The socket and the thread of a scoring server."""

from __future__ import annotations

import contextlib
import socket
import ssl
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import uvicorn
from fastapi import FastAPI

from leveret_core.errors import InputError

_DRAIN_SECONDS = 5


class Port:
    """Taken before the model is loaded, so that a wrong address or certificate is known at once."""

    def __init__(
        self, host: str, port: int, tls_cert: Path | None = None, tls_key: Path | None = None
    ) -> None:
        if (tls_cert is None) != (tls_key is None):
            raise InputError("bad_option", "Give --tls-cert and --tls-key together.")
        try:
            if tls_cert:
                ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(tls_cert, tls_key, password="")
        except OSError:
            message = "--tls-cert and --tls-key cannot be read as a PEM certificate and its unencrypted key."
            raise InputError("bad_option", message) from None
        self._tls_cert, self._tls_key = tls_cert, tls_key
        ipv6 = ":" in host
        try:
            self._socket = socket.create_server(
                (host, port), family=socket.AF_INET6 if ipv6 else socket.AF_INET
            )
        except OSError as error:
            cause = (error.strerror or str(error)).partition(" (")[0]
            message = f"The server cannot listen at {host}:{port}: {cause}. Choose another --port or --host."
            raise InputError("cannot_listen", message) from None
        # Without this, the body of each answer waits for the caller to acknowledge its head.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.address, number = self._socket.getsockname()[:2]
        self.url = f"{'https' if tls_cert else 'http'}://{f'[{host}]' if ipv6 else host}:{number}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    @contextlib.contextmanager
    def serving(self, app: FastAPI) -> Iterator[None]:
        """On leaving, requests in hand get a few seconds to finish."""
        config = uvicorn.Config(
            app,
            ssl_certfile=self._tls_cert,
            ssl_keyfile=self._tls_key,
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            lifespan="off",
            ws="none",
            timeout_keep_alive=75,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
        config.load()
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([self._socket],), name="http", daemon=True)
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join(_DRAIN_SECONDS + 1)
