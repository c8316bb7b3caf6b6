"""What the routes share: who calls, names in paths, paging, and files in and out."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any

import sqlalchemy as sa
from fastapi import Depends, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPBearer
from pydantic import ConfigDict

from leveret_core.jobs.names import Name
from leveret_core.plain import Settings
from leveret_registry.blobs import Spool
from leveret_registry.paging import Page
from leveret_registry.problems import Problem
from leveret_registry.registry import Registry
from leveret_registry.results import MOST_REMINDED
from leveret_registry.search import Search

CHECKSUM = "X-Checksum-SHA256"

_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
TAKES_A_FILE: dict[str, Any] = {"requestBody": {"required": True, "content": _BYTES}}
GIVES_A_FILE: dict[int | str, dict[str, Any]] = {200: {"description": "The file.", "content": _BYTES}}


class Body(Settings):
    """A request's JSON. FastAPI draws a warning from pydantic for a model that is built on first use."""

    model_config = ConfigDict(defer_build=False)


class Call:
    """The registry, and the principal whose token the gate has accepted."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.registry: Registry = request.state.registry
        self.principal: str = request.state.principal
        self.reading = self.registry.database.reading
        self.writing = self.registry.database.writing

    async def check(self, allowed: Callable[[sa.Connection, str, str], object], job: str) -> None:
        """Refuse an upload before its body is read."""

        def look() -> None:
            with self.reading() as connection:
                allowed(connection, job, self.principal)

        await run_in_threadpool(look)

    async def store_body(self, keep: Callable[[sa.Connection, str], None]) -> None:
        """Store the request's body, and have `keep` refer to its SHA-256."""

        def store() -> None:
            self.registry.records.compare()
            with self.registry.blobs.storing(spool) as connection:
                keep(connection, spool.sha256)

        self.request.state.body_limit = self.registry.settings.max_upload_bytes
        spool = Spool()
        with spool.file:
            async for chunk in self.request.stream():
                spool.write(chunk)
            if spool.size == 0:
                raise Problem(422, "empty_upload", "The upload is empty. Send the file as the body.")
            if self.request.headers.get(CHECKSUM, spool.sha256).lower() != spool.sha256:
                raise Problem(
                    422, "bad_checksum", f"The upload does not match its {CHECKSUM}. Send it again."
                )
            await run_in_threadpool(store)

    def file(self, sha256: str, filename: str, headers: dict[str, str] | None = None) -> Response:
        spool = self.registry.blobs.fetch(sha256)
        described = {
            CHECKSUM: sha256,
            "Content-Length": str(spool.size),
            "Content-Disposition": f'attachment; filename="{filename}"',
            **(headers or {}),
        }
        return StreamingResponse(spool.drain(), headers=described, media_type="application/octet-stream")


class _Bearer(HTTPBearer):
    """Puts the token into the OpenAPI document. The gate has checked it already."""

    async def __call__(self, request: Request) -> Any:  # type: ignore[override]
        return Call(request)


async def _page(
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
    cursor: Annotated[str | None, Query(description="The `next` of the page before.")] = None,
) -> Page:
    return Page(limit, cursor)


async def _search(
    q: Annotated[str, Query(max_length=200, pattern=r"^[^\x00]*$", description="Part of a name.")] = "",
    party: Annotated[Name | None, Query(description="It takes part in the job, or submitted it.")] = None,
    algorithm: Name | None = None,
) -> Search:
    return Search(q, party, algorithm)


Caller = Annotated[Call, Depends(_Bearer(scheme_name="token"))]
After = Annotated[
    int, Query(ge=0, le=MOST_REMINDED, description="The caller's highest number under the name so far.")
]
Paged = Annotated[Page, Depends(_page)]
Searched = Annotated[Search, Depends(_search)]
