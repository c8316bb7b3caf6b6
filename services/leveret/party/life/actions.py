"""What the rules ask of a worker. It performs them in order, and none after one that fails."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from leveret_core.jobs.control import Directive, Status
from leveret_core.jobs.events import State
from leveret_core.jobs.manifest import ModelCard
from leveret_core.jobs.orders import Order
from leveret_core.site.journal_entry import Entry


@dataclass(frozen=True)
class Consider:
    """Put a new job to the site's policy. Answered at once, by `Accepted` or `Refused`."""

    entry: Entry


@dataclass(frozen=True)
class Save:
    """Write the entry to the journal."""

    entry: Entry


@dataclass(frozen=True)
class RecordEnd:
    """Publish and write down the job's end, delete its checkpoints, and forget it."""

    entry: Entry


@dataclass(frozen=True)
class Audit:
    what: str
    entry: Entry


@dataclass(frozen=True)
class Send:
    """To another worker. It may be lost."""

    message: Directive | Status


@dataclass(frozen=True)
class Publish:
    """Tell the registry how the job stands."""

    entry: Entry
    state: State
    waiting: str | None


@dataclass(frozen=True)
class AskForSlot:
    """Answered by `SlotGranted`, after `SlotsFull` if the job has to wait."""


@dataclass(frozen=True)
class Preload:
    """Begin to import what the job's processes will need."""

    algorithm: str


@dataclass(frozen=True)
class StartProcess:
    order: Order
    attempt: int
    resume: tuple[int, int] | None
    absent: tuple[str, ...] = ()


@dataclass(frozen=True)
class StopProcess:
    """Answered at once by `ProcessStopped`, even if none ran."""


@dataclass(frozen=True)
class Admit:
    """Claim the model's name, and pin the version to build on. Answered by `Admitted` or `RegistryFailed`."""

    order: Order


@dataclass(frozen=True)
class Register:
    """Make a version of the stored parts. Answered by `Registered` or `RegistryFailed`."""

    name: str
    card: ModelCard


@dataclass(frozen=True)
class Log:
    text: str
    level: Literal["INFO", "WARNING", "ERROR"] = "INFO"
    error: Exception | None = None


@dataclass(frozen=True)
class CountDropped:
    reason: str


Effect = (
    Consider
    | Save
    | RecordEnd
    | Audit
    | Send
    | Publish
    | Preload
    | StartProcess
    | StopProcess
    | Admit
    | Register
    | Log
    | CountDropped
)
"""The actions that reach outside the driver."""

Action = Effect | AskForSlot
