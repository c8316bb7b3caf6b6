"""The catalogue's tables. A change here needs a migration, and a higher `database.REVISION`."""

from __future__ import annotations

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    Double,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    MetaData,
    String,
    Table,
    Text,
)

metadata = MetaData()

jobs = Table(
    "jobs",
    metadata,
    Column("position", Integer, primary_key=True),
    Column("id", String, nullable=False, unique=True),
    Column("state", String, nullable=False, index=True),
    Column("facts", Text, nullable=False),
    Column("parent", String, index=True),
    # Written with each event, so that a client that polls costs one lookup.
    Column("summary", Text, nullable=False),
    Column("card", Text),
    # Set once, and kept when the version is deleted, so that a job never registers twice.
    Column("model", String, index=True),
    # Copies of its facts, to search by.
    Column("name", String),
    Column("kind", String),
    Column("algorithm", String),
)

viewers = Table(
    "viewers",
    metadata,
    Column("party", String, primary_key=True),
    Column("job", String, ForeignKey("jobs.id"), primary_key=True),
)

# Each party's newest event. Until the job's lead has spoken, the job has no row and these wait here.
events = Table(
    "events",
    metadata,
    Column("job", String, primary_key=True),
    Column("lead", String, primary_key=True),
    Column("party", String, primary_key=True),
    Column("serial", BigInteger, nullable=False),
    Column("state", String, nullable=False),
    Column("body", Text, nullable=False),
    Column("received_at", Double, nullable=False),
    Index("ix_events_party_state", "party", "state"),
)

# The lead's history, until its last event brings the whole.
histories = Table(
    "histories",
    metadata,
    Column("job", String, ForeignKey("jobs.id"), primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("entry", Text, nullable=False),
)

blobs = Table(
    "blobs",
    metadata,
    Column("sha256", String, primary_key=True),
    Column("size", BigInteger, nullable=False),
    Column("erasing_until", Double, nullable=False),
)

holds = Table(
    "holds",
    metadata,
    Column("id", String, primary_key=True),
    Column("sha256", String, nullable=False),
    Column("until", Double, nullable=False),
)

parts = Table(
    "parts",
    metadata,
    Column("job", String, ForeignKey("jobs.id"), primary_key=True),
    Column("party", String, primary_key=True),
    Column("sha256", String, ForeignKey("blobs.sha256"), nullable=False, index=True),
)

outputs = Table(
    "outputs",
    metadata,
    Column("job", String, ForeignKey("jobs.id"), primary_key=True),
    Column("sha256", String, ForeignKey("blobs.sha256"), nullable=False),
    Column("stored_at", Double, nullable=False),
)

models = Table(
    "models",
    metadata,
    Column("name", String, primary_key=True),
    Column("owner", String, nullable=False),
    # Only ever grows, so the number of a deleted version is not given out again.
    Column("last_number", Integer, nullable=False),
)

# The numbers that were left out after each restore. A new name starts past them all.
skips = Table(
    "skips",
    metadata,
    Column("position", Integer, primary_key=True),
    Column("numbers", Integer, nullable=False),
    Column("at", Double, nullable=False),
)

versions = Table(
    "versions",
    metadata,
    Column("name", String, ForeignKey("models.name"), primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("job", String, ForeignKey("jobs.id"), nullable=False, unique=True),
    Column("algorithm", String, nullable=False),
    Column("description", JSON, nullable=False),
    Column("tags", JSON, nullable=False),
    Column("created_at", Double, nullable=False),
)

aliases = Table(
    "aliases",
    metadata,
    Column("name", String, primary_key=True),
    Column("alias", String, primary_key=True),
    Column("number", Integer, nullable=False),
    ForeignKeyConstraint(["name", "number"], ["versions.name", "versions.number"]),
)

# What owners have done. An alias moved from `previous` to `number`. Any other change is to the version
# `number`, from `old` to `new`.
changes = Table(
    "changes",
    metadata,
    Column("position", Integer, primary_key=True),
    Column("name", String, ForeignKey("models.name"), nullable=False, index=True),
    Column("kind", String, nullable=False, server_default="alias"),
    Column("subject", String, nullable=False),
    Column("previous", Integer),
    Column("number", Integer),
    Column("old", JSON),
    Column("new", JSON),
    Column("made_by", String, nullable=False),
    Column("at", Double, nullable=False),
)

formats = Table(
    "formats",
    metadata,
    Column("name", String, primary_key=True),
    Column("body", Text, nullable=False),
)

conversions = Table(
    "conversions",
    metadata,
    Column("name", String, primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("format", String, primary_key=True),
    Column("filename", String, nullable=False),
    Column("state", String, nullable=False),
    # When a download may ask the converters again.
    Column("due_at", Double, nullable=False),
    Column("starts", Integer, nullable=False),
    Column("reason", JSON),
    Column("sha256", String, ForeignKey("blobs.sha256"), index=True),
    Column("manifest_sha256", String, ForeignKey("blobs.sha256"), index=True),
    Column("finished_at", Double),
    ForeignKeyConstraint(["name", "number"], ["versions.name", "versions.number"]),
)
