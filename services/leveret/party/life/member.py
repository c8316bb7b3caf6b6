"""The rules of a party that was invited. It follows the lead's latest directive, and says how far it is."""

from __future__ import annotations

from leveret.party.life.silence import absence
from leveret.party.life.state import JobState
from leveret.party.life.step import Step
from leveret_core.jobs.control import Directive, Status


def advance(step: Step) -> None:
    state = step.state
    if state.directive and state.directive.ending:
        step.end(state.directive.ending)
        return
    waiting = absence(step)
    if step.entry.ending:
        return
    if state.directive:
        _follow(step, state.directive)
    step.publish(waiting, unapproved=state.stage == "awaiting_approval")
    step.say(_status(step))


def catch_up(step: Step, directive: Directive) -> None:
    """An attempt that already runs when this worker first hears of the job is not for it to join.

    If its journal is from a backup, it may have begun that attempt, and the others shake hands only once.
    """
    if not step.state.directive and directive.running and directive.attempt > step.entry.attempt:
        step.save(attempt=directive.attempt)


def _follow(step: Step, directive: Directive) -> None:
    state, own_attempt = step.state, step.entry.attempt
    if directive.reserve:
        step.ask_for_slot()
    if directive.attempt > own_attempt or (directive.attempt == own_attempt and not directive.running):
        step.halt()
    if directive.attempt > own_attempt and state.stage == "ready":
        if directive.running and _can_join(state, directive):
            step.start(directive.attempt, directive.resume, tuple(directive.absent))
        else:
            step.save(attempt=directive.attempt)  # a promise never to start it


def _can_join(state: JobState, directive: Directive) -> bool:
    """Under `min_clients`, the guest hands the model to a host that lacks the checkpoint."""
    catches_up = state.order.quorum is not None and state.party in state.order.job.hosts
    can_resume = directive.resume is None or directive.resume in state.marks or catches_up
    return can_resume and state.party not in directive.absent


def _status(step: Step) -> Status:
    state, stage = step.state, step.state.stage
    return Status(
        to=state.lead,
        job=step.entry.id,
        digest=state.order.digest,
        stage=stage,
        attempt=step.entry.attempt,
        busy=stage == "accepted" and state.slot_wait == "full",
        marks=list(state.marks) if stage == "ready" else [],
        verdict=step.entry.verdict,
    )
