"""One party's seat in one job: its consent, its slot, its process and its events."""

from __future__ import annotations

import logging
import time
from typing import Any

from leveret.party.office import Office
from leveret.party.processes import JobProcess
from leveret_core.errors import LeveretError, RefusedError
from leveret_core.jobs.control import Directive, Ending, Stage, Status
from leveret_core.jobs.events import Facts, Failure, Progress, State
from leveret_core.jobs.manifest import ModelCard
from leveret_core.runtime.checkpoints import marks
from leveret_core.site.journal import Entry
from leveret_core.site.policy import refusal

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 1.0
AWAY_SECONDS = 5.0
"""Silence after which a job's status says whom it waits for. Only the job's deadline ends it."""
CRASHES = 5
_RECONNECT_SECONDS = 3.0
_EVENT_SECONDS = 0.5
_IDLE_EVENT_SECONDS = 20.0


class Seat:
    """The worker calls every method under one lock, and `tick` whenever anything may have changed."""

    def __init__(self, office: Office, entry: Entry) -> None:
        assert entry.order is not None
        self.office, self.entry, self.order = office, entry, entry.order
        self.job = self.order.job
        self.process: JobProcess | None = None
        self.done = self.recorded = False
        self.card: ModelCard | None = None
        self.waiting: str | None = None
        self.heard: dict[str, tuple[int, float]] = {}
        self._since = time.monotonic()
        self._said: dict[str, tuple[Directive | Status, float]] = {}
        self._published: tuple[object, object, float] = (None, None, 0.0)
        if entry.has_slot:
            office.slots.add(entry.id)

    def tick(self) -> None:
        raise NotImplementedError

    def give_up(self, ending: Ending) -> None:
        """Stop for a reason of this party's own."""
        raise NotImplementedError

    @property
    def stage(self) -> Stage:
        if self.entry.verdict or self.entry.ending:
            return "stopped"
        if not self.entry.approved:
            return "awaiting_approval"
        if self.process:
            return "done" if self.done else "running"
        return "ready" if self.entry.has_slot else "accepted"

    @property
    def facts(self) -> Facts:
        order, job = self.order, self.job
        return Facts(
            kind=order.kind,
            name=job.name,
            algorithm=job.algorithm,
            lead=job.guest,
            submitter=order.submitter,
            parties=job.roles,
            created_at=order.created_at,
            parent=order.model,
            document=order.request.job,
        )

    def consider(self) -> None:
        """Decide on a new job by the site's policy, and write it down."""
        office, order, entry = self.office, self.order, self.entry
        datasets = order.datasets(office.party)
        about = {"kind": order.kind, "name": self.job.name, "algorithm": self.job.algorithm}
        office.journal.audit(
            "received", entry, **about, submitter=order.submitter, parties=self.job.roles, datasets=datasets
        )
        log.info("Received a job to %s from %s.", order.kind, order.submitter, extra={"job": entry.id})
        try:
            site = office.reread_site()
            for name in (*self.job.roles, order.submitter):
                if name not in site.members:
                    remedy = "Check the name, or have it confirm the member with `leveret members trust`."
                    raise RefusedError("unknown_party", f"{office.party} knows no member '{name}'. {remedy}")
            if order.proof is not None:
                signer = {order.submitter: site.members[order.submitter].verify_key}
                if order.proof.open(signer, type(order.request)) != order.request:
                    raise RefusedError("altered", f"This is not the job that {order.submitter} signed.")
            # A check goes on to list every party's objections, and reads no data where there are any.
            rules = site.policy.access_refusals if order.kind == "check" else site.policy.refusals
            for error in rules(office.party, order):
                raise error
            entry.approved = not site.policy.require_approval
        except LeveretError as error:
            self.refuse(error)
        else:
            self.save()

    def refuse(self, error: LeveretError) -> None:
        """Turn a new job down without waiting for its lead, so that strangers' jobs hold nothing here."""
        if error.detail:
            self.entry.notes["error_detail"] = error.detail
        self.end(Ending(state="refused", error=Failure.of(error, self.office.party)))

    def obey(self, verb: str, sender: str) -> None:
        party = self.office.party
        if verb == "cancel" and sender in (*self.job.roles, self.order.submitter):
            self.fail(LeveretError("cancelled", f"{sender} cancelled the job.", sender), "cancelled")
        elif sender == party and self.stage == "awaiting_approval":
            if verb == "reject":
                self.fail(refusal(party, "require_approval", "rejected the job"), "refused")
            elif verb == "approve":
                self.entry.approved = True
                self.save()
                self.office.journal.audit("approved", self.entry)

    def fail(self, error: LeveretError, state: State = "failed") -> None:
        if error.detail:
            self.entry.notes["error_detail"] = error.detail
        self.give_up(Ending(state=state, error=Failure.of(error, self.office.party)))

    def end(self, ending: Ending) -> None:
        self.entry.ending = ending
        self.office.slots.discard(self.entry.id)
        self.halt()
        self.record_end()

    def record_end(self) -> None:
        """While the disk is full, the seat stays to answer for the job, and the worker calls this again."""
        try:
            self.office.finish(self.entry, self.facts)
            self.recorded = True
        except OSError:
            for checkpoint in self.office.journal.folder(self.entry.id).glob("*.checkpoint"):
                checkpoint.unlink(missing_ok=True)

    def save(self) -> None:
        self.office.journal.write(self.entry)

    def reserve(self) -> bool:
        if self.stage == "accepted" and self.office.take_slot(self.entry.id):
            self.entry.has_slot = True
            self.save()
        return self.entry.has_slot

    def marks(self) -> list[tuple[int, int]]:
        return [(step, attempt) for step, attempt in marks(self.office.journal.folder(self.entry.id))]

    def start(self, attempt: int, resume: tuple[int, int] | None) -> None:
        """The attempt's number is on disk before its process starts, so no number is ever used twice."""
        entry, office = self.entry, self.office
        if resume != entry.resume:
            entry.stalls = entry.crashes = 0
        entry.attempt, entry.resume, entry.stalls = attempt, resume, entry.stalls + 1
        self.save()
        self.process = JobProcess(self.order, office.site, attempt, resume, office.wake.set)
        office.metrics.attempts.inc()
        log.info("Started attempt %d.", attempt, extra={"job": entry.id})

    def halt(self) -> None:
        if process := self.process:
            process.stop()
            for message in list(process.messages):
                self._take_news(message)
        self.process, self.done, self.waiting = None, False, None

    def watch(self) -> None:
        """Act on what the job's process has said, and on an approval that never came."""
        while self.process and self.process.messages:
            message = self.process.messages.popleft()
            self._take_news(message)
            if "done" in message:
                self.done = True
                self.card = message["card"] and ModelCard.model_validate(message["card"])
            elif "failed" in message:
                failure = Failure.model_validate(message["failed"])
                self.give_up(Ending(state="refused" if failure.code == "policy" else "failed", error=failure))
            elif "broken" in message:
                log.info("The attempt broke. %s", message["broken"], extra={"job": self.entry.id})
                self.halt()
            elif "exited" in message:
                self._crashed()
        hours = self.office.site.policy.approval_hours
        if self.stage == "awaiting_approval" and time.time() - self.entry.received_at > 3600 * hours:
            self.fail(
                refusal(self.office.party, "approval_hours", f"gave no approval in {hours:g} h"), "refused"
            )

    def is_news(self, sender: str, message: Directive | Status) -> bool:
        """Whether this is the sender's latest word, which is also a sign of its life."""
        if message.serial <= self.heard.get(sender, (0, 0.0))[0]:
            self.office.metrics.dropped.labels("replayed").inc()
            return False
        self.heard[sender] = message.serial, time.monotonic()
        return True

    def expect_no_one(self) -> None:
        """Until the others are invited, their silence does not count."""
        self._since = time.monotonic()

    def absence(self, peers: list[str]) -> str | None:
        """Whom the job waits for, in words. Past the job's deadline, this ends it."""
        party, deadline, now = self.office.party, self.job.deadline_seconds, time.monotonic()
        silences = {name: now - self.heard.get(name, (0, self._since))[1] for name in peers}
        name = max(silences, key=silences.__getitem__)
        connected, since = self.office.connection()
        # A peer is blamed only once this party's own connection has stood for long enough to hear it.
        blamed = name if connected and now - since > _RECONNECT_SECONDS else party
        if silences[name] > max(deadline, AWAY_SECONDS):
            cause, remedy = "did not answer", f"Check that its worker runs and trusts {party}"
            if blamed == party:
                cause, remedy = "could not reach the broker", "Check the broker"
            message = (
                f"{blamed} {cause} within the job's deadline of {deadline:g} s. {remedy}; then submit again."
            )
            lost = Ending(state="failed", error=Failure(code="party_lost", party=blamed, message=message))
            self.end(self.entry.verdict or lost)
        elif silences[name] > AWAY_SECONDS:
            who = "the broker" if blamed == party else name
            return f"Waiting for {who}, which does not answer. The job fails after {deadline:g} s of silence."
        return None

    def wait_for(self, trouble: str) -> None:
        text = f"{self.office.party} waits up to {self.job.deadline_seconds:g} s. {trouble}"
        if text != self.waiting:
            log.info("%s", text, extra={"job": self.entry.id})
        self.waiting = text

    def say(self, message: Directive | Status) -> None:
        """Send at once what is new, and repeat the rest as a heartbeat."""
        last, at = self._said.get(message.to, (None, 0.0))
        if message != last or time.monotonic() - at > HEARTBEAT_SECONDS:
            self._said[message.to] = message, time.monotonic()
            self.office.send(message)

    def publish(self, state: State, waiting: str | None) -> None:
        """Publish at once when the job's position changes, progress twice a second, and else now and then."""
        entry, (position, progress, at) = self.entry, self._published
        now = (state, waiting, entry.attempt, self.done)
        pause = _IDLE_EVENT_SECONDS if entry.progress is progress else _EVENT_SECONDS
        if now != position or time.monotonic() - at > pause:
            if waiting and waiting != self.waiting and now != position:
                log.info("%s", waiting, extra={"job": entry.id})
            self._published = now, entry.progress, time.monotonic()
            self.office.publish(entry, self.facts, state, waiting)

    def _take_news(self, message: dict[str, Any]) -> None:
        if "progress" in message:
            self.entry.progress, self.waiting = Progress.model_validate(message["progress"]), None
        if "waiting" in message:
            self.wait_for(message["waiting"])
        if message.get("notes"):
            self.entry.notes.update(message["notes"])
            if not self.entry.ending:
                self.save()
        for reason, count in message.get("dropped", {}).items():
            self.office.metrics.dropped.labels(reason).inc(count)

    def _crashed(self) -> None:
        self.halt()
        self.entry.crashes += 1
        log.warning("The job's process died.", extra={"job": self.entry.id})
        if self.entry.crashes >= CRASHES:
            message = (
                f"{self.office.party}'s process died {CRASHES} times without reaching another checkpoint. "
                "It may be out of memory: try a smaller batch or model."
            )
            self.fail(LeveretError("keeps_crashing", message))
