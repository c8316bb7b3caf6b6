"""Jobs, as their parties' events tell them.

Events come twice and in any order, and a job's id is only a name that its submitter chose. So a job
begins with the first event that a lead signs about itself, and that event fixes who takes part. Events of
other parties wait for it, and count only if they name the same lead and are signed by one of those parties.
"""

from __future__ import annotations

import json
import time
from functools import lru_cache
from typing import Any, Literal, get_args

import sqlalchemy as sa
from pydantic_core import to_json

from leveret_core.errors import ProtocolError
from leveret_core.jobs.events import FINISHED, Event, Facts, State
from leveret_core.jobs.names import is_name
from leveret_core.jobs.summary import summarise
from leveret_registry import histories, privacy
from leveret_registry.access import OPERATOR
from leveret_registry.problems import Problem
from leveret_registry.tables import events, jobs, viewers

UNSUCCESSFUL = sorted(FINISHED - {"succeeded"})

_SUMMARY = sa.select(jobs.c.summary).where(jobs.c.id == sa.bindparam("id"))
_SUMMARY_FOR_PARTY = _SUMMARY.join(viewers).where(viewers.c.party == sa.bindparam("party"))

# Each party's event has all others' read again, which would cost a job the square of its parties.
_read = Event.model_validate_json
_recent = lru_cache(256)(_read)
_SHORT_EVENT = 32_000


def record(connection: sa.Connection, signer: str, event: Event, body: str) -> Literal["recorded", "stale"]:
    """Take in an event whose signature is good. Raises `ProtocolError` if it is not `signer`'s to send."""
    _check_ranges(event)
    stored = connection.scalar(sa.select(jobs.c.facts).where(jobs.c.id == event.job))
    facts = event.facts if stored is None else Facts.model_validate_json(stored)
    if event.facts.lead != facts.lead or signer not in (facts.lead, *facts.parties):
        raise ProtocolError("not_a_party", f"{signer} reported on a job in which it takes no part.")

    key = {"job": event.job, "lead": facts.lead, "party": signer}
    known = connection.execute(sa.select(events.c.serial, events.c.state).filter_by(**key)).first()
    if known and not _supersedes(event, known):
        return "stale"
    news = {"serial": event.serial, "state": event.state, "body": body, "received_at": time.time()}
    connection.execute(events.update().filter_by(**key) if known else events.insert().values(key), news)

    if signer == facts.lead:
        if stored is None:
            _begin(connection, event.job, facts)
        elif event.facts.parent and not facts.parent:
            # A lead may speak before it has pinned the version that the job starts from.
            facts = facts.model_copy(update={"parent": event.facts.parent})
            pinned = {"facts": facts.model_dump_json(), "parent": facts.parent}
            connection.execute(jobs.update().where(jobs.c.id == event.job).values(pinned))
        histories.record(connection, event.job, event.history_change)
    elif stored is None:
        return "recorded"
    refresh(connection, event.job, facts)
    return "recorded"


def refresh(connection: sa.Connection, job: str, facts: Facts) -> None:
    """Write the job's summary anew."""
    bodies = connection.execute(sa.select(events.c.party, events.c.body).filter_by(job=job).order_by("party"))
    newest = {party: (_recent if len(body) < _SHORT_EVENT else _read)(body) for party, body in bodies}
    summary = summarise(facts, newest, connection.scalar(sa.select(jobs.c.model).where(jobs.c.id == job)))
    text = to_json(summary, inf_nan_mode="null").decode()
    connection.execute(jobs.update().where(jobs.c.id == job).values(state=summary["state"], summary=text))


def visible(job: sa.Column[str], principal: str) -> sa.ColumnElement[bool]:
    """The condition that `principal` may see a job, and its model."""
    if principal == OPERATOR:
        return sa.true()
    return sa.exists().where(viewers.c.job == job, viewers.c.party == principal)


def summary(connection: sa.Connection, job: str, principal: str) -> str:
    """The job's summary as JSON. To anyone who may not see it, the job does not exist."""
    query = _SUMMARY if principal == OPERATOR else _SUMMARY_FOR_PARTY
    found: str | None = connection.scalar(query, {"id": job, "party": principal})
    if found is None:
        raise Problem(404, "unknown_job", f"The registry knows no job '{job}' that {principal} may see.")
    return found


def with_history(connection: sa.Connection, stored: str, start: int = 0) -> dict[str, Any]:
    """A stored summary, with its history from the entry `start` on, and its version's verdicts."""
    found: dict[str, Any] = json.loads(stored)
    found["history"] = found["history"][start:] or histories.read(connection, found["job"], start)
    if found["model"] and (verdicts := privacy.verdicts_on(connection, found["job"])):
        found["verdicts"] = verdicts
    return found | ({"history_from": start} if start else {})


def unfinished(connection: sa.Connection, party: str) -> list[dict[str, Any]]:
    """The jobs whose end `party` has not reported."""
    states = set(get_args(State)) - FINISHED
    query = sa.select(events.c.job, events.c.lead).where(events.c.party == party, events.c.state.in_(states))
    return [
        {"job": job, "lead": lead}
        | ({"history_entries": histories.length(connection, job)} if lead == party else {})
        for job, lead in connection.execute(query).all()
    ]


def forget_unled(connection: sa.Connection, before: float) -> None:
    """Drop old events about jobs whose lead has never spoken."""
    led = sa.exists().where(jobs.c.id == events.c.job)
    connection.execute(events.delete().where(events.c.received_at < before, ~led))


def _supersedes(event: Event, known: Any) -> bool:
    if known.state in FINISHED:
        return bool(event.state == known.state and event.serial > known.serial)
    return bool(event.state in FINISHED or event.serial > known.serial)


def _begin(connection: sa.Connection, job: str, facts: Facts) -> None:
    row = {"id": job, "state": "queued", "facts": facts.model_dump_json(), "parent": facts.parent}
    searched = facts.model_dump(include={"name", "kind", "algorithm"})
    row |= {key: text for key, text in searched.items() if is_name(text or "")}
    connection.execute(jobs.insert().values(**row, summary=""))
    parties = {facts.lead, *facts.parties}
    allowed = parties | ({facts.submitter} if facts.submitter and is_name(facts.submitter) else set())
    connection.execute(viewers.insert(), [{"job": job, "party": party} for party in allowed])
    intruder = (events.c.lead != facts.lead) | events.c.party.not_in(parties)
    connection.execute(events.delete().where(events.c.job == job, intruder))


def _check_ranges(event: Event) -> None:
    """Refuse what SQL or JSON cannot hold: it would fail each time that it came again."""
    times_fit = all(0 <= moment < 1e12 for moment in (event.at, event.facts.created_at))
    if not (times_fit and 0 <= event.serial < 1 << 63 and (event.facts.parent or "").isprintable()):
        raise ProtocolError("malformed", "An event holds a value that is out of range.")
