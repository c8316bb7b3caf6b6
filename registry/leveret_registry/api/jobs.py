"""Routes for jobs, and for what their parties store."""

from __future__ import annotations

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.concurrency import run_in_threadpool
from pydantic_core import to_json

from leveret_core.jobs.events import State
from leveret_core.jobs.manifest import ModelCard
from leveret_core.jobs.names import Name
from leveret_registry import jobs, results, search
from leveret_registry.api.common import GIVES_A_FILE, TAKES_A_FILE, After, Caller, Paged, Searched

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])


@router.get("")
def list_jobs(
    call: Caller,
    page: Paged,
    wanted: Searched,
    state: State | None = None,
    kind: Name | None = None,
    history: bool = True,
) -> dict[str, Any]:
    """The summaries of the caller's jobs, newest first."""
    with call.reading() as connection:
        return search.find_jobs(connection, call.principal, wanted, state, kind, history, page)


@router.get("/{id}")
def get_job(call: Caller, id: Name, history_from: Annotated[int, Query(ge=0, lt=1 << 31)] = 0) -> Response:
    """A job's summary, less the first `history_from` entries of its history.

    It is 404 until the job's lead has reported it.
    """
    with call.reading() as connection:
        found = jobs.with_history(connection, jobs.summary(connection, id, call.principal), history_from)
    return Response(to_json(found), media_type="application/json")


@router.put("/{id}/part", status_code=204, openapi_extra=TAKES_A_FILE)
async def put_part(call: Caller, id: Name) -> None:
    """Store the caller's sealed part of a vertical model, or the lead's bundle of a horizontal one."""
    await call.check(results.check_part, id)
    await call.store_body(lambda connection, sha256: results.add_part(connection, id, call.principal, sha256))
    await run_in_threadpool(call.registry.record_version, id)


@router.put("/{id}/card", status_code=204)
def put_card(call: Caller, id: Name, card: ModelCard, after: After = 0, last: bool = False) -> None:
    """Store the model's card. The version is numbered once the card and all its parts are there.

    With `last`, the card is refused unless they are, so that no later part makes a version by itself.
    """
    results.check_card(card)
    call.registry.records.compare()
    with call.writing() as connection:
        results.add_card(connection, id, call.principal, card, after)
        if last:
            results.require_version(connection, id)
    call.registry.record_version(id)


@router.put("/{id}/output", status_code=204, openapi_extra=TAKES_A_FILE)
async def put_output(call: Caller, id: Name) -> None:
    """Store a job's output, sealed for its submitter. Unless it is a profile, it is kept a day at most."""
    await call.check(results.check_output, id)
    await call.store_body(
        lambda connection, sha256: results.add_output(connection, id, call.principal, sha256)
    )


@router.get("/{id}/output", response_class=Response, responses=GIVES_A_FILE)
def get_output(call: Caller, id: Name) -> Response:
    """The sealed output, for the job's submitter. A profile is for its lead."""
    with call.reading() as connection:
        sha256 = results.output(connection, id, call.principal)
    return call.file(sha256, f"{id}.sealed")


@router.delete("/{id}/output", status_code=204)
def delete_output(call: Caller, id: Name) -> None:
    """Erase the output, once its submitter has it."""
    with call.writing() as connection:
        results.drop_output(connection, id, call.principal)
    call.registry.collect()
