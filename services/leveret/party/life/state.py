"""All that one party knows of one job."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from leveret.party.life.events import Marks
from leveret_core.jobs.control import Directive, Stage, Status
from leveret_core.jobs.events import Progress
from leveret_core.jobs.manifest import ModelCard
from leveret_core.jobs.orders import Order
from leveret_core.site.journal_entry import Entry


@dataclass(frozen=True)
class Contact:
    """What the party knows of its way to the others. It is the same for all of its jobs."""

    connected_since: float | None = None
    """None while the broker is away."""
    alarm: str | None = None
    """Why the broker takes no messages, in words."""
    heard_at: Mapping[str, float] = field(default_factory=dict)
    """When each party last spoke, of any job."""
    awake_since: float = -math.inf
    """When this party itself last came back from being frozen."""


@dataclass
class JobState:
    """Only `entry` outlives the worker. After a restart, the fields with a default start from it."""

    party: str
    lead: str
    peers: tuple[str, ...]
    """Whom this party exchanges heartbeats with: the lead with every member, a member with the lead."""
    entry: Entry
    marks: Marks
    """As they were when the last process ended."""
    expected_since: float
    """From when the silence of a peer counts, until it is first heard."""

    process: Literal["none", "running", "done", "stopping"] = "none"
    preloaded: bool = False
    slot_wait: Literal["none", "asked", "full"] = "none"
    trouble: str | None = None
    """What this party itself waits for, in words."""
    contact: Contact = field(default_factory=Contact)

    directive: Directive | None = None
    """The lead's latest."""
    statuses: dict[str, Status] = field(default_factory=dict)
    """Each member's latest."""
    heard_at: dict[str, float] = field(default_factory=dict)
    said: dict[str, tuple[Directive | Status, float]] = field(default_factory=dict)
    published: tuple[object, Progress | None, float] = (None, None, 0.0)

    # Only the lead uses these.
    attempt_runs: bool = False
    asked_to_reserve: frozenset[str] = frozenset()
    not_before: float = 0.0
    """When the next attempt, or the next call to the registry, may begin."""
    deaf_at: float = -math.inf
    """When it last could not have heard a host that spoke."""
    last_absent: tuple[str, ...] = ()
    """From the latest attempt."""
    calls_registry: bool = False
    registry_away_since: float | None = None
    card: ModelCard | None = None
    """From its process. It goes into the entry once all members are done too."""

    @classmethod
    def of(cls, party: str, entry: Entry, marks: Marks, now: float) -> JobState:
        assert entry.order is not None
        job = entry.order.job
        peers = tuple(name for name in job.roles if name != party) if party == job.guest else (job.guest,)
        return cls(party, job.guest, peers, entry, marks, now)

    def copy(self) -> JobState:
        twin = object.__new__(JobState)
        vars(twin).update(vars(self))
        twin.statuses, twin.heard_at, twin.said = dict(self.statuses), dict(self.heard_at), dict(self.said)
        return twin

    @property
    def order(self) -> Order:
        assert self.entry.order is not None
        return self.entry.order

    @property
    def leads(self) -> bool:
        return self.party == self.lead

    def stage_of(self, name: str) -> Stage:
        """As far as the lead knows."""
        if name == self.party:
            return self.stage
        return self.statuses[name].stage if name in self.statuses else "unknown"

    @property
    def needed(self) -> tuple[str, ...]:
        """The peers that the job does not go on without."""
        absent = self.entry.absent
        return tuple(name for name in self.peers if name not in absent) if absent else self.peers

    @property
    def stage(self) -> Stage:
        if self.entry.verdict or self.entry.ending:
            return "stopped"
        if not self.entry.approved:
            return "awaiting_approval"
        if self.process != "none":
            return "done" if self.process == "done" else "running"
        return "ready" if self.entry.has_slot else "accepted"
