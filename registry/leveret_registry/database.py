"""Transactions on SQLite or PostgreSQL, and bringing the schema up to date.

Writers take turns, across threads and processes, under one lock in the database. Every write is a few
short statements and never waits on the network, so this costs little, and the code that reads a row and
then acts on it needs no further care. Readers see a snapshot and wait for nobody.
"""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Connection

from leveret_core.errors import InputError
from leveret_registry.problems import Problem, disk_full

REVISION = 4
DAMAGED = "damaged_database"

_PATIENCE_SECONDS = 30
_LOCK = int.from_bytes(b"leveret")
_UNREADABLE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_BEGIN_READING = {"sqlite": "BEGIN", "postgresql": "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"}
_BEGIN_WRITING = {
    "sqlite": "BEGIN IMMEDIATE",
    "postgresql": f"SET LOCAL lock_timeout = '{_PATIENCE_SECONDS}s'; SELECT pg_advisory_xact_lock({_LOCK})",
}


class Database:
    def __init__(self, url: str, folder: Path = Path()) -> None:
        self._engine = _engine(url, folder)
        self._turn = threading.Lock()
        self.file = Path(str(self._engine.url.database)) if self._engine.name == "sqlite" else None
        self.file_name = f" {self.file.name}" if self.file else ""
        """For messages, after the word "database"."""

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._transaction(_BEGIN_READING) as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        if not self._turn.acquire(timeout=_PATIENCE_SECONDS):
            raise self._away()
        try:
            with self._transaction(_BEGIN_WRITING) as connection:
                yield connection
        finally:
            self._turn.release()

    def check(self) -> None:
        with self.reading() as connection:
            connection.execute(sa.select(1))

    def verify(self) -> None:
        """Read a SQLite file through. PostgreSQL looks after its own."""
        if self.file:
            with self.reading() as connection:
                if connection.exec_driver_sql("PRAGMA quick_check(1)").scalar() != "ok":
                    raise self._damaged()

    def upgrade(self) -> None:
        """Apply the migrations that are due. Alembic is slow to import, so only then is it imported."""
        with self.reading() as connection:
            found = _revision(connection)
        if found > REVISION:
            raise InputError(
                "newer_database",
                "A newer release of Leveret wrote the registry's database. Upgrade Leveret, or restore a "
                "backup that this release made.",
            )
        if found < REVISION:
            from alembic import command
            from alembic.config import Config

            with self.writing() as connection:
                config = Config(attributes={"connection": connection})
                config.set_main_option("script_location", "leveret_registry:migrations")
                command.upgrade(config, "head")

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, begin: dict[str, str]) -> Iterator[Connection]:
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql(begin[self._engine.name])
                yield connection
        except (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError) as error:
            raise self._away(error) from None
        except sa.exc.DatabaseError as error:
            if getattr(error.orig, "sqlite_errorcode", 0) & 0xFF in _UNREADABLE:
                raise self._damaged() from None
            raise

    def _damaged(self) -> Problem:
        message = (
            f"The registry's database{self.file_name} is damaged. Stop the registry, move that file away "
            "with its -wal and -shm, put back its newest backup if there is one, and run `leveret repair`."
        )
        return Problem(503, DAMAGED, message)

    def _away(self, error: Exception | None = None) -> Problem:
        """The driver's own words may quote the URL, so they only choose among ours."""
        cause = str(getattr(error, "orig", ""))
        if "disk is full" in cause or "No space left" in cause:
            return disk_full("database")
        if "authentication failed" in cause or "does not exist" in cause:
            what = "refuses the login, or lacks the database. Check database_url"
        elif self._engine.name == "sqlite":
            what = "is locked or cannot be written. Check that its disk has room, and the file's permissions"
        else:
            what = "cannot be reached. Check that PostgreSQL runs, and database_url"
        return Problem(503, "database_unreachable", f"The registry's database {what}.")


def _revision(connection: Connection) -> int:
    if not sa.inspect(connection).has_table("alembic_version"):
        return 0
    return int(connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() or 0)


def _engine(text: str, folder: Path) -> sa.Engine:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("unknown")
    if url.get_backend_name() == "sqlite" and url.database:
        path = folder / url.database
        return _sqlite(url.set(database=str(path)), path)
    if url.get_backend_name() in ("postgresql", "postgres"):
        return _postgresql(url)
    raise InputError(
        "bad_settings", "database_url must look like sqlite:///FILE or postgresql://LOGIN:PASSWORD@HOST/NAME."
    )


def _postgresql(url: sa.URL) -> sa.Engine:
    try:
        return sa.create_engine(
            url.set(drivername="postgresql+psycopg"),
            hide_parameters=True,
            pool_pre_ping=True,
            connect_args={
                "connect_timeout": 5,
                "tcp_user_timeout": _PATIENCE_SECONDS * 1000,
            },
        )
    except ImportError:
        raise InputError(
            "missing_extra", "PostgreSQL needs a driver. Install it with: pip install 'leveret[postgres]'"
        ) from None


def _sqlite(url: sa.URL, path: Path) -> sa.Engine:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
    except OSError as error:
        message = f"The registry's database cannot be created: {error.strerror}."
        raise InputError("bad_settings", message, detail=str(path)) from None
    # With no isolation level the driver leaves BEGIN to us.
    options = {"timeout": _PATIENCE_SECONDS, "isolation_level": None}
    engine = sa.create_engine(url, hide_parameters=True, connect_args=options)

    @sa.event.listens_for(engine, "connect")
    def prepare(connection: Any, _: object) -> None:
        connection.execute("PRAGMA journal_mode=WAL")
        connection.execute("PRAGMA foreign_keys=ON")

    return engine
