"""The state machine's one function, and what each event means."""

from __future__ import annotations

from dataclasses import replace

from leveret.party import reports
from leveret.party.life import events, lead, member, quorum
from leveret.party.life.actions import Action, Audit, Consider, CountDropped, Log, Preload, RecordEnd, Send
from leveret.party.life.state import JobState
from leveret.party.life.step import Step
from leveret_core.errors import DiskFullError, LeveretError
from leveret_core.jobs.control import Directive, Ending, Status
from leveret_core.site.policy import refusal


def step(state: JobState, event: events.Event) -> tuple[JobState, list[Action]]:
    """The next state, and what to do. `state` is left as it is."""
    this = Step(state, event.now, repeats=isinstance(event, events.Tick))
    if state.entry.ending:
        _wind_up(this, event)
    elif isinstance(event, events.Received):
        this.do(Consider(state.entry))
    else:
        _take_in(this, event)
        if not this.entry.ending:
            _preload(this)
            (lead.advance if state.leads else member.advance)(this)
    return this.state, this.actions


def _take_in(step: Step, event: events.Event) -> None:
    state = step.state
    match event:
        case events.Tick():
            state.contact = replace(state.contact, connected_since=event.connected_since, alarm=event.alarm)
            _expire_approval(step, event.wall, event.approval_hours)
        case events.Heard():
            _hear(step, event.sender, event.message)
        case events.ProcessReported():
            _keep(step, event.report)
            _heed(step, event.report)
        case events.ProcessDied():
            step.do(Log("The job's process died.", "WARNING"))
            step.change(crashes=step.entry.crashes + 1)
            step.halt()
        case events.ProcessStopped():
            _process_stopped(step, event)
        case events.Accepted():
            step.save(approved=not event.needs_approval)
        case events.Refused():
            # A member does not wait for its lead here, so that strangers' jobs hold nothing.
            step.end(step.ending_for(event.error, "refused"))
        case events.Commanded():
            _obey(step, event.sender, event.verb)
        case events.SlotGranted():
            step.save(has_slot=step.entry.verdict is None)
        case events.SlotsFull():
            state.slot_wait = "full"
        case events.Admitted():
            state.calls_registry, state.registry_away_since, state.trouble = False, None, None
            step.save(order=state.order.pinned(event.model, event.trained_by), admitted=True)
        case events.Registered():
            step.end(lead.SUCCEEDED)
        case events.RegistryFailed():
            lead.registry_failed(step, event.error)
        case events.WorkerFailed():
            _worker_failed(step, event.error)
        case events.Abandoned():
            step.end(event.ending)


def _preload(step: Step) -> None:
    if step.entry.approved and not step.state.preloaded:
        step.state.preloaded = True
        step.do(Preload(step.state.order.job.algorithm))


def _wind_up(step: Step, event: events.Event) -> None:
    """While the disk is full, the job stays to answer its peers, and each tick comes here again."""
    if isinstance(event, events.ProcessStopped):
        _process_stopped(step, event)
    step.do(RecordEnd(step.entry))
    if step.state.leads:
        # A member that misses this hears it in answer to its next status.
        for name in step.state.peers:
            step.do(Send(lead.directive(step.state, name)))


def _hear(step: Step, sender: str, message: Directive | Status) -> None:
    state = step.state
    last = state.statuses.get(sender) or state.directive
    if message.serial <= (last.serial if last else 0):
        step.do(CountDropped("replayed"))
        return
    state.heard_at[sender] = step.now
    if isinstance(message, Directive):
        member.catch_up(step, message)
        state.directive = message
        if message.invitation:  # The lead has not heard this party's status, or has forgotten it.
            state.said.pop(sender, None)
    else:
        state.statuses[sender] = message
        if message.verdict and message.verdict.state in ("failed", "refused", "cancelled"):
            if message.verdict.state == "cancelled" or sender in state.needed:
                step.give_up(message.verdict)
        else:
            lead.catch_up(step, sender, message)


def _obey(step: Step, sender: str, verb: str) -> None:
    party, order = step.state.party, step.state.order
    if verb == "cancel" and sender in (*order.job.roles, order.submitter):
        cancelled = LeveretError("cancelled", f"{sender} cancelled the job.", sender)
        step.give_up(step.ending_for(cancelled, "cancelled"))
    elif sender == party and step.state.stage == "awaiting_approval":
        if verb == "reject":
            step.give_up(step.ending_for(refusal(party, "require_approval", "rejected the job"), "refused"))
        elif verb == "approve":
            step.save(approved=True)
            step.do(Audit("approved", step.entry))


def _expire_approval(step: Step, wall: float, hours: float) -> None:
    if step.state.stage == "awaiting_approval" and wall - step.entry.received_at > 3600 * hours:
        overdue = refusal(step.state.party, "approval_hours", f"gave no approval in {hours:g} h")
        step.give_up(step.ending_for(overdue, "refused"))


def _keep(step: Step, report: reports.Report) -> None:
    """What is worth keeping even from a process that has been stopped."""
    match report:
        case reports.Progressed():
            step.change(progress=quorum.with_absent(step.state, report.progress))
            step.state.trouble = None
        case reports.Noted():
            (step.change if step.entry.ending else step.save)(notes=step.entry.notes | report.notes)


def _heed(step: Step, report: reports.Report) -> None:
    match report:
        case reports.Waiting():
            step.wait_for(report.trouble)
        case reports.Checkpointed() if step.state.leads:
            quorum.review(step, checkpointed=True)
        case reports.Done():
            step.state.process, step.state.card = "done", report.card
        case reports.Broken():
            step.do(Log(f"The attempt broke. {report.trouble}"))
            step.halt()
        case reports.Failed(failure=failure):
            step.give_up(Ending(state="refused" if failure.code == "policy" else "failed", error=failure))


def _process_stopped(step: Step, event: events.ProcessStopped) -> None:
    state = step.state
    for report in event.unread:
        _keep(step, report)
    state.process, state.marks, state.trouble = "none", event.marks, None


def _worker_failed(step: Step, error: Exception) -> None:
    """Even a member ends the job by itself, since it may be unable to write a verdict down."""
    if isinstance(error, DiskFullError):
        step.end(step.ending_for(error))
        return
    step.do(Log("The worker cannot go on with the job.", "ERROR", error))
    cause = (error.strerror if isinstance(error, OSError) else None) or "see its log"
    message = f"{step.state.party}'s worker met an unexpected {type(error).__name__}: {cause}."
    step.end(step.ending_for(LeveretError("internal_error", message)))
