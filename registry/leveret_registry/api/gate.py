"""What every request passes through: the token, the limit on its body, headers, errors and counting."""

from __future__ import annotations

import asyncio
import logging
import time
from http import HTTPStatus

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from leveret_core import limits
from leveret_core.errors import LeveretError
from leveret_core.files import is_full
from leveret_registry.problems import Problem, disk_full
from leveret_registry.registry import Registry

log = logging.getLogger(__name__)

_SILENCE_SECONDS = 120
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_ADVICE = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def problem_response(problem: Problem) -> JSONResponse:
    """An error as RFC 9457 lays it out."""
    title = HTTPStatus(problem.status).phrase
    body = {"title": title, "status": problem.status, "code": problem.code, "detail": problem.message}
    return JSONResponse(
        {"type": "about:blank", **body, **problem.facts},
        problem.status,
        _ADVICE.get(problem.status),
        "application/problem+json",
    )


class Gate:
    def __init__(self, app: ASGIApp, registry: Registry) -> None:
        self._app, self._registry = app, registry

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status = time.monotonic(), 0

        async def answer(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        try:
            scope["state"] = {"registry": self._registry, "body_limit": limits.JOB_BYTES}
            if scope["path"].startswith("/v1/"):
                scope["state"]["principal"] = self._principal(scope)
                # `curl -d` calls its body a form. Only the routes that take JSON look at this header.
                MutableHeaders(scope=scope)["Content-Type"] = "application/json"
            await self._app(scope, receive if scope["method"] == "GET" else _limited(scope, receive), answer)
        except ClientDisconnect:
            return
        except Exception as error:
            problem = _as_problem(error)
            self._registry.complain(problem)
            if not status:
                await problem_response(problem)(scope, receive, answer)
        route = getattr(scope.get("route"), "path", "other")
        self._registry.metrics.requests.labels(route, status).inc()
        self._registry.metrics.seconds.labels(route).observe(time.monotonic() - began)

    def _principal(self, scope: Scope) -> str:
        scheme, _, token = Headers(scope=scope).get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise Problem(401, "bad_token", "Send a token, as the header 'Authorization: Bearer TOKEN'.")
        try:
            principal = self._registry.access.principal(token.strip())
        except LeveretError as error:
            log.error("Nobody has access. %s", error.message)
            message = "The registry cannot read its access file. Tell its operator."
            raise Problem(503, "bad_access_file", message) from None
        if principal is None:
            message = (
                "The registry does not know this token. If it was revoked, ask the operator for another."
            )
            raise Problem(401, "bad_token", message)
        return principal


def _limited(scope: Scope, receive: Receive) -> Receive:
    """Refuse a body by its stated length, or else as soon as it passes the limit that its route has set."""
    stated, seen = int(Headers(scope=scope).get("Content-Length", 0)), 0

    async def within_limit() -> Message:
        nonlocal seen
        limit = scope["state"]["body_limit"]
        if stated <= limit:
            try:
                message = await asyncio.wait_for(receive(), _SILENCE_SECONDS)
            except TimeoutError:
                raise HTTPException(408, f"The body stopped coming for {_SILENCE_SECONDS} s.") from None
            seen += len(message.get("body", b""))
            if seen <= limit:
                return message
        raise HTTPException(413, f"The body is over the registry's limit of {limit:,} bytes.")

    return within_limit


def _as_problem(error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    if is_full(error):
        return disk_full("temporary folder")
    if isinstance(error, UnicodeEncodeError):
        # JSON can spell half of a surrogate pair, which is no character.
        return Problem(422, "bad_request", "The request holds text that is not valid Unicode.")
    log.exception("A request failed.")
    return Problem(500, "internal_error", "The registry failed at this request. Its log has the place.")
