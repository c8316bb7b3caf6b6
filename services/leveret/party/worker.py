"""One organisation's worker: it takes jobs and invitations from the broker, and keeps a seat in each."""

from __future__ import annotations

import contextlib
import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Self

from leveret.party.intake import Commanded, Unreadable, check_order, read_delivery
from leveret.party.lead import Lead
from leveret.party.member import Member
from leveret.party.office import Office
from leveret.party.questions import Desk
from leveret.party.seat import Seat
from leveret.party.serving import Sessions
from leveret_core.errors import LeveretError, ProtocolError, RefusedError
from leveret_core.jobs.control import Directive, Ending, Question, Status
from leveret_core.jobs.events import Failure
from leveret_core.jobs.orders import Order
from leveret_core.site.file import Site
from leveret_core.site.journal import Entry
from leveret_core.site.keys import verify_keys
from leveret_core.transport.bus import CONTROL, JOBS, Delivery
from leveret_core.wire.signed import Signed

log = logging.getLogger(__name__)

ACTIVE_JOBS = 1000
_TICK_SECONDS = 0.2
_SITE_SECONDS = 2.0


class Worker:
    """Runs on threads of its own inside a `with` block. `read_site` is called afresh for every job."""

    def __init__(self, read_site: Callable[[], Site]) -> None:
        self.office = Office(read_site)
        self._desk = Desk(self.office)
        self._sessions = Sessions(self.office)
        self._desk.topics["serve"] = self._sessions.open
        self._seats: dict[str, Seat] = {}
        self._recent: deque[Order] = deque(maxlen=32)
        self._lock = threading.RLock()
        self._stopping = False
        self._site_read_at = time.monotonic()
        self._thread = threading.Thread(target=self._run, name="worker", daemon=True)
        journal = self.office.journal
        for job in journal.adopt():
            try:
                entry = journal.read(job)
                if entry and entry.order and not entry.ending:
                    leads = entry.order.job.guest == self.office.party
                    self._seats[job] = (Lead if leads else Member)(self.office, entry)
                    log.info("Taking the job up again.", extra={"job": job})
                else:
                    journal.discard(job)
            except LeveretError as error:
                log.error("The job cannot be taken up again. %s", error.message, extra={"job": job})

    def __enter__(self) -> Self:
        self.office.open({JOBS: self._on_job, CONTROL: self._on_control})
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Unfinished jobs stay in the journal, and go on after the next start."""
        with self._lock:
            self._stopping = True
            for seat in self._seats.values():
                seat.halt()
        self.office.wake.set()
        self._thread.join(10)
        self._desk.close()
        self._sessions.close()
        self.office.close()

    def abandon(self, ending: Ending) -> None:
        """End every unfinished job here and now, for a worker that will not come back."""
        with self._lock:
            for seat in self._seats.values():
                if not seat.entry.ending:
                    seat.end(ending)

    def _run(self) -> None:
        office = self.office
        while not self._stopping:
            office.wake.clear()
            with self._lock:
                office.connection()
                for seat in sorted(self._seats.values(), key=lambda seat: seat.entry.received_at):
                    if not (seat.recorded or self._stopping):
                        self._guarded(seat, seat.record_end if seat.entry.ending else seat.tick)
                self._seats = {job: seat for job, seat in self._seats.items() if not seat.recorded}
                office.metrics.active.set(len(self._seats))
            self._sessions.tick()
            if time.monotonic() - self._site_read_at > _SITE_SECONDS:
                self._reread_site()
            time.sleep(0.002 + 0.0005 * len(self._seats))  # lets a burst of messages share one round
            office.wake.wait(_TICK_SECONDS)

    def _guarded(self, seat: Seat, action: Callable[[], None]) -> None:
        """Whatever goes wrong in one job, such as a full disk, ends that job and not the worker."""
        try:
            action()
        except Exception as error:
            log.exception("The worker cannot go on with the job.", extra={"job": seat.entry.id})
            party = self.office.party
            cause = error.strerror if isinstance(error, OSError) else None
            message = f"{party}'s worker met an unexpected {type(error).__name__}: {cause or 'see its log'}."
            failure = Failure(code="internal_error", party=party, message=message)
            with contextlib.suppress(Exception):
                seat.end(seat.entry.ending or Ending(state="failed", error=failure))

    def _reread_site(self) -> None:
        """A site file that is broken for now refuses new jobs, and leaves the running ones alone."""
        self._site_read_at = time.monotonic()
        with contextlib.suppress(LeveretError):
            self.office.reread_site()

    def _on_job(self, delivery: Delivery) -> None:
        """The broker gets its acknowledgement when this returns, and so after the journal has the job."""
        office = self.office
        self._reread_site()
        arrived = read_delivery(delivery, office.site)
        with self._lock:
            if self._stopping:
                raise InterruptedError
            if isinstance(arrived, Commanded):
                seat = self._seats.get(arrived.command.job)
                if seat and not seat.entry.ending and arrived.command.to == office.party:
                    self._guarded(seat, partial(seat.obey, arrived.command.verb, arrived.sender))
            elif arrived.id in self._seats or office.journal.knows(arrived.id):
                log.info("Ignored a job whose id is known.", extra={"job": arrived.id})
            elif isinstance(arrived, Unreadable):
                ending = Ending(state="refused", error=Failure.of(arrived.error, office.party))
                office.finish(Entry(id=arrived.id, order=None, ending=ending), arrived.facts)
            elif delivery.again and not delivery.message_id and self._is_known(arrived):
                log.info("Ignored a job without an id, which the broker delivered a second time.")
            else:
                self._seat(Lead(office, Entry(id=arrived.id, order=arrived)))
                self._recent.append(arrived)
        office.wake.set()

    def _is_known(self, order: Order) -> bool:
        """Were this a second wish for the same job, running it would only give the same model again."""
        known = [*self._recent, *(seat.order for seat in self._seats.values())]
        return any(
            (each.submitter, each.request.job) == (order.submitter, order.request.job) for each in known
        )

    def _seat(self, seat: Seat) -> None:
        full = len(self._seats) >= ACTIVE_JOBS
        self._seats[seat.entry.id] = seat
        if full:
            message = f"{self.office.party} already has {ACTIVE_JOBS} unfinished jobs. Submit again later."
            self._guarded(seat, partial(seat.refuse, RefusedError("too_many_jobs", message)))
        else:
            self._guarded(seat, seat.consider)

    def _on_control(self, delivery: Delivery) -> None:
        office = self.office
        try:
            signed = Signed.parse(delivery.body)
            if signed.signer not in office.site.members and time.monotonic() - self._site_read_at > 0.2:
                self._reread_site()
            message = signed.open(verify_keys(office.site.members), Directive, Status, Question)
            assert isinstance(message, Directive | Status | Question)
            if message.to != office.party:
                raise ProtocolError("misaddressed", "A message for another party arrived.")
            with self._lock:
                if self._stopping:
                    return
                if isinstance(message, Question):
                    self._desk.hear(signed.signer, message)
                elif isinstance(message, Directive):
                    self._on_directive(signed.signer, message)
                else:
                    self._on_status(signed.signer, message)
        except LeveretError as error:
            office.metrics.dropped.labels(error.code).inc()
        except Exception:
            # These are all said again within a second, and one that came back for ever would block the rest.
            log.exception("A message from another worker could not be handled.")
        office.wake.set()

    def _on_status(self, sender: str, status: Status) -> None:
        seat = self._seats.get(status.job)
        if isinstance(seat, Lead) and not seat.entry.ending and status.digest == seat.order.digest:
            self._guarded(seat, lambda: seat.hear(sender, status))
            return
        entry = seat.entry if seat else self.office.journal.read(status.job)
        if entry and entry.order and entry.ending and entry.order.digest == status.digest:
            job = entry.order.job
            if job.guest == self.office.party and sender in job.roles and status.stage != "unknown":
                self.office.send(
                    Directive(to=sender, job=entry.id, digest=status.digest, ending=entry.ending)
                )

    def _on_directive(self, sender: str, directive: Directive) -> None:
        office, order = self.office, directive.invitation
        seat = self._seats.get(directive.job)
        entry = seat.entry if seat else office.journal.read(directive.job)
        verdict = None
        try:
            if entry is None and order is not None:
                check_order(order)
                if (order.job.guest, order.id, order.digest) != (sender, directive.job, directive.digest):
                    raise ProtocolError(
                        "bad_invitation", f"{sender} sent an invitation that is not its own.", sender
                    )
                if office.party not in order.job.roles or office.party == sender:
                    raise ProtocolError("bad_invitation", f"{office.party} is no host of this job.", sender)
                seat = Member(office, entry := Entry(id=order.id, order=order))
                self._seat(seat)
            if entry and not (
                entry.order and (entry.order.job.guest, entry.order.digest) == (sender, directive.digest)
            ):
                raise RefusedError(
                    "job_id_taken", f"{office.party} knows another job by this id. Use a new one."
                )
        except LeveretError as error:
            verdict = Ending(state="refused", error=Failure.of(error, office.party))
        if verdict is None and isinstance(seat, Member) and not seat.entry.ending:
            self._guarded(seat, partial(seat.hear, directive))
        elif directive.ending is None:
            verdict = verdict or (entry.ending if entry else None)
            stage = "stopped" if verdict else "unknown"
            office.send(
                Status(to=sender, job=directive.job, digest=directive.digest, stage=stage, verdict=verdict)
            )
