"""What a job process tells its worker: one line of JSON for each report."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from leveret_core.jobs.events import Failure, Progress, Record
from leveret_core.jobs.history import HistoryChange
from leveret_core.jobs.manifest import ModelCard


class Started(Record):
    """Always the first."""

    kind: Literal["started"] = "started"
    pid: int


class Dropped(Record):
    """How many frames its link has ignored since the last such report, by reason."""

    kind: Literal["dropped"] = "dropped"
    counts: dict[str, int]


class Progressed(Record):
    kind: Literal["progressed"] = "progressed"
    progress: Progress
    history_change: HistoryChange | None = None
    """Since the process's last report. The worker puts the history together as it reads."""


class Checkpointed(Record):
    """Under `min_clients`: all parties of the attempt hold a checkpoint of the progress just reported."""

    kind: Literal["checkpointed"] = "checkpointed"


class Waiting(Record):
    """The registry is away, and the process tries again."""

    kind: Literal["waiting"] = "waiting"
    trouble: str


class Noted(Record):
    """For this site's eyes only."""

    kind: Literal["noted"] = "noted"
    notes: dict[str, Any]


class Done(Record):
    """This party's results are stored. The lead of a training job has the model's card."""

    kind: Literal["done"] = "done"
    card: ModelCard | None = None


class Broken(Record):
    """A link broke, so another attempt may do better."""

    kind: Literal["broken"] = "broken"
    trouble: str


class Failed(Record):
    """Another attempt would do no better."""

    kind: Literal["failed"] = "failed"
    failure: Failure


class Loaded(Record):
    """A scoring session has read these datasets. It gives their fingerprints."""

    kind: Literal["loaded"] = "loaded"
    datasets: dict[str, str]


class Listening(Record):
    """A scoring session waits for its guest's handshake."""

    kind: Literal["listening"] = "listening"


class Scored(Record):
    """How many rows a scoring session has been asked for in all."""

    kind: Literal["scored"] = "scored"
    rows: int


Report = (
    Started
    | Dropped
    | Progressed
    | Checkpointed
    | Waiting
    | Noted
    | Done
    | Broken
    | Failed
    | Loaded
    | Listening
    | Scored
)

_REPORT: TypeAdapter[Report] = TypeAdapter(Annotated[Report, Field(discriminator="kind")])


def read_report(line: bytes) -> Report:
    return _REPORT.validate_json(line)
