"""What follows when a peer's heartbeats stop."""

from __future__ import annotations

from leveret.party.life.state import JobState
from leveret.party.life.step import Step
from leveret_core.jobs.control import Ending
from leveret_core.jobs.events import Failure

AWAY_SECONDS = 5.0
"""Silence after which a job's status says whom it waits for. Only the job's deadline ends it."""
TURN_SECONDS = 600.0
"""For how long a peer's word on other jobs counts as a sign of life, while this one awaits its turn."""
_RECONNECT_SECONDS = 3.0


def absence(step: Step) -> str | None:
    """Whom the job waits for, in words. Past the job's deadline, this ends it."""
    state, contact = step.state, step.state.contact
    heard_at, peer = min((alive_at(state, name), name) for name in state.needed)
    silence = step.now - heard_at
    if silence <= AWAY_SECONDS:
        return None
    # A peer is blamed only once this party's own connection has stood for long enough to hear it.
    since = contact.connected_since
    if contact.alarm:
        blamed, cause, remedy = state.party, "could send nothing", contact.alarm
        waiting = f"Waiting for the broker. {contact.alarm}"
    elif since is not None and step.now - since > _RECONNECT_SECONDS:
        blamed, cause = peer, "did not answer"
        remedy = f"Check that its worker runs and trusts {state.party}."
        waiting = f"Waiting for {peer}, which does not answer."
        if shortfall := _shortfall(step, peer):
            remedy, waiting = f"{shortfall} {remedy}", f"{waiting} {shortfall}"
    else:
        blamed, cause, remedy = state.party, "could not reach the broker", "Check the broker."
        waiting = "Waiting for the broker, which does not answer."
    deadline = state.order.job.deadline_seconds
    if silence > deadline:
        message = f"{blamed} {cause} within the job's deadline of {deadline:g} s. {remedy} Then submit again."
        lost = Failure(code="party_lost", party=blamed, message=message)
        step.end(step.entry.verdict or Ending(state="failed", error=lost))
    return f"{waiting} The job fails after {deadline:g} s of silence."


def _shortfall(step: Step, peer: str) -> str | None:
    """Why a job with `min_clients` does not go on without `peer`, or when it will."""
    state, job, quorum = step.state, step.state.order.job, step.state.order.quorum
    if quorum is None:
        return None
    if peer not in job.hosts:
        return "No job goes on without its guest or its arbiter."
    away = [name for name in state.needed if step.now - alive_at(state, name) > AWAY_SECONDS]
    missing = [name for name in job.hosts if name in (*state.entry.absent, *away)]
    if (left := len(job.holders(missing))) >= quorum.min_clients:
        return f"The others go on without it after {quorum.grace_seconds:g} s."
    return (
        f"Without {', '.join(missing)}, the job has {left} of the {quorum.min_clients} clients that it needs."
    )


def alive_at(state: JobState, peer: str) -> float:
    """A peer's silence does not count while this party was frozen."""
    of_this_job = state.heard_at.get(peer, state.expected_since)
    of_any_job = min(state.contact.heard_at.get(peer, of_this_job), of_this_job + TURN_SECONDS)
    return max(of_this_job, of_any_job, state.contact.awake_since)
