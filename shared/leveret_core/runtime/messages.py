"""The messages that the runtime exchanges on behalf of every algorithm."""

from __future__ import annotations

from leveret_core.jobs.events import Failure
from leveret_core.wire.messages import Message


class Verdict(Message, wire_name="Verdict"):
    """The receiver learns whether the job can start and, if not, why, without any value."""

    problem: Failure | None


class Sync(Message, wire_name="Sync"):
    """The receiver learns whether to write a checkpoint here."""

    save: bool


class Saved(Message, wire_name="Saved"):
    """The hub learns that the sender holds the checkpoint; at the end, the others learn that all do."""

    step: int


class Resumed(Message, wire_name="Resumed"):
    """The receiver learns whether the attempt goes on from the job's final checkpoint."""

    concluded: bool


class Roster(Message, wire_name="Roster"):
    """The receiver learns the other parties' signed ephemeral public keys."""

    hellos: dict[str, bytes]
