"""The privacy statement of a stored version. It is made when read, so old versions get today's words."""

from __future__ import annotations

import json
from typing import Any

import sqlalchemy as sa

from leveret_core.algorithms import algorithm_named
from leveret_core.jobs.manifest import Privacy
from leveret_core.jobs.statement import Statement, Terms, statement_of
from leveret_registry.tables import jobs, versions


def statement(row: Any) -> Statement:
    """`row` has a version's `algorithm`, and its job's `card` and `facts`."""
    terms = Terms(Privacy.model_validate(json.loads(row.card)["privacy"]), json.loads(row.facts)["parties"])
    return statement_of(algorithm_named(row.algorithm), terms)


def verdicts(row: Any) -> list[dict[str, Any]]:
    return [one.model_dump() for one in statement(row).verdicts]


def verdicts_on(connection: sa.Connection, job: str) -> list[dict[str, Any]]:
    """Those of the version that a job made, if that is still there."""
    query = sa.select(versions.c.algorithm, jobs.c.card, jobs.c.facts).select_from(versions.join(jobs))
    row = connection.execute(query.where(jobs.c.id == job)).first()
    return verdicts(row) if row else []
