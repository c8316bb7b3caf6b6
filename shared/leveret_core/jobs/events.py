"""Events: what each party says about a job. They are signed, and hold no secret and no row value.

An event is the whole of its party's view, so the newest one from each party is all that a reader needs,
and an event that comes twice or late does no harm. Only the history, which grows with the job, is told in
changes until the last event.
"""

from __future__ import annotations

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from leveret_core.errors import LeveretError
from leveret_core.jobs.base import Role
from leveret_core.jobs.history import HistoryChange
from leveret_core.jobs.names import Name, PartyName
from leveret_core.wire.named import Named

State = Literal["queued", "awaiting_approval", "running", "succeeded", "failed", "refused", "cancelled"]
FINISHED: frozenset[State] = frozenset({"succeeded", "failed", "refused", "cancelled"})


class Record(BaseModel):
    """Frozen data that one release writes and a later one may read."""

    model_config = ConfigDict(frozen=True)


class Failure(Record):
    code: str
    party: str | None
    message: str

    @classmethod
    def of(cls, error: LeveretError, party: str) -> Failure:
        """The part of `error` that others may see. It is `party`'s unless the error blames another."""
        return cls(code=error.code, party=error.party or party, message=error.message[:4000])


class Progress(Record):
    """How far one party has come."""

    phase: str = ""
    rows: int | None = None
    steps: int = 0
    total_steps: int | None = None
    loss: float | None = None
    train_seconds: float = 0.0
    bytes_sent: int = 0
    history: list[dict[str, Any]] = []
    metrics: dict[str, dict[str, Any]] = {}
    """By `train` and `validate`. The lead's are the job's."""
    leak_auc: float | None = None
    warnings: list[str] = []
    problems: list[Failure] = []
    """What this party found wrong on its own side before training."""
    datasets: dict[str, str] = {}
    """The fingerprint of each dataset that this party read."""
    details: dict[str, Any] = {}
    """What only some algorithms report. The lead's become keys of the job's summary."""


class Facts(Record):
    """What a job is. For a job that could not be read, only the lead and perhaps the submitter are known."""

    kind: str = "train"
    name: str | None = None
    algorithm: str | None = None
    lead: PartyName
    submitter: str | None = None
    parties: dict[PartyName, Role]
    created_at: float
    parent: str | None = None
    """The version that the job scores with or was warm-started from."""
    document: dict[str, Any] | None = None


class Event(Record, Named, wire_name="Event"):
    version: Literal[1] = 1
    job: Name
    serial: int
    """Grows with each event that a party publishes about a job."""
    at: float
    facts: Facts
    state: State
    waiting: str | None = None
    """What the job waits for, in words, with its deadline."""
    attempts: int = 0
    progress: Progress = Progress()
    history_change: HistoryChange | None = None
    """If this is set, `progress.history` is empty."""
    error: Failure | None = None
    registered: bool = False
    """The lead has seen the job's version in the registry."""
