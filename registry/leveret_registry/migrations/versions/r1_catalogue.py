"""The first schema."""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def _key(name: str, kind: Any = sa.String, *more: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, *more, primary_key=True, autoincrement=name == "position")


def _required(name: str, kind: Any = sa.String, *more: Any, **options: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, *more, nullable=False, **options)


def _of_a_version() -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(["name", "number"], ["versions.name", "versions.number"])


def upgrade() -> None:
    op.create_table(
        "jobs",
        _key("position", sa.Integer),
        _required("id", unique=True),
        _required("state", index=True),
        _required("facts", sa.Text),
        sa.Column("parent", sa.String, index=True),
        _required("summary", sa.Text),
        sa.Column("card", sa.Text),
        sa.Column("model", sa.String),
    )
    op.create_table("viewers", _key("party"), _key("job", sa.String, sa.ForeignKey("jobs.id")))
    op.create_table(
        "events",
        _key("job"),
        _key("lead"),
        _key("party"),
        _required("serial", sa.BigInteger),
        _required("state"),
        _required("body", sa.Text),
        _required("received_at", sa.Double),
    )
    op.create_table(
        "blobs", _key("sha256"), _required("size", sa.BigInteger), _required("erasing_until", sa.Double)
    )
    op.create_table("holds", _key("id"), _required("sha256"), _required("until", sa.Double))
    op.create_table(
        "parts",
        _key("job", sa.String, sa.ForeignKey("jobs.id")),
        _key("party"),
        _required("sha256", sa.String, sa.ForeignKey("blobs.sha256"), index=True),
    )
    op.create_table(
        "outputs",
        _key("job", sa.String, sa.ForeignKey("jobs.id")),
        _required("sha256", sa.String, sa.ForeignKey("blobs.sha256")),
        _required("stored_at", sa.Double),
    )
    op.create_table("models", _key("name"), _required("owner"), _required("last_number", sa.Integer))
    op.create_table(
        "versions",
        _key("name", sa.String, sa.ForeignKey("models.name")),
        _key("number", sa.Integer),
        _required("job", sa.String, sa.ForeignKey("jobs.id"), unique=True),
        _required("algorithm"),
        _required("description", sa.JSON),
        _required("tags", sa.JSON),
        _required("created_at", sa.Double),
    )
    op.create_table("aliases", _key("name"), _key("alias"), _required("number", sa.Integer), _of_a_version())
    op.create_table(
        "alias_moves",
        _key("position", sa.Integer),
        _required("name", sa.String, sa.ForeignKey("models.name"), index=True),
        _required("alias"),
        sa.Column("previous", sa.Integer),
        sa.Column("number", sa.Integer),
        _required("moved_by"),
        _required("at", sa.Double),
    )
    op.create_table("formats", _key("name"), _required("body", sa.Text))
    op.create_table(
        "conversions",
        _key("name"),
        _key("number", sa.Integer),
        _key("format"),
        _required("filename"),
        _required("state"),
        _required("due_at", sa.Double),
        _required("starts", sa.Integer),
        sa.Column("reason", sa.JSON),
        sa.Column("sha256", sa.String, sa.ForeignKey("blobs.sha256"), index=True),
        sa.Column("manifest_sha256", sa.String, sa.ForeignKey("blobs.sha256"), index=True),
        sa.Column("finished_at", sa.Double),
        _of_a_version(),
    )
