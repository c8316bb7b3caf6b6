"""The whole HTTP application, with the routes that are about the registry itself."""

from __future__ import annotations

from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.exceptions import HTTPException

from leveret_core.algorithms import algorithms
from leveret_registry.api import converter, downloads, jobs, models, review
from leveret_registry.api.common import Caller
from leveret_registry.api.gate import Gate, problem_response
from leveret_registry.jobs import unfinished
from leveret_registry.problems import Problem
from leveret_registry.registry import Registry
from leveret_registry.results import last_numbers

PAGES = Path(__file__).parent.parent / "pages"
_CODES = {404: "not_found", 405: "method_not_allowed", 413: "too_large"}
_PROBLEM: dict[int | str, dict[str, Any]] = {
    "default": {
        "description": "An error, with `code` and `detail`.",
        "content": {"application/problem+json": {}},
    }
}

router = APIRouter(tags=["registry"])


def build_app(registry: Registry) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from another host.
    app = FastAPI(
        title="Leveret registry",
        version=version("leveret"),
        docs_url=None,
        redoc_url=None,
        responses=_PROBLEM,
    )
    for routes in (router, jobs.router, models.router, review.router, downloads.router, converter.router):
        app.include_router(routes)
    app.mount("/pages", StaticFiles(directory=PAGES))
    app.add_exception_handler(HTTPException, as_problem)
    app.add_exception_handler(RequestValidationError, as_problem)
    app.add_middleware(Gate, registry=registry)
    return app


@router.get("/", include_in_schema=False)
def front_page() -> Response:
    return FileResponse(PAGES / "index.html")


@router.get("/healthz")
async def alive() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/readyz")
def ready(request: Request) -> dict[str, str]:
    """200 once the database, the store and the broker answer, and otherwise 503 with what is missing."""
    missing = {name: text for name, text in request.state.registry.complaints().items() if text}
    if missing:
        raise Problem(503, "not_ready", " ".join(missing.values()), waiting_for=list(missing))
    return {"status": "ready"}


@router.get("/metrics", response_class=Response)
def metrics(request: Request) -> Response:
    """Prometheus metrics."""
    registry: Registry = request.state.registry
    with suppress(Problem), registry.database.reading() as connection:
        registry.metrics.take_stock(connection)
    return Response(registry.metrics.render(registry.complaints()), media_type=CONTENT_TYPE_PLAIN_0_0_4)


@router.get("/v1/me")
async def who_am_i(call: Caller) -> dict[str, str]:
    """Whose token this is."""
    return {"principal": call.principal}


@router.get("/v1/me/standing")
def standing(call: Caller) -> dict[str, Any]:
    """The caller's unfinished jobs, and the last number of each of its names."""
    with call.reading() as connection:
        numbers = last_numbers(connection, call.principal)
        return {"unfinished": unfinished(connection, call.principal), "numbers": numbers}


@router.get("/v1/algorithms")
async def list_algorithms(_: Caller) -> dict[str, Any]:
    """The algorithms that this release knows."""
    fields = ("title", "roles", "vertical", "sealed", "exports")
    listed = {name: {key: getattr(each, key) for key in fields} for name, each in algorithms().items()}
    return {"algorithms": listed}


@router.get("/v1/members")
async def list_members(call: Caller) -> dict[str, Any]:
    """The members' public cards. Confirm a card's fingerprint with its owner before trusting it."""
    return {"members": [card.model_dump() for card in call.registry.access.cards().values()]}


async def as_problem(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        code = _CODES.get(error.status_code, "bad_request")
        response = problem_response(Problem(error.status_code, code, error.detail))
        response.headers.update(error.headers or {})
        return response
    assert isinstance(error, RequestValidationError)
    # What the caller sent is not repeated.
    faults = {
        ".".join(str(step)[:100] for step in fault["loc"][:2]): fault["msg"].removeprefix("Value error, ")
        for fault in reversed(error.errors()[:5])
    }
    listed = "; ".join(f"{place}: {text.rstrip('.')}" for place, text in faults.items())
    return problem_response(Problem(422, "bad_request", f"The request is not valid. {listed}."))
