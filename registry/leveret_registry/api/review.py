"""Routes for choosing among a model's versions, and for looking back at what was done."""

from __future__ import annotations

import json
import zipfile
from typing import Any

from fastapi import APIRouter

from leveret_core.algorithms import is_sealed
from leveret_core.jobs.names import Name
from leveret_registry import catalogue, changes
from leveret_registry.api.common import Caller, Paged
from leveret_registry.problems import Problem, forbidden
from leveret_registry.standings import standings

router = APIRouter(prefix="/v1/models/{name}", tags=["models"])

_MANIFEST = "manifest.json"


@router.get("/changes")
def list_changes(call: Caller, name: Name, page: Paged) -> dict[str, Any]:
    """Who moved an alias, described, tagged or deleted, newest first."""
    with call.reading() as connection:
        return changes.listing(connection, name, call.principal, page)


@router.get("/standings")
def get_standings(call: Caller, name: Name) -> dict[str, Any]:
    """The sets of versions that were validated on the same rows, each with its best."""
    with call.reading() as connection:
        catalogue.find(connection, name, catalogue.LATEST, call.principal)
        return {"sets": standings(connection, name, call.principal)}


@router.get("/versions/{v}/evaluation")
def get_evaluation(call: Caller, name: Name, v: Name) -> dict[str, Any]:
    """The evaluation that training kept in a horizontal model, and the `split` that it is of."""
    with call.reading() as connection:
        row = catalogue.find(connection, name, v, call.principal)
        if is_sealed(row.algorithm):
            raise forbidden(f"{name}/{row.number} is sealed, and the registry cannot read its evaluation.")
        sha256, _ = catalogue.part(connection, row, call.principal)
    with call.registry.blobs.fetch(sha256).file as file:
        try:
            with zipfile.ZipFile(file) as bundle:
                if bundle.getinfo(_MANIFEST).compress_type != zipfile.ZIP_STORED:
                    raise ValueError("A compressed entry could be of any size.")
                kept = json.loads(bundle.read(_MANIFEST)).get("reference") or {}
            return {key: kept.get(key) for key in ("split", "evaluation")}
        except (zipfile.BadZipFile, AttributeError, KeyError, ValueError):
            message = f"What is stored as {name}/{row.number} is no model bundle. Train it again."
            raise Problem(422, "bad_model", message) from None
