"""The routes that use the site's keys. Each gives what the matching command would show this user."""

from __future__ import annotations

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Response
from fastapi.responses import FileResponse
from pydantic_core import to_json

from leveret.client.profiles import with_profile
from leveret.ui.checks import Kind, Wanted
from leveret.ui.desk import AtDesk
from leveret_core.jobs.names import Name
from leveret_core.jobs.profile import Profile
from leveret_registry.problems import Problem

router = APIRouter()

_VERSION = "/local/models/{name}/versions/{number}"
_REPORT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'self'"


async def _model(name: Name, number: Annotated[int, Path(ge=1, lt=10**9)]) -> str:
    return f"{name}/{number}"


_Model = Annotated[str, Depends(_model)]


@router.get("/local/parties")
def parties(desk: AtDesk) -> dict[str, Any]:
    return {"parties": list(desk.sites())}


@router.get("/local/datasets")
def datasets(desk: AtDesk) -> dict[str, Any]:
    """The names of each own party's datasets."""
    return {"datasets": {party: sorted(site.sources()) for party, site in desk.sites().items()}}


@router.get("/local/jobs/{id}")
def job(desk: AtDesk, id: Name) -> Response:
    """A job's `profile` if the user may read it, and the `notes` of the user's own parties."""
    found = with_profile(desk.space, desk.space.summary(id))
    profile = {key: found.get(key) for key in Profile.model_fields} if "columns" in found else None
    return _json({"profile": profile, "notes": found["notes"]})


@router.get(_VERSION + "/explanation")
def explanation(desk: AtDesk, model: _Model) -> Response:
    from leveret.client.explaining import explain

    return _json(explain(desk.space, model))


@router.get(_VERSION + "/evaluation")
def kept_evaluation(desk: AtDesk, model: _Model) -> Response:
    """The one that training kept, in a whole model or in the guest's part."""
    from leveret.client import models

    version = desk.space.registry.version(model)
    held = (
        models.parts(desk.space, version).values() if version["sealed"] else [models.whole(desk.space, model)]
    )
    references = [bundle.manifest.reference or {} for bundle in held]
    kept = next((one for one in references if one.get("evaluation")), {})
    return _json({key: kept.get(key) for key in ("split", "evaluation")})


@router.get(_VERSION + "/checks/{kind}")
def newest_check(desk: AtDesk, model: _Model, kind: Kind) -> Response:
    return _json(desk.checks.newest(model, kind))


@router.post(_VERSION + "/checks/{kind}", status_code=202)
def start_check(desk: AtDesk, model: _Model, kind: Kind, wanted: Wanted) -> dict[str, Any]:
    return desk.checks.start(model, kind, wanted)


@router.get("/reports/{key}")
def report(desk: AtDesk, key: Annotated[str, Path(pattern="^[0-9a-f]{64}$")]) -> Response:
    """A frame or a new tab can send no token, so the address is the secret: 256 random bits."""
    if not (file := desk.checks.report_file(key)).exists():
        raise Problem(404, "not_found", "There is no such report. Each lasts until `leveret ui` stops.")
    return FileResponse(file, headers={"Content-Security-Policy": _REPORT_POLICY})


def _json(value: object) -> Response:
    return Response(to_json(value, inf_nan_mode="null"), media_type="application/json")
