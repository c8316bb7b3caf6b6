"""The record of what owners have done to their models: who, what and when."""

from __future__ import annotations

import time
from typing import Any, Literal

import sqlalchemy as sa

from leveret_registry.jobs import visible
from leveret_registry.paging import Page
from leveret_registry.problems import Problem
from leveret_registry.tables import changes, jobs, models, versions

Kind = Literal["alias", "description", "tag", "deletion"]


def record(
    connection: sa.Connection, name: str, kind: Kind, principal: str, subject: str = "", **what: object
) -> None:
    """`subject` is the alias or the tag. It is written in the transaction that makes the change."""
    row = {"name": name, "kind": kind, "subject": subject, "made_by": principal, "at": time.time()}
    connection.execute(changes.insert().values(**row, **what))


def listing(connection: sa.Connection, name: str, principal: str, page: Page) -> dict[str, Any]:
    """It outlasts the model's last version."""
    if not connection.scalar(sa.select(_versions_ever(principal).where(jobs.c.name == name).exists())):
        raise Problem(404, "unknown_model", f"There is no model '{name}' that {principal} may see.")

    def view(row: Any) -> dict[str, Any]:
        old, new = (row.previous, row.number) if row.kind == "alias" else (row.old, row.new)
        what = {"kind": row.kind, "subject": row.subject or None, "from": old, "to": new}
        return {"id": row.position, **what, "version": row.number, "by": row.made_by, "at": row.at}

    return page.of(connection, _seen(connection, name, principal), changes.c.position, view)


def alias_moves(connection: sa.Connection, name: str, principal: str, page: Page) -> dict[str, Any]:
    def view(row: Any) -> dict[str, Any]:
        return {"alias": row.subject, "from": row.previous, "to": row.number, "by": row.made_by, "at": row.at}

    query = _seen(connection, name, principal).where(changes.c.kind == "alias")
    return page.of(connection, query, changes.c.position, view)


def last_moves(connection: sa.Connection, name: str, principal: str) -> dict[str, dict[str, Any]]:
    """Each alias's newest move."""
    moves = sa.select(sa.func.max(changes.c.position)).filter_by(name=name, kind="alias")
    newest = changes.c.position.in_(moves.group_by(changes.c.subject).correlate(None))
    listed = sa.exists().where(versions.c.name == name, versions.c.number == changes.c.previous)
    query = _seen(connection, name, principal).where(newest).add_columns(listed.label("listed"))
    return {
        row.subject: {
            "from": row.previous,
            "from_deleted": bool(row.previous and not row.listed),
            "by": row.made_by,
            "at": row.at,
        }
        for row in connection.execute(query)
    }


def refuse_deleted(connection: sa.Connection, name: str, number: int, principal: str) -> None:
    """For a version that is not listed: say so if it once was. The first release recorded no deletions."""
    model = f"{name}/{number}"
    job = connection.scalar(sa.select(jobs.c.id).where(jobs.c.model == model, visible(jobs.c.id, principal)))
    if job is None:
        return
    row = connection.execute(sa.select(changes).filter_by(name=name, number=number, kind="deletion")).first()
    how = f" by {row.made_by} on {time.strftime('%Y-%m-%d at %H:%M UTC', time.gmtime(row.at))}" if row else ""
    deleted = {"job": job, "by": row and row.made_by, "at": row and row.at}
    message = f"'{name}' has no version {number}: it was deleted{how}."
    raise Problem(404, "unknown_version", message, deleted=deleted)


def _versions_ever(principal: str) -> Any:
    """By job and not by version, so that deleted versions are among them."""
    return sa.select(jobs.c.model).where(jobs.c.model.is_not(None), visible(jobs.c.id, principal))


def _seen(connection: sa.Connection, name: str, principal: str) -> Any:
    """Others than the owner see what concerns their own versions."""
    query = sa.select(changes).filter_by(name=name)
    if principal == connection.scalar(sa.select(models.c.owner).filter_by(name=name)):
        return query
    ends = [changes.c.name + "/" + sa.cast(end, sa.String) for end in (changes.c.number, changes.c.previous)]
    return query.where(sa.or_(*(end.in_(_versions_ever(principal)) for end in ends)))
