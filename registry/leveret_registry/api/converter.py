"""Routes for converters. A converter reads a bundle only while a file of it is wanted."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Response
from pydantic import Field

from leveret_core.jobs.conversions import Announcement, ConversionRequest, FormatName
from leveret_core.jobs.names import Name
from leveret_registry import conversions
from leveret_registry.access import CONVERTER
from leveret_registry.api.common import GIVES_A_FILE, TAKES_A_FILE, Body, Caller
from leveret_registry.problems import Problem, forbidden


async def _only_converters(call: Caller) -> None:
    if call.principal != CONVERTER:
        raise forbidden("Only a converter may do this.")


async def _request(
    name: Name, number: Annotated[int, Path(ge=1, lt=10**9)], format: FormatName
) -> ConversionRequest:
    return ConversionRequest(name=name, number=number, format=format)


class Reason(Body):
    reason: str = Field(max_length=4000)


router = APIRouter(prefix="/v1/converter", tags=["converter"], dependencies=[Depends(_only_converters)])

_FILE = "/{name}/{number}/{format}"
_Wanted = Annotated[ConversionRequest, Depends(_request)]


@router.put("/formats", status_code=204)
def announce_formats(call: Caller, announcement: Announcement) -> None:
    with call.writing() as connection:
        conversions.announce(connection, announcement)


@router.get(_FILE + "/bundle", response_class=Response, responses=GIVES_A_FILE)
def begin_conversion(call: Caller, request: _Wanted) -> Response:
    """The bundle to convert. It is 404 if the file is no longer wanted."""
    with call.reading() as connection:
        sha256 = conversions.bundle(connection, request)
    if sha256:
        # Fetched first, so that a store that is away does not count as a converter that gave up.
        try:
            response = call.file(sha256, "bundle.zip")
        except Problem as problem:
            if problem.code != "damaged_object":
                raise
            report_failure(call, request, Reason(reason=problem.message))
        else:
            with call.writing() as connection:
                if conversions.start(connection, request):
                    return response
    raise Problem(404, "not_wanted", "This file is not wanted: it is made already, or its version is gone.")


@router.put(_FILE + "/manifest", status_code=204, openapi_extra=TAKES_A_FILE)
async def put_manifest(call: Caller, request: _Wanted) -> None:
    """Store the manifest that is to lie beside the file. It goes before the file."""
    await call.store_body(lambda connection, sha256: conversions.add_manifest(connection, request, sha256))


@router.put(_FILE + "/file", status_code=204, openapi_extra=TAKES_A_FILE)
async def put_file(call: Caller, request: _Wanted) -> None:
    await call.store_body(lambda connection, sha256: conversions.finish(connection, request, sha256))
    call.registry.metrics.conversions.labels("finished").inc()


@router.put(_FILE + "/failure", status_code=204)
def report_failure(call: Caller, request: _Wanted, body: Reason) -> None:
    with call.writing() as connection:
        conversions.fail(connection, request, body.reason)
    call.registry.metrics.conversions.labels("failed").inc()
