"""Routes for models, their versions and their aliases."""

from __future__ import annotations

from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import Field, StrictInt

from leveret_core.jobs.names import RESERVED, Name
from leveret_registry import catalogue, changes, curation, results, search
from leveret_registry.api.common import After, Body, Caller, Paged, Searched
from leveret_registry.paging import Page
from leveret_registry.problems import forbidden

router = APIRouter(prefix="/v1/models", tags=["models"])

_Expected = Annotated[
    int | None,
    Query(ge=0, lt=10**9, description="Refuse with 409 unless the alias is at this version; 0 for at none."),
]


class AliasTarget(Body):
    version: Annotated[StrictInt, Field(ge=1, lt=10**9)] | Name


class Description(Body):
    description: str | None = Field(None, max_length=2000)
    tags: dict[Name, Annotated[str, Field(max_length=500)] | None] = Field(
        {}, description="Added to the version's tags. A value of null removes one."
    )


@router.get("")
def list_models(
    call: Caller, page: Paged, wanted: Searched, aliased: bool | None = None, order: search.Order = "name"
) -> dict[str, Any]:
    """The models of which the caller may see a version."""
    with call.reading() as connection:
        return search.find_models(connection, call.principal, wanted, aliased, order, page)


@router.get("/{name}")
def get_model(call: Caller, name: Name) -> dict[str, Any]:
    """A model with its aliases and its newest versions. `next` is the cursor for the older ones."""
    with call.reading() as connection:
        newest = catalogue.list_versions(connection, name, call.principal, Page())
        model = catalogue.model(connection, name, call.principal)
        moves = changes.last_moves(connection, name, call.principal)
        model["last_moves"] = {alias: moves[alias] for alias in model["aliases"] if alias in moves}
        return {**model, "versions": newest["items"], "next": newest["next"]}


@router.put("/{name}/claim", status_code=204)
def claim_name(call: Caller, name: Name, after: After = 0) -> None:
    """Take a name for the calling party, unless it belongs to another."""
    if call.principal in RESERVED:
        raise forbidden("Only a party can own a model.")
    call.registry.records.compare()
    with call.writing() as connection:
        results.remind(connection, name, call.principal, after)


@router.get("/{name}/versions")
def list_versions(call: Caller, name: Name, page: Paged) -> dict[str, Any]:
    """A model's versions, newest first."""
    with call.reading() as connection:
        return catalogue.list_versions(connection, name, call.principal, page)


@router.get("/{name}/versions/{v}")
def get_version(call: Caller, name: Name, v: Name) -> dict[str, Any]:
    """A version with its lineage and formats. `v` is a number, `latest` or an alias."""
    with call.reading() as connection:
        return catalogue.version(
            connection, catalogue.find(connection, name, v, call.principal), call.principal
        )


@router.patch("/{name}/versions/{v}")
def describe_version(call: Caller, name: Name, v: Name, body: Description) -> dict[str, Any]:
    """Change a version's description or tags."""
    with call.writing() as connection:
        row = catalogue.find(connection, name, v, call.principal)
        curation.describe(connection, row, call.principal, body.description, body.tags)
        return catalogue.version(
            connection, catalogue.find(connection, name, v, call.principal), call.principal
        )


@router.delete("/{name}/versions/{v}", status_code=204)
def delete_version(call: Caller, name: Name, v: Name) -> None:
    """Delete a version that has no alias, and erase its files. Its number is never used again."""
    with call.writing() as connection:
        curation.delete(connection, catalogue.find(connection, name, v, call.principal), call.principal)
    call.registry.collect()


@router.put("/{name}/aliases/{alias}")
def set_alias(
    call: Caller, name: Name, alias: Name, body: AliasTarget, expected: _Expected = None
) -> dict[str, Any]:
    """Point an alias at a version."""
    with call.writing() as connection:
        return curation.set_alias(connection, name, alias, str(body.version), call.principal, expected)


@router.delete("/{name}/aliases/{alias}", status_code=204)
def remove_alias(call: Caller, name: Name, alias: Name, expected: _Expected = None) -> None:
    with call.writing() as connection:
        curation.remove_alias(connection, name, alias, call.principal, expected)


@router.get("/{name}/alias-log")
def list_alias_moves(call: Caller, name: Name, page: Paged) -> dict[str, Any]:
    """Who moved which alias, newest first."""
    with call.reading() as connection:
        catalogue.find(connection, name, catalogue.LATEST, call.principal)
        return changes.alias_moves(connection, name, call.principal, page)
