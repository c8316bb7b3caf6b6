"""Reading models and versions. Whoever may not see a job is told that its version does not exist."""

from __future__ import annotations

import json
from typing import Any

import sqlalchemy as sa

from leveret_core.algorithms import algorithm_named, is_sealed
from leveret_core.errors import suggestion
from leveret_core.jobs.conversions import default_format
from leveret_core.jobs.manifest import Privacy
from leveret_core.jobs.statement import Terms
from leveret_registry import changes, conversions, privacy
from leveret_registry.jobs import visible
from leveret_registry.paging import Page, is_number
from leveret_registry.problems import Problem, forbidden
from leveret_registry.tables import aliases, blobs, jobs, models, parts, versions

LATEST = "latest"


def find(connection: sa.Connection, name: str, wanted: str, principal: str) -> Any:
    """The row of a version, by its number, an alias or `latest`."""
    query = _versions(name, principal)
    if is_number(wanted):
        query = query.where(versions.c.number == int(wanted))
    elif wanted != LATEST:
        number = sa.select(aliases.c.number).filter_by(name=name, alias=wanted).scalar_subquery()
        query = query.where(versions.c.number == number)
    if row := connection.execute(query.order_by(versions.c.number.desc()).limit(1)).first():
        return row
    if is_number(wanted):
        changes.refuse_deleted(connection, name, int(wanted), principal)
    if wanted == LATEST:
        names = sa.select(versions.c.name).where(visible(versions.c.job, principal)).distinct().limit(1000)
        hint = suggestion(name, connection.scalars(names))
        raise Problem(404, "unknown_model", f"There is no model '{name}' that {principal} may see.{hint}")
    newest = find(connection, name, LATEST, principal).number
    hint = suggestion(wanted, [LATEST, *_aliases(connection, name, principal)])
    what = f"version {wanted}" if is_number(wanted) else f"alias '{wanted}'"
    raise Problem(404, "unknown_version", f"'{name}' has no {what}. Its newest version is {newest}.{hint}")


def part(connection: sa.Connection, row: Any, principal: str) -> tuple[str, str]:
    """The SHA-256 and file name of a horizontal model's bundle, or of the caller's own vertical part."""
    query = sa.select(parts.c.sha256).filter_by(job=row.job)
    if not is_sealed(row.algorithm):
        return connection.execute(query).scalar_one(), f"{row.name}-{row.number}.zip"
    if sha256 := connection.scalar(query.filter_by(party=principal)):
        return sha256, f"{row.name}-{row.number}.{principal}.sealed"
    raise forbidden(
        f"{row.name}/{row.number} is vertical. Each part is for its owner only, and {principal} has none."
    )


def model(connection: sa.Connection, name: str, principal: str) -> dict[str, Any]:
    newest = find(connection, name, LATEST, principal)
    count = sa.select(sa.func.count()).where(versions.c.name == name, visible(versions.c.job, principal))
    named = _aliases(connection, name, principal)
    return {
        "name": name,
        "owner": newest.owner,
        "algorithm": newest.algorithm,
        "version_count": connection.scalar(count),
        "aliases": named,
        "latest": _brief(newest, named),
    }


def list_versions(connection: sa.Connection, name: str, principal: str, page: Page) -> dict[str, Any]:
    find(connection, name, LATEST, principal)
    named = _aliases(connection, name, principal)
    return page.of(connection, _versions(name, principal), versions.c.number, lambda row: _brief(row, named))


def version(connection: sa.Connection, row: Any, principal: str) -> dict[str, Any]:
    """All that is known of a version."""
    summary = json.loads(connection.execute(sa.select(jobs.c.summary).filter_by(id=row.job)).scalar_one())
    facts = json.loads(row.facts)
    brief = _brief(row, _aliases(connection, row.name, principal))
    algorithm = algorithm_named(row.algorithm)
    statement = privacy.statement(row)
    stored = sa.select(parts.c.party, parts.c.sha256, blobs.c.size).join(blobs).where(parts.c.job == row.job)
    children = (
        sa.select(jobs.c.model)
        .join(versions)
        .where(jobs.c.parent == brief["model"], visible(jobs.c.id, principal))
        .order_by(jobs.c.position)
    )
    return {
        **brief,
        "document": facts["document"],
        "parties": facts["parties"],
        "parts": [part._asdict() for part in connection.execute(stored.order_by(parts.c.party))],
        "formats": conversions.possible(conversions.announced(connection), row.algorithm),
        "default_format": default_format(row.algorithm),
        "sealed": algorithm.sealed,
        "learned": statement.by_role(),
        "statement": statement.model_dump(),
        "lineage": {
            "job": row.job,
            "submitter": facts["submitter"],
            "parent": facts["parent"],
            "children": list(connection.scalars(children)),
            "datasets": {party: view["datasets"] for party, view in summary["parties"].items()},
            "conversions": conversions.finished(connection, row),
            **{key: summary[key] for key in ("participation", "uncounted") if key in summary},
        },
    }


def _versions(name: str, principal: str) -> Any:
    return (
        sa.select(versions, models.c.owner, jobs.c.card, jobs.c.parent, jobs.c.facts)
        .select_from(versions.join(models).join(jobs))
        .where(versions.c.name == name, visible(versions.c.job, principal))
    )


def _aliases(connection: sa.Connection, name: str, principal: str) -> dict[str, int]:
    query = sa.select(aliases.c.alias, aliases.c.number).join(versions).order_by(aliases.c.alias)
    rows = connection.execute(query.where(aliases.c.name == name, visible(versions.c.job, principal)))
    return {row.alias: row.number for row in rows}


def _brief(row: Any, named: dict[str, int]) -> dict[str, Any]:
    card = json.loads(row.card)
    return {
        "model": f"{row.name}/{row.number}",
        "name": row.name,
        "version": row.number,
        "owner": row.owner,
        "algorithm": row.algorithm,
        "job": row.job,
        "parent": row.parent,
        "created_at": row.created_at,
        "description": row.description,
        "tags": row.tags,
        "aliases": [alias for alias, number in named.items() if number == row.number],
        **{key: card[key] for key in ("task", "rows", "metrics", "privacy", "warnings")},
        "verdicts": privacy.verdicts(row),
    }


def _terms(row: Any) -> Terms:
    return Terms(Privacy.model_validate(json.loads(row.card)["privacy"]), json.loads(row.facts)["parties"])
