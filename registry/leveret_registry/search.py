"""Finding jobs and models among many."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from leveret_registry import catalogue
from leveret_registry.jobs import visible, with_history
from leveret_registry.paging import Page
from leveret_registry.tables import aliases, jobs, versions, viewers

Order = Literal["name", "newest"]


@dataclass(frozen=True)
class Search:
    """`text` is part of a name, in any letter case. `party` takes part in the job, or submitted it."""

    text: str = ""
    party: str | None = None
    algorithm: str | None = None

    def jobs_seen_by(self, principal: str) -> list[sa.ColumnElement[bool]]:
        wanted = [visible(jobs.c.id, principal)]
        if self.party:
            wanted.append(sa.exists().where(viewers.c.job == jobs.c.id, viewers.c.party == self.party))
        if self.algorithm:
            wanted.append(jobs.c.algorithm == self.algorithm)
        return wanted

    def matches(self, *columns: sa.Column[str]) -> sa.ColumnElement[bool]:
        text = self.text.strip()
        return sa.or_(*(one.icontains(text, autoescape=True) for one in columns)) if text else sa.true()


def find_jobs(
    connection: sa.Connection,
    principal: str,
    search: Search,
    state: str | None,
    kind: str | None,
    history: bool,
    page: Page,
) -> dict[str, Any]:
    listed = sa.exists().where(versions.c.job == jobs.c.id).label("listed")
    query = sa.select(jobs.c.position, jobs.c.summary, jobs.c.model, listed).where(
        *search.jobs_seen_by(principal),
        search.matches(jobs.c.name, jobs.c.id, jobs.c.model),
        *(column == value for column, value in ((jobs.c.state, state), (jobs.c.kind, kind)) if value),
    )

    def view(row: Any) -> dict[str, Any]:
        if history:
            return with_history(connection, row.summary)
        found: dict[str, Any] = json.loads(row.summary)
        del found["history"]
        return found | {"model_deleted": bool(row.model and not row.listed)}

    return page.of(connection, query, jobs.c.position, view)


def find_models(
    connection: sa.Connection, principal: str, search: Search, aliased: bool | None, order: Order, page: Page
) -> dict[str, Any]:
    """A model is found if one of its versions is. `newest` goes by when their jobs began."""
    found = (
        sa.select(versions.c.name, sa.func.max(jobs.c.position).label("newest"))
        .select_from(versions.join(jobs))
        .where(*search.jobs_seen_by(principal), search.matches(versions.c.name))
        .group_by(versions.c.name)
        .subquery()
    )
    query = sa.select(found)
    if aliased is not None:
        named = sa.select(aliases.c.name).join(versions).where(visible(versions.c.job, principal))
        query = query.where(found.c.name.in_(named) if aliased else found.c.name.not_in(named))
    return page.of(
        connection, query, found.c[order], lambda row: catalogue.model(connection, row.name, principal)
    )
