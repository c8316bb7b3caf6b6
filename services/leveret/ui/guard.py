"""What every request passes through. Any user of this machine, and any site in the browser, can send one.

Other users lack the token. So do other sites, and since it is no cookie the browser never adds it for them.
A site that has its own name resolve to this machine is known by its `Host`, and any other by its `Origin`.
"""

from __future__ import annotations

import logging
import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from leveret_core.errors import LeveretError, RefusedError, UnreachableError
from leveret_registry.api.gate import HEADERS, problem_response
from leveret_registry.problems import Problem, forbidden

log = logging.getLogger(__name__)

_POLICY = "Content-Security-Policy"
_HEADERS = HEADERS | {
    _POLICY: f"{HEADERS[_POLICY]}; frame-src 'self'",
    "Cross-Origin-Resource-Policy": "same-origin",
}
# Any port, since the near end of a tunnel may have another.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = False

        async def answer(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started, headers = True, MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            self._check(scope["path"], Headers(scope=scope))
            await self._app(scope, receive, answer)
        except ClientDisconnect:
            return
        except Exception as error:
            if not started:
                await problem_response(problem_of(error))(scope, receive, answer)

    def _check(self, path: str, headers: Headers) -> None:
        host = headers.get("Host", "")
        if not _LOOPBACK.fullmatch(host) or headers.get("Origin") not in (None, f"http://{host}"):
            raise forbidden("These pages answer only at 127.0.0.1, and to no other site.")
        if path.startswith(("/v1/", "/local/")):
            scheme, _, token = headers.get("Authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(token.strip().encode(), self._token):
                message = "This is not the token of this run. Open the link that `leveret ui` printed last."
                raise Problem(401, "bad_token", message)


def problem_of(error: Exception) -> Problem:
    """With the error's `detail`, since the reader is the party that raised it."""
    if isinstance(error, Problem):
        return error
    if isinstance(error, LeveretError):
        status = (
            503 if isinstance(error, UnreachableError) else 403 if isinstance(error, RefusedError) else 422
        )
        return Problem(status, error.code, "\n".join(filter(None, (error.message, error.detail))))
    log.error("A request failed.", exc_info=error)
    return Problem(500, "internal_error", "`leveret ui` failed at this request. Its terminal has the place.")
