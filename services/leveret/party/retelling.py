"""Tells the registry again what it has lost, as after a restore: histories, ends of jobs, version numbers."""

from __future__ import annotations

import contextlib
import logging
import threading
from collections.abc import Callable

from pydantic import NonNegativeInt

from leveret.party.intake import facts_of
from leveret.party.numbers import Number
from leveret.party.resources import Resources
from leveret_core.errors import LeveretError, RefusedError
from leveret_core.jobs.events import Facts, Record
from leveret_core.jobs.names import Name, PartyName
from leveret_core.loops import Pulse
from leveret_core.plain import validate
from leveret_core.site.journal_entry import Entry

log = logging.getLogger(__name__)

LOOK_SECONDS = 15.0
SECOND_LOOK_SECONDS = 3.0
"""For an event that is on its way to arrive."""


class _Unfinished(Record):
    job: Name
    lead: PartyName
    history_entries: NonNegativeInt = 0


class _Standing(Record):
    """The registry is not trusted, and a job's id becomes a path here."""

    unfinished: list[_Unfinished]
    numbers: dict[Name, Number]


class Reteller:
    """`runs` says whether the worker holds a job. It is called, and jobs are retold, under `lock`."""

    def __init__(self, resources: Resources, lock: threading.RLock, runs: Callable[[str], bool]) -> None:
        self._resources, self._lock, self._runs = resources, lock, runs
        self._doubted: set[str] = set()
        self._taken_names: set[str] = set()
        self._closed = threading.Event()
        self.pulse = Pulse("check of the registry's jobs")
        self._thread = threading.Thread(target=self._run, name="reteller", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        pause = SECOND_LOOK_SECONDS
        while not self._closed.wait(pause):
            pause = SECOND_LOOK_SECONDS
            with self.pulse.turn(), contextlib.suppress(LeveretError, OSError):
                if self._resources.connected_since() is not None:
                    self._look()
                    pause = SECOND_LOOK_SECONDS if self._doubted else LOOK_SECONDS

    def _look(self) -> None:
        resources = self._resources
        standing = validate(_Standing, resources.registry.standing(), "The registry's answer", "bad_answer")
        doubted_before, self._doubted = self._doubted, set()
        for listed in standing.unfinished:
            with self._lock, contextlib.suppress(LeveretError):
                resources.histories.arrived(listed.job, listed.history_entries)
                if self._closed.is_set() or not (entry := self._ended(listed.job, listed.lead)):
                    continue
                if entry.id in doubted_before:
                    self._retell(entry, listed.lead)
                else:
                    self._doubted.add(entry.id)
        for name, number in resources.numbers.learn(standing.numbers).items():
            if number > standing.numbers.get(name, -1) and name not in self._taken_names:
                self._remind(name, number)

    def _ended(self, job: str, lead: str) -> Entry | None:
        """The entry of a job that is over here. A member that does not know a job is invited again."""
        resources = self._resources
        if self._runs(job):
            return None
        if (entry := resources.journal.read(job)) is None:
            return Entry.lost(job, resources.party) if lead == resources.party else None
        return entry if entry.ending else None

    def _retell(self, entry: Entry, lead: str) -> None:
        resources = self._resources
        assert entry.ending is not None
        log.warning("The registry shows the job as unfinished, and is told its end.", extra={"job": entry.id})
        # Of a job that it knows, the registry reads only the lead from an event's facts.
        facts = facts_of(entry) if entry.order else Facts(lead=lead, parties={}, created_at=entry.received_at)
        if resources.journal.knows(entry.id):
            resources.publish(entry, facts, entry.ending.state)
        else:
            resources.finish(entry, facts)

    def _remind(self, name: str, number: int) -> None:
        self.pulse.beat()
        try:
            self._resources.registry.claim(name, number)
            log.warning("The registry had forgotten the name '%s' or its number %d.", name, number)
        except RefusedError:
            self._taken_names.add(name)
            log.error("This site has had '%s' up to number %d, but another party owns it now.", name, number)
