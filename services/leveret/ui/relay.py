"""Passing the registry's routes on. The registry decides what is allowed, as for any other caller.

It is not trusted with this origin, where a script of its own could open sealed results. So the pages come
from this machine's package, and none of its answers is passed on as a type that a browser would run.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated
from urllib.parse import quote

import httpx
from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import StreamingResponse

from leveret.client.registry import RegistryClient
from leveret.ui.desk import AtDesk
from leveret_core import limits
from leveret_core.jobs.names import Name
from leveret_registry.api.common import CHECKSUM
from leveret_registry.problems import Problem

router = APIRouter()

_METHODS = ["GET", "PUT", "PATCH", "DELETE"]
_INERT = ("application/json", "application/problem+json", "text/plain")
_PASSED = (CHECKSUM, "Content-Disposition", "Link", "Retry-After", "X-Leveret-Format", "X-Leveret-Model")


async def _content(request: Request) -> bytes:
    content = b""
    async for chunk in request.stream():
        if len(content := content + chunk) > limits.JOB_BYTES:
            raise Problem(413, "too_large", f"The body is over the limit of {limits.JOB_BYTES:,} bytes.")
    return content


_Content = Annotated[bytes, Depends(_content)]


@router.get("/healthz")
@router.get("/readyz")
@router.get("/metrics")
@router.get("/openapi.json")
@router.api_route("/v1/{rest:path}", methods=_METHODS)
def as_the_user(desk: AtDesk, request: Request, content: _Content) -> Response:
    """As the site's party, or embedded as the operator."""
    return _relayed(desk.space.registry, request, request.scope["path"], content)


@router.api_route("/local/as/{party}/v1/{rest:path}", methods=_METHODS)
def as_a_party(desk: AtDesk, request: Request, content: _Content, party: Name, rest: str) -> Response:
    """Embedded, the user speaks for every party, and acts as a model's owner as the commands do."""
    return _relayed(desk.registry_as(party), request, f"/v1/{rest}", content)


def _relayed(registry: RegistryClient, request: Request, path: str, content: bytes) -> Response:
    answer = registry.relay(request.method, quote(path), request.url.query, content)
    headers = {name: answer.headers[name] for name in _PASSED if name in answer.headers}
    stated = answer.headers.get("Content-Type", "").partition(";")[0]
    kind = stated if stated in _INERT else "application/octet-stream"
    return StreamingResponse(_body(answer), answer.status_code, headers, kind)


def _body(answer: httpx.Response) -> Iterator[bytes]:
    try:
        yield from answer.iter_bytes()
    finally:
        answer.close()
