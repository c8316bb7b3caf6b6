"""What workers say to each other about a job, apart from its training traffic. All of it is signed.

A directive or status is the sender's whole position, sent again every second. These are the workers'
heartbeats too. So a lost one costs a second, and a worker that restarts needs no one to retell the past.
"""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field

from leveret_core.jobs.events import Failure, Record, State
from leveret_core.jobs.names import Name, PartyName
from leveret_core.jobs.orders import Order
from leveret_core.wire.named import Named

Stage = Literal["unknown", "awaiting_approval", "accepted", "ready", "running", "done", "stopped"]
"""`ready` holds a slot and runs no process. `stopped` has given the job up, and says why."""


class Ending(Record):
    state: State
    error: Failure | None = None


class Directive(Record, Named, wire_name="Directive"):
    """From the lead. The receiver learns the job, and which attempt is to run from which checkpoint."""

    to: PartyName
    serial: int = 0
    job: Name
    digest: str
    invitation: Order | None = None
    reserve: bool = False
    attempt: int = Field(0, ge=0, lt=2**31)
    running: bool = False
    resume: tuple[int, int] | None = None
    absent: list[PartyName] = []
    """The hosts that the attempt goes on without."""
    ending: Ending | None = None


class Status(Record, Named, wire_name="Status"):
    """To the lead. It learns how far the sender is, and which checkpoints it holds."""

    to: PartyName
    serial: int = 0
    job: Name
    digest: str
    stage: Stage
    attempt: int = 0
    """The last attempt that the sender started, or promised never to start."""
    busy: bool = False
    """It was asked for a slot, and has none free."""
    marks: list[tuple[int, int]] = []
    verdict: Ending | None = None


class Command(Record, Named, wire_name="Command"):
    """From a person. It travels on the durable job queue, behind the job that it concerns."""

    to: PartyName
    job: Name
    verb: Literal["cancel", "approve", "reject"]


class Question(Record, Named, wire_name="Question"):
    """To a worker, which answers into the asker's temporary mailbox `ask.<id>`."""

    to: PartyName
    asked_at: float
    id: Name
    topic: str
    about: dict[str, Any] = {}


class Answer(Record):
    """Sealed for the asker."""

    id: Name
    content: dict[str, Any] = {}
    error: Failure | None = None
