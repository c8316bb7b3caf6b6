"""The parts of a running registry, and its housekeeping."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from leveret_core.errors import LeveretError
from leveret_core.transport.connect import Station
from leveret_registry import jobs, results
from leveret_registry.access import Access
from leveret_registry.blobs import Blobs
from leveret_registry.database import Database
from leveret_registry.metrics import Metrics
from leveret_registry.problems import Problem
from leveret_registry.settings import Bucket, RegistrySettings
from leveret_registry.store import FolderStore, Store

log = logging.getLogger(__name__)

_DAY = 86400
_COLLECT_SECONDS = 60


class Registry:
    station: Station
    """Set once the database is ready for events."""

    def __init__(self, settings: RegistrySettings) -> None:
        self.settings = settings
        self.access = Access(settings.access_file)
        self.database = Database(settings.database_url)
        self.store = _open_store(settings)
        self.blobs = Blobs(self.database, self.store)
        self.metrics = Metrics()
        self.stopping = threading.Event()

    def complaints(self) -> dict[str, str | None]:
        """What is wrong, if anything, with each service that the registry needs."""
        return {
            "database": _complaint(self.database.check),
            "store": _complaint(self.store.check),
            "broker": None if self.station.connected else "The registry is not connected to the broker.",
        }

    def collect(self) -> None:
        """Erase what is no longer needed. What an outage leaves undone is done the next time."""
        with suppress(Problem):
            with self.database.writing() as connection:
                results.forget_leftovers(connection, outputs_before=time.time() - _DAY)
                jobs.forget_unled(connection, before=time.time() - 7 * _DAY)
            self.blobs.collect()

    def keep_house(self) -> None:
        """Until the registry stops: say when the store is away, and collect when it is there."""
        said = None
        while not self.stopping.is_set():
            complaint = _complaint(self.store.check)
            if complaint and complaint != said:
                log.warning("Waiting for the store. %s", complaint)
            elif said and not complaint:
                log.info("Connected to the store.")
            said = complaint
            if complaint is None:
                self.collect()
            self.stopping.wait(1 if complaint else _COLLECT_SECONDS)


def _complaint(check: Callable[[], None]) -> str | None:
    try:
        check()
    except LeveretError as error:
        return error.message
    return None


def _open_store(settings: RegistrySettings) -> Store:
    if isinstance(settings.store, Bucket):
        # Embedded mode does without the time that importing MinIO's client takes.
        from leveret_registry.bucket import BucketStore

        return BucketStore(settings.store, settings.ca_file)
    return FolderStore(settings.store)
