"""Under `min_clients`: when the lead goes on without a silent host, and when it takes one back.

Either ends the running attempt, so the next has new keys and masks. Only silence leaves a host out: one that
refuses or fails ends the job. The job never waits for a host that it has left out.
"""

from __future__ import annotations

from leveret.party.life.actions import Log
from leveret.party.life.silence import AWAY_SECONDS, alive_at
from leveret.party.life.state import JobState
from leveret.party.life.step import Step
from leveret_core.jobs.events import Progress


def review(step: Step, checkpointed: bool = False) -> None:
    """A host's return breaks an attempt only where no work is lost: at a checkpoint, or if it is stuck.

    So a host that comes and goes cannot keep the job from getting on, nor one that is late from ending.
    """
    state, entry, quorum = step.state, step.entry, step.state.order.quorum
    if quorum is None:
        return
    silent = _silent(step, max(quorum.grace_seconds, AWAY_SECONDS))
    may_break = bool(silent) or (checkpointed and entry.progress.steps < (entry.progress.total_steps or 0))
    absent = [name for name in entry.absent if not _is_back(step, name, may_break)]
    if len(state.order.job.holders(absent + silent)) >= quorum.min_clients:
        absent += silent
    if set(absent) != set(entry.absent):
        step.do(Log(f"The job goes on {'without ' + ', '.join(absent) if absent else 'with all clients'}."))
        state.attempt_runs = False
        step.halt()
        step.change(absent=tuple(sorted(absent)))
        step.save(progress=with_absent(state, entry.progress))


def is_passed(state: JobState, name: str) -> bool:
    """Whether a host that is left out has missed its turn. It may then hold a slot, but is not awaited."""
    passed = state.entry.attempt > 0 or any(other > name for other in state.asked_to_reserve)
    return passed and name in state.entry.absent


def with_absent(state: JobState, progress: Progress) -> Progress:
    """The lead's progress says who is left out, and so the job's summary does."""
    if not (state.leads and state.order.quorum):
        return progress
    return progress.model_copy(update={"details": progress.details | {"absent": list(state.entry.absent)}})


def _silent(step: Step, grace: float) -> list[str]:
    """The grace period starts again while the lead hears no arbiter, since the fault may be its own."""
    state, job, contact = step.state, step.state.order.job, step.state.contact
    if contact.connected_since is None or contact.alarm or step.now - alive_at(state, job.hub) > AWAY_SECONDS:
        state.deaf_at = step.now
    listened = step.now - max(state.deaf_at, contact.connected_since or 0)
    limit = grace if listened > grace else max(job.deadline_seconds, AWAY_SECONDS)
    return [name for name in state.needed if name != job.hub and step.now - alive_at(state, name) > limit]


def _is_back(step: Step, name: str, may_break: bool) -> bool:
    state, stage = step.state, step.state.stage_of(name)
    if name not in state.heard_at or step.now - state.heard_at[name] > AWAY_SECONDS:
        return False
    if state.attempt_runs:
        return stage == "ready" and may_break
    # To wait for its slot while a later party's is held could deadlock.
    later = [other for other in (state.party, *state.needed) if other > name]
    in_turn = not is_passed(state, name) and all(state.stage_of(other) == "accepted" for other in later)
    return stage == "ready" or (stage == "accepted" and in_turn)
