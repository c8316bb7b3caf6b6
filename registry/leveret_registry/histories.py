"""The histories of jobs whose leads have not reported their end, a row for each entry."""

from __future__ import annotations

import json

import sqlalchemy as sa
from pydantic_core import to_json

from leveret_core.jobs.history import History, HistoryChange
from leveret_registry.tables import histories


def record(connection: sa.Connection, job: str, change: HistoryChange | None) -> None:
    """An event with no change holds its whole history. A change that follows a lost one is left out.

    The lead then learns from `length` where to go on.
    """
    change = change or HistoryChange(kept=0, entries=[])
    if change.kept > length(connection, job):
        return
    connection.execute(histories.delete().where(histories.c.job == job, histories.c.position >= change.kept))
    rows = [
        {"job": job, "position": position, "entry": to_json(entry, inf_nan_mode="null").decode()}
        for position, entry in enumerate(change.entries, change.kept)
    ]
    if rows:
        connection.execute(histories.insert(), rows)


def length(connection: sa.Connection, job: str) -> int:
    last = connection.scalar(sa.select(sa.func.max(histories.c.position)).filter_by(job=job))
    return 0 if last is None else int(last) + 1


def read(connection: sa.Connection, job: str, start: int = 0) -> History:
    query = sa.select(histories.c.entry).where(histories.c.job == job, histories.c.position >= start)
    return [json.loads(entry) for entry in connection.scalars(query.order_by(histories.c.position))]
