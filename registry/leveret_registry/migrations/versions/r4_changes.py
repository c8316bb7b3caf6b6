"""The log of aliases becomes one of all that an owner changes, and jobs get the columns to search by."""

from __future__ import annotations

import json
import re

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"

_SEARCHED = ("name", "kind", "algorithm")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")


def upgrade() -> None:
    op.drop_index("ix_alias_moves_name", "alias_moves")
    op.rename_table("alias_moves", "changes")
    op.alter_column("changes", "alias", new_column_name="subject")
    op.alter_column("changes", "moved_by", new_column_name="made_by")
    op.add_column("changes", sa.Column("kind", sa.String, nullable=False, server_default="alias"))
    op.add_column("changes", sa.Column("old", sa.JSON))
    op.add_column("changes", sa.Column("new", sa.JSON))
    op.create_index("ix_changes_name", "changes", ["name"])

    for column in _SEARCHED:
        op.add_column("jobs", sa.Column(column, sa.String))
    op.create_index("ix_jobs_model", "jobs", ["model"])
    jobs, connection = sa.table("jobs", *map(sa.column, ("id", "facts", *_SEARCHED))), op.get_bind()
    for job, stored in connection.execute(sa.select(jobs.c.id, jobs.c.facts)).all():
        facts = json.loads(stored)
        found = {key: facts[key] if _NAME.fullmatch(facts.get(key) or "") else None for key in _SEARCHED}
        connection.execute(jobs.update().where(jobs.c.id == job).values(found))
