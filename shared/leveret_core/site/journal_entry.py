"""What the journal keeps of one job."""

from __future__ import annotations

import time
from typing import Any, Literal

from pydantic import Field

from leveret_core.jobs.control import Ending
from leveret_core.jobs.events import Failure, Progress, Record
from leveret_core.jobs.manifest import ModelCard
from leveret_core.jobs.orders import Order

_LOST = "job_lost"


class Entry(Record):
    """All that a worker needs to take a job up again."""

    version: Literal[1] = 1
    id: str
    order: Order | None
    """Absent for a job that could not be read."""
    received_at: float = Field(default_factory=time.time)
    admitted: bool = False
    approved: bool = False
    has_slot: bool = False
    attempt: int = 0
    resume: tuple[int, int] | None = None
    absent: tuple[str, ...] = ()
    """At the lead: the hosts that the job goes on without, until they are back."""
    stalls: int = 0
    """Attempts in a row that started from `resume`."""
    crashes: int = 0
    """How many of those ended with the death of this party's process."""
    card: ModelCard | None = None
    """Set at the lead once every part is stored. Only registering the version is left."""
    verdict: Ending | None = None
    """Why a member gave up, while it waits for the reason that all will share. At the lead: success."""
    ending: Ending | None = None
    progress: Progress = Progress()
    notes: dict[str, Any] = {}
    """For this site's eyes only."""

    @classmethod
    def lost(cls, job: str, party: str | None, damaged: str | None = None) -> Entry:
        """Stands for a job of which the journal has nothing left. `damaged` is the file that held it."""
        message = (
            f"{party or 'A party'}'s journal has lost the job: its entry was damaged, or is newer than the "
            "backup that was restored. Submit the job again, under a new id."
        )
        ending = Ending(state="failed", error=Failure(code=_LOST, party=party, message=message))
        return cls(id=job, order=None, ending=ending, notes={"damaged_entry": damaged} if damaged else {})

    @property
    def is_lost(self) -> bool:
        return self.order is None and bool(
            self.ending and self.ending.error and self.ending.error.code == _LOST
        )
