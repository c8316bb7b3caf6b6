"""A job's summary, from the newest event of each of its parties."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from leveret_core.jobs.events import FINISHED, Event, Facts, Failure, Progress, State

_VERSION_LOST = Failure(
    code="version_lost",
    party=None,
    message="The job succeeded, but the registry was restored to a time before its model. Submit it again.",
)


def summarise(facts: Facts, events: Mapping[str, Event], model: str | None) -> dict[str, Any]:
    """`events` holds at least one event, by party. `model` is the version that the job registered, if any."""
    lead = events.get(facts.lead)
    speaker = lead or next(iter(events.values()))
    progress = lead.progress if lead else Progress()
    if lead is None or lead.state not in FINISHED:
        # A lead that is gone cannot say so. The parties that gave up on it can.
        needed = (each for name, each in events.items() if name not in absent_from(progress.details))
        speaker = next((each for each in needed if each.state in ("failed", "cancelled")), speaker)
    if model and speaker.state in FINISHED:
        # The version is the job's result, even if its parties gave up before they heard of it.
        speaker = speaker.model_copy(update={"state": "succeeded", "error": None})
    elif speaker.registered:
        speaker = speaker.model_copy(update={"state": "failed", "error": _VERSION_LOST})
    absent, finished = absent_from(progress.details), speaker.state in FINISHED
    return {
        **progress.details,
        "job": speaker.job,
        **facts.model_dump(
            include={"kind", "name", "algorithm", "lead", "submitter", "parent", "created_at"}
        ),
        "state": speaker.state,
        "waiting": _waiting(speaker, events),
        "model": model,
        "attempts": max(event.attempts for event in events.values()),
        "updated_at": max(event.at for event in events.values()),
        **progress.model_dump(exclude={"details", "datasets", "problems", "warnings", "bytes_sent"}),
        "bytes_sent": sum(event.progress.bytes_sent for event in events.values()),
        "warnings": list(
            dict.fromkeys(text for event in events.values() for text in event.progress.warnings)
        ),
        "error": speaker.error and speaker.error.model_dump(),
        "parties": {
            name: {"role": role, **_view(events.get(name), name in absent, finished)}
            for name, role in facts.parties.items()
        },
    }


def absent_from(summary: Mapping[str, Any]) -> list[str]:
    """The hosts that the job goes on without, or ended without."""
    absent = summary.get("absent")
    return absent if isinstance(absent, list) else []


def _waiting(speaker: Event, events: Mapping[str, Event]) -> str | None:
    """A member's own trouble, such as a full disk, unless the lead knows more: that member may be gone."""
    if speaker.waiting or speaker.state in FINISHED:
        return speaker.waiting
    own = (each.waiting for name, each in events.items() if (each.waiting or "").startswith(f"{name} waits "))
    return next(own, None)


def _view(event: Event | None, absent: bool, finished: bool) -> dict[str, Any]:
    progress = event.progress if event else Progress()
    return {
        "state": _state(event.state if event else None, absent, finished),
        "error": event.error.model_dump() if event and event.error else None,
        **progress.model_dump(exclude={"history"}),
    }


def _state(said: State | None, absent: bool, finished: bool) -> str | None:
    """A party that is gone cannot say so. Its worker reads a finished state as proof that its end arrived."""
    if said in FINISHED or (said == "awaiting_approval" and not finished):
        return said
    if absent:
        return "absent"
    return "silent" if said and finished else said
