"""The ledger's SQLite file, which never starts anew unless its owner says so.

It appears whole, with its tables, so an empty file is a damaged one. A second file shows that it has existed.
"""

from __future__ import annotations

import contextlib
import errno
import os
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

from leveret_core.errors import InputError
from leveret_core.files import locked, write_private
from leveret_core.site.journal import Journal

_VERSION = 2
_ADDED_IN_2 = """
    CREATE TABLE private (
        dataset, job, terms, fingerprint, promised, epsilon, delta, charges, PRIMARY KEY (dataset, job, terms)
    )
"""
_SCHEMA = f"""
    CREATE TABLE begun (time, after_damage);
    CREATE TABLE releases (
        dataset, job, kind, model, time, algorithm, submitter, receivers, rows, decoy_rate,
        PRIMARY KEY (dataset, job, kind, model)
    );
    CREATE TABLE labels (
        dataset, job, draw, fingerprint, protection, epsilon, PRIMARY KEY (dataset, job, draw)
    );
    {_ADDED_IN_2};
    PRAGMA user_version = {_VERSION};
"""


class LedgerFile:
    def __init__(self, state_dir: Path, party: str) -> None:
        self._path, self._party = state_dir / "ledger.db", party
        self._marker = self._path.with_suffix(".begun")

    @property
    def begun(self) -> bool:
        return self._marker.exists() or self._path.exists()

    @contextlib.contextmanager
    def transaction(self, verified: bool = False) -> Iterator[sqlite3.Connection]:
        """One at a time for the whole site. `verified` reads all of the file first."""
        if not self._marker.exists():
            with locked(self._path.with_suffix(".lock")):
                if not self.begun:
                    self._begin(after_damage=False)
                self._marker.touch(mode=0o600)
        if not self._path.exists():
            raise self._damaged("is missing")
        try:
            with contextlib.closing(sqlite3.connect(self._path, 30, isolation_level=None)) as database:
                database.row_factory = sqlite3.Row
                database.execute("BEGIN IMMEDIATE")
                self._check(database, verified)
                yield database
                database.execute("COMMIT")
        except sqlite3.Error as error:
            raise self._explained(error) from None

    def start_again(self) -> Path | None:
        """Begin a new ledger in place of a damaged one. Returns where that is kept, unless it is missing."""
        try:
            with self.transaction(verified=True):
                raise InputError("bad_option", f"{self._party}'s ledger is sound, so it stays as it is.")
        except InputError as error:
            if error.code != "damaged_ledger":
                raise
        kept = self._path.with_name(f"ledger-damaged-{time.time_ns()}.db") if self._path.exists() else None
        Journal(self._path.parent).append("ledger_started_again", "", {"kept": kept and kept.name})
        with locked(self._path.with_suffix(".lock")):
            if kept:
                self._path.rename(kept)
            self._path.with_suffix(".db-journal").unlink(missing_ok=True)
            self._begin(after_damage=True)
        return kept

    def _begin(self, after_damage: bool) -> None:
        with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
            database.executescript(_SCHEMA)
            database.execute("INSERT INTO begun VALUES (?, ?)", (time.time(), after_damage))
            write_private(self._path, database.serialize())

    def _check(self, database: sqlite3.Connection, verified: bool) -> None:
        version = database.execute("PRAGMA user_version").fetchone()[0]
        if version > _VERSION:
            message = f"A newer release of Leveret wrote {self._party}'s ledger. Upgrade."
            raise InputError("newer_format", message, self._party)
        if version == 1:
            database.execute(_ADDED_IN_2)
            database.execute("PRAGMA user_version = 2")
        if version < 1 or (verified and database.execute("PRAGMA integrity_check").fetchone()[0] != "ok"):
            raise self._damaged("is damaged")

    def _explained(self, error: sqlite3.Error) -> Exception:
        match getattr(error, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_FULL:
                return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self._path))
            case (
                sqlite3.SQLITE_BUSY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_IOERR
            ):
                message = f"{self._party}'s ledger cannot be written: {error}. Check its state folder's disk."
                return InputError("file_error", message, self._party, str(self._path))
        return self._damaged("is damaged")

    def _damaged(self, how: str) -> InputError:
        message = (
            f"{self._party}'s ledger, {self._path.name} in its state folder, {how}, so the site releases "
            "nothing. Restore the file, or count from zero with `leveret datasets ledger --start-again`."
        )
        return InputError("damaged_ledger", message, self._party, str(self._path))
