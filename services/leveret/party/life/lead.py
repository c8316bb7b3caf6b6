"""The rules of the lead party, which invites the others, numbers the attempts and registers the model.

Slots are reserved in order of party name, so jobs that cross cannot deadlock. After any break the lead
has everyone halt and name their checkpoints, then starts the next attempt from the newest that all hold.
"""

from __future__ import annotations

from leveret.party.life import quorum
from leveret.party.life.actions import Admit, Log, Register
from leveret.party.life.silence import absence
from leveret.party.life.state import JobState
from leveret.party.life.step import Step
from leveret_core.errors import LeveretError, UnreachableError
from leveret_core.jobs.control import Directive, Ending, Stage, Status

STALLS = 25
SUCCEEDED = Ending(state="succeeded")
_RETRY_SECONDS = 0.5


def advance(step: Step) -> None:
    state, entry = step.state, step.entry
    if not state.said:
        state.expected_since = step.now  # no one has been asked anything yet
    if entry.verdict:
        step.end(entry.verdict)
    elif not entry.admitted:
        _call_registry(step, Admit(state.order))
    elif not entry.approved:
        step.publish(f"Waiting for approval by {state.party}.", unapproved=True)
    elif entry.card:
        _call_registry(step, Register(state.order.job.name, entry.card))
        _announce(step, None)
    else:
        quorum.review(step)
        _lead_attempts(step)


def _lead_attempts(step: Step) -> None:
    state = step.state
    if waiting := absence(step):
        _announce(step, waiting)
    elif state.attempt_runs:
        _watch_attempt(step)
        _announce(step, None)
    elif undecided := [name for name in state.needed if state.stage_of(name) == "awaiting_approval"]:
        _announce(step, f"Waiting for approval by {', '.join(undecided)}.", unapproved=True)
    else:
        _announce(step, _prepare_attempt(step))


def directive(state: JobState, name: str) -> Directive:
    entry, digest = state.entry, state.order.digest
    if entry.ending:
        return Directive(to=name, job=entry.id, digest=digest, ending=entry.ending)
    return Directive(
        to=name,
        job=entry.id,
        digest=digest,
        invitation=state.order if state.stage_of(name) == "unknown" else None,
        reserve=name in state.asked_to_reserve or state.attempt_runs or quorum.is_passed(state, name),
        attempt=entry.attempt,
        running=state.attempt_runs,
        resume=entry.resume,
        absent=list(entry.absent),
    )


def catch_up(step: Step, name: str, status: Status) -> None:
    """A member is ahead only of a lead whose journal was restored from a backup, or from its copy."""
    if status.verdict:
        message = f"The job has ended at {name}, but {step.state.party}'s state is older. Submit it again."
        step.give_up(step.ending_for(LeveretError("job_lost", message)))
    elif status.attempt > step.entry.attempt:
        step.state.attempt_runs = False
        step.halt()
        step.save(attempt=status.attempt)


def registry_failed(step: Step, error: LeveretError) -> None:
    """Call again while the registry is away, up to the job's deadline."""
    state, away = step.state, isinstance(error, UnreachableError)
    if error.code == "parts_lost":
        # Another attempt stores them again, from the final checkpoint.
        step.do(Log(error.message, "WARNING"))
        state.calls_registry, state.registry_away_since, state.attempt_runs = False, None, False
        step.halt()
        step.save(card=None)
        return
    if state.registry_away_since is None:
        state.registry_away_since = step.now
    if away and step.now - state.registry_away_since < state.order.job.deadline_seconds:
        state.calls_registry, state.not_before = False, step.now + _RETRY_SECONDS
        step.wait_for(error.message)
    else:
        step.change(card=None)
        step.end(step.ending_for(error, "failed" if away or step.entry.admitted else "refused"))


def _call_registry(step: Step, call: Admit | Register) -> None:
    if not step.state.calls_registry and step.now >= step.state.not_before:
        step.state.calls_registry = True
        step.do(call)


def _announce(step: Step, waiting: str | None, unapproved: bool = False) -> None:
    if not step.entry.ending:
        step.publish(waiting, unapproved)
        for name in step.state.peers:
            step.say(directive(step.state, name))


def _prepare_attempt(step: Step) -> str | None:
    """Gather every party's slot, and start once all are ready. Returns what the job waits for."""
    state = step.state
    if any(state.stage_of(name) == "unknown" for name in state.needed):
        return None
    for name in sorted((state.party, *state.needed)):
        state.asked_to_reserve |= {name}
        if name == state.party:
            step.ask_for_slot()
        if state.stage_of(name) == "accepted":
            busy = state.slot_wait == "full" if name == state.party else state.statuses[name].busy
            return f"Waiting for a free slot at {name}." if busy else None
    if _stages_in_attempt(state) == {"ready"} and step.now >= state.not_before:
        _start_attempt(step)
    return None


def _start_attempt(step: Step) -> None:
    state, entry = step.state, step.entry
    resume = _checkpoint(state)
    if resume == entry.resume and entry.stalls >= STALLS:
        message = (
            f"{STALLS} attempts in a row broke before another checkpoint. "
            "Run `leveret doctor` at each site, and check the workers' logs."
        )
        step.end(step.ending_for(LeveretError("keeps_breaking", message)))
    else:
        state.attempt_runs = True
        state.last_absent = entry.absent
        step.start(entry.attempt + 1, resume, entry.absent)


def _checkpoint(state: JobState) -> tuple[int, int] | None:
    """The newest that all hold. If hosts can catch up, it is the newest of those that most of them hold."""
    held = {name: state.statuses[name].marks for name in state.needed if name not in state.last_absent}
    hosts = state.order.job.hosts if state.order.quorum else []
    usable = set(state.marks).intersection(*(held[name] for name in held if name not in hosts))
    return max(usable, key=lambda mark: (sum(mark in marks for marks in held.values()), mark), default=None)


def _watch_attempt(step: Step) -> None:
    state, stages = step.state, _stages_in_attempt(step.state)
    all_hold_slots = all(state.stage_of(name) in ("ready", "running", "done") for name in state.needed)
    if "ready" in stages or not all_hold_slots:
        state.attempt_runs = False
        state.not_before = step.now + min(0.25 * (step.entry.stalls - 1), 5)
        step.halt()
    elif stages == {"done"} and state.card:
        step.save(card=state.card)
        _call_registry(step, Register(state.order.job.name, state.card))
    elif stages == {"done"}:
        # Members that have heard of a success run nothing more, so a restart must not forget it.
        step.save(verdict=SUCCEEDED, has_slot=False)
        step.end(SUCCEEDED)


def _stages_in_attempt(state: JobState) -> set[Stage]:
    """Every party's stage. That of a member which has yet to hear of the latest attempt is `unknown`."""
    statuses = (state.statuses[name] for name in state.needed)
    return {
        state.stage,
        *(each.stage if each.attempt == state.entry.attempt else "unknown" for each in statuses),
    }
