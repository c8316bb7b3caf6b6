"""The store's own record of each version, which shows a database that is emptied or older than the store.

`versions/NAME/NUMBER.json` is written once the database has the version, and holds all that is needed to put
it back. `NUMBER.deleted` joins it when the version is deleted. Neither is ever erased.
"""

from __future__ import annotations

import io
import logging
import re
import threading
from typing import Literal, NamedTuple

import sqlalchemy as sa

from leveret_core.jobs.events import Event, Record
from leveret_core.jobs.manifest import ModelCard
from leveret_registry import histories
from leveret_registry.database import Database
from leveret_registry.problems import Problem
from leveret_registry.store import OBJECTS, Store
from leveret_registry.tables import blobs, events, jobs, models, parts, versions

log = logging.getLogger(__name__)

MISMATCH = "database_behind_store"

_FOLDER = "versions/"
_KEY = re.compile(_FOLDER + r"([^/]+)/([1-9][0-9]{0,8})\.(json|deleted)")


class Version(NamedTuple):
    name: str
    number: int

    def __str__(self) -> str:
        return f"{self.name}/{self.number}"


class VersionRecord(Record):
    version: Literal[1] = 1
    job: str
    lead: str
    events: dict[str, Event]
    card: ModelCard
    parts: dict[str, tuple[str, int]]
    """Each party's SHA-256 and size."""
    created_at: float


def record_key(version: Version) -> str:
    return f"{_FOLDER}{version}.json"


class Records:
    def __init__(self, database: Database, store: Store) -> None:
        self._database, self._store = database, store
        self._turn = threading.Lock()
        self._known: tuple[set[Version], set[Version]] | None = None

    def listed(self) -> tuple[set[Version], set[Version]]:
        """The versions that have a record, and those that are marked as deleted."""
        found: dict[str, set[Version]] = {"json": set(), "deleted": set()}
        for key in filter(None, map(_KEY.fullmatch, self._store.keys(_FOLDER))):
            found[key[3]].add(Version(key[1], int(key[2])))
        return found["json"], found["deleted"]

    def read(self, version: Version) -> VersionRecord | None:
        """None if it is damaged."""
        try:
            return VersionRecord.model_validate_json(b"".join(self._store.read(record_key(version))))
        except (FileNotFoundError, ValueError):
            return None

    def compare(self) -> None:
        """Raise unless the database knows what the store holds. Nothing is stored or numbered before that."""
        if self._known is not None:
            return
        # The store is read first, since it is written last.
        recorded, deleted = self.listed()
        had_objects = any(self._store.keys(OBJECTS))
        with self._database.reading() as connection:
            last = {row.name: row.last_number for row in connection.execute(sa.select(models))}
            counts_objects = connection.scalar(sa.select(sa.exists().select_from(blobs)))
            has_versions = connection.scalar(sa.select(sa.exists().select_from(versions)))
        if unknown := sorted(each for each in recorded | deleted if each.number > last.get(each.name, 0)):
            more = f" and {len(unknown) - 1} more" * (len(unknown) > 1)
            raise self._mismatch(f"lacks {unknown[0]}{more}, which its store holds")
        if had_objects and not counts_objects and any(self._store.keys(OBJECTS)):
            # No record says which numbers they had.
            raise self._mismatch("knows none of the files in its store", " --skip 1000")
        if has_versions and not any(self._store.keys(OBJECTS)):
            log.error(
                "The store is empty, but the database lists versions. Check `store` in the registry's "
                "settings, or restore the store from a backup. `leveret repair` lists what is missing."
            )
        self._known = recorded, deleted

    def write_new(self, job: str) -> None:
        """Record the job's version, if it has one by now."""
        self.compare()
        assert self._known is not None
        with self._database.reading() as connection:
            row = connection.execute(sa.select(versions.c.name, versions.c.number).filter_by(job=job)).first()
        if row and Version(*row) not in self._known[0]:
            self.write(Version(*row))
            self._known[0].add(Version(*row))

    def write_due(self) -> None:
        """Record the versions that are new or newly deleted."""
        self.compare()
        assert self._known is not None
        recorded, deleted = self._known
        with self._turn:
            # One snapshot: a version that `repair` puts back between two would be marked as deleted.
            with self._database.reading() as connection:
                listed = connection.execute(sa.select(versions.c.name, versions.c.number))
                live = {Version(*row) for row in listed}
                gone = [each for each in recorded - live - deleted if _was_listed(connection, each)]
            for version in live - recorded:
                self.write(version)
                recorded.add(version)
            for version in gone:
                self._store.put(f"{_FOLDER}{version}.deleted", io.BytesIO(), 0)
                deleted.add(version)

    def write(self, version: Version) -> None:
        with self._database.reading() as connection:
            query = sa.select(versions, models.c.owner, jobs.c.card).join(models).join(jobs)
            this = (versions.c.name == version.name) & (versions.c.number == version.number)
            if (row := connection.execute(query.where(this)).first()) is None:
                return
            said = connection.execute(sa.select(events.c.party, events.c.body).filter_by(job=row.job))
            newest = {party: Event.model_validate_json(body) for party, body in said}
            for party, event in newest.items():
                if event.history_change:
                    progress = event.progress.model_copy(
                        update={"history": histories.read(connection, row.job)}
                    )
                    newest[party] = event.model_copy(update={"progress": progress, "history_change": None})
            stored = sa.select(parts.c.party, parts.c.sha256, blobs.c.size).filter_by(job=row.job).join(blobs)
            record = VersionRecord(
                job=row.job,
                lead=row.owner,
                events=newest,
                card=ModelCard.model_validate_json(row.card),
                parts={party: (sha256, size) for party, sha256, size in connection.execute(stored)},
                created_at=row.created_at,
            )
        content = record.model_dump_json().encode()
        self._store.put(record_key(version), io.BytesIO(content), len(content))

    def _mismatch(self, what: str, flags: str = "") -> Problem:
        message = (
            f"The registry's database{self._database.file_name} {what}: it was emptied, or is older than the "
            f"store. Put back its newest backup, if there is one, and run `leveret repair{flags}`."
        )
        return Problem(503, MISMATCH, message)


def _was_listed(connection: sa.Connection, version: Version) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(jobs.c.model == str(version)))))
